"""What both kinds of input share: a checked request, and an answer with its certificate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kcenter._cover.cells import Cells
from kcenter._fair.attributes import UNNAMED, Attribute, checked_attributes
from kcenter._fair.margins import cell_quotas, joint_margins
from kcenter._fair.quotas import Group, QuotaRequest, Quotas, QuotasByAttribute, listed
from kcenter.arrays import Indices, Ints
from kcenter.inputs import checked_count

GroupLabels = Sequence[Group] | ArrayLike | Mapping[Any, Sequence[Group] | ArrayLike]


class Request(NamedTuple):
    """The checked groups, quotas and seed of one fair problem.

    Under quotas on several attributes, the groups are `cells`, and `quotas` fixes one of the ways
    to share the seats among them.
    """

    groups: Indices  # each point's, as a position in `quotas.groups`
    quotas: Quotas
    first: int  # the point that traversals start from
    rng: np.random.Generator
    attributes: list[Attribute]
    cells: Cells | None

    def seated(self, seats: Ints) -> Request:
        return self._replace(quotas=cell_quotas(seats))


def checked_request(
    count: int,
    groups: GroupLabels,
    k: int,
    quotas: QuotaRequest | QuotasByAttribute,
    tolerance: float | None,
    seed: int | None,
    points: object = None,
) -> Request:
    """Groups of pandas are matched to the `points` by their index."""
    attributes = checked_attributes(points, count, groups, k, quotas, tolerance)
    rng = np.random.default_rng(0 if seed is None else checked_count("seed", seed, 0))
    first = 0 if seed is None else int(rng.integers(count))
    limited = [attribute for attribute in attributes if len(attribute.binding)] or attributes[:1]
    if len(limited) == 1:
        return Request(limited[0].codes, limited[0].quotas, first, rng, attributes, None)
    attributes, cells, seats = joint_margins(attributes)
    return Request(cells.of_center, cell_quotas(seats), first, rng, attributes, cells)


@dataclass(frozen=True, eq=False)
class FairSolution:
    """Exactly min(k, n) distinct points as centres, within the quotas.

    Attributes
    ----------
    indices
        The centres' positions among the points, ascending.
    labels
        For each point, the position in `indices` of its nearest centre.
    radius, lower_bound
        `lower_bound` ≤ the best radius that the quotas allow ≤ `radius`.
    counts, quotas
        By group: its number of centres, and the (least, most) that applied. If the groups came as
        named columns, each has such a dict for every attribute.
    queries
        With rankings, the distinct pairs whose distance was asked for, including those for the
        final radius. Otherwise None.
    notes
        Says so if k was reduced to n, proportions were loosened, or a group's share gave no seat.
    """

    indices: Ints  # of the centres, ascending
    labels: Ints  # for each point, the position in `indices` of its nearest centre
    radius: float
    lower_bound: float
    queries: int | None  # distinct pairs asked of the oracle; coordinates have none
    counts: dict[Any, Any]  # centres by group
    quotas: dict[Any, Any]  # the (least, most) that were applied
    notes: tuple[str, ...]  # how the request was adjusted, and who has no seat


def fair_solution(
    request: Request,
    centers: Ints,
    labels: Ints,
    radius: float,
    lower_bound: float,
    queries: int | None = None,
) -> FairSolution:
    """From centres in any order. One that coincides with another still serves itself."""
    attributes = request.attributes
    indices = np.sort(centers).astype(np.int64)
    labels = indices.searchsorted(centers)[labels]
    labels[indices] = np.arange(len(indices))
    counts = {attribute.name: attribute.counts(indices) for attribute in attributes}
    bounds = {attribute.name: attribute.quotas.bounds for attribute in attributes}
    notes = [note for attribute in attributes for note in attribute.quotas.notes]
    if unseated := [group for attribute in attributes for group in attribute.unseated(indices)]:
        notes.append(f"no seat went to {listed(unseated)}")
    return FairSolution(
        indices=indices,
        labels=labels,
        radius=float(radius),
        lower_bound=float(min(lower_bound, radius)),
        queries=queries,
        counts=counts.get(UNNAMED, counts),
        quotas=bounds.get(UNNAMED, bounds),
        notes=tuple(dict.fromkeys(notes)),
    )
