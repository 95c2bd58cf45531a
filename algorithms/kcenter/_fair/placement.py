"""Places anchors in groups, so that the centres near them can be completed within the quotas.

An anchor's *row* lists groups by the distance of their nearest member. Test(j, τ) asks whether
the first j anchors can each take a group within τ, and λ_j is the least τ that passes. Those
members reach every point within λ_j + r_j, where r_j is the radius of the j anchors.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import maximum_flow

from kcenter._fair.quotas import Quotas
from kcenter.arrays import AnyArray, Floats, Indices, Ints


class Row(NamedTuple):
    """The groups that one anchor could be placed in, the nearest first."""

    groups: Ints
    members: Ints  # the nearest of each


class Placement(NamedTuple):
    """A nearby point for each of the first j anchors, in groups that the quotas allow."""

    threshold: float  # λ_j
    members: list[int]  # one for each of the j anchors; two may name the same point


def anchor_row(nearest_first: Ints, groups: Indices, quotas: Quotas) -> Row:
    """From the nearest member of each group, in order. At most k entries can ever matter.

    A group that is owed no centre is dropped once nearer such groups could fill every free seat.
    """
    listed = groups[nearest_first].astype(np.int64)
    owed = quotas.least[listed] > 0
    room = np.where(owed, 0, quotas.most[listed])
    keep = owed | ((room > 0) & (room.cumsum() - room < quotas.free_seats))
    return Row(listed[keep], nearest_first[keep])


def assign_groups(options: Sequence[AnyArray], quotas: Quotas) -> Ints | None:
    """Give each anchor one of the groups that it lists, with extendable counts, if possible.

    This is a maximum flow. A group passes the centres that it is owed straight to the sink, and
    any more through a pool that holds the free seats.
    """
    # Importing SciPy would double the time that `import kcenter` takes.
    lengths = [len(groups) for groups in options]
    if not all(lengths):
        return None
    groups, wanted = np.unique(np.concatenate(options), return_inverse=True)
    anchors = len(options)
    least = quotas.least[groups]
    most = quotas.most[groups]
    source, pool, sink = range(anchors + len(groups), anchors + len(groups) + 3)
    anchor_nodes = np.arange(anchors)
    group_nodes = np.arange(anchors, source)
    edges = [
        np.broadcast_arrays(source, anchor_nodes, 1),
        np.broadcast_arrays(anchor_nodes.repeat(lengths), group_nodes[wanted], 1),
        np.broadcast_arrays(group_nodes, sink, least),
        np.broadcast_arrays(group_nodes, pool, most - least),
        np.broadcast_arrays([pool], sink, quotas.free_seats),
    ]
    tails, heads, capacities = np.concatenate(edges, axis=1, dtype=np.int32)
    result = maximum_flow(csr_array((capacities, (tails, heads)), (sink + 1,) * 2), source, sink)
    if result.flow_value < anchors:
        return None
    flow = result.flow  # its first rows are the anchors', and each has one positive entry
    chosen: Ints = groups[flow.indices[flow.data > 0][:anchors] - anchors]
    return chosen


def place(rows: Sequence[Row], cutoffs: Sequence[int], quotas: Quotas) -> list[int] | None:
    """Test(j, τ), given how many entries of the first j rows are within τ. Gives their members."""
    rows = rows[: len(cutoffs)]
    options = [row.groups[:cutoff] for row, cutoff in zip(rows, cutoffs, strict=True)]
    groups = assign_groups(options, quotas)
    if groups is None:
        return None
    return [
        int(row.members[(row.groups == g).argmax()]) for row, g in zip(rows, groups, strict=True)
    ]


class MeasuredRows:
    """Places anchors in groups when all distances are known, finding λ_j by plain bisection."""

    def __init__(self, rows: Sequence[Row], distances: Sequence[Floats], quotas: Quotas) -> None:
        self._rows = rows
        self._quotas = quotas
        # Rounding may have left near ties out of order.
        self._distances = [np.maximum.accumulate(row) for row in distances]
        self._values = np.unique(np.concatenate(self._distances))

    def test(self, j: int, threshold: float) -> list[int] | None:
        cutoffs = [int(row.searchsorted(threshold, "right")) for row in self._distances[:j]]
        return place(self._rows, cutoffs, self._quotas)

    def placement(self, j: int) -> Placement:
        threshold = float(self._values[self._first_passing(j, 0, len(self._values) - 1)])
        members = self.test(j, threshold)
        assert members is not None, "whole rows always pass under feasible quotas"
        return Placement(threshold, members)

    def thresholds(self) -> Floats:
        """λ_1 … λ_k. They never fall, so each one found narrows the search on both sides."""
        found = np.empty(len(self._rows), np.int64)
        pending = [(1, len(self._rows), 0, len(self._values) - 1)]
        while pending:
            first, last, low, high = pending.pop()
            if first <= last:
                j = (first + last) // 2
                at = found[j - 1] = self._first_passing(j, low, high)
                pending += [(first, j - 1, low, at), (j + 1, last, at, high)]
        return self._values[found]

    def _first_passing(self, j: int, low: int, high: int) -> int:
        """A position among the distances. The one at `high` is known to pass."""
        return bisect_left(self._values, True, low, high, key=lambda t: bool(self.test(j, t)))
