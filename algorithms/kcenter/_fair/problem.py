"""What both kinds of input share: a checked request, and an answer with its certificate."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kcenter._fair.quotas import Group, QuotaRequest, Quotas, checked_group, resolve_quotas
from kcenter.arrays import Indices, Ints
from kcenter.inputs import checked_count

GroupLabels = Sequence[Group] | ArrayLike


class Request(NamedTuple):
    """The checked groups, quotas and seed of one fair problem."""

    groups: Indices  # each point's, as a position in `quotas.groups`
    quotas: Quotas
    first: int  # the point that traversals start from
    rng: np.random.Generator


def checked_request(
    count: int,
    groups: GroupLabels,
    k: int,
    quotas: QuotaRequest,
    tolerance: float | None,
    seed: int | None,
) -> Request:
    labels = _checked_labels(groups, count)
    sizes = Counter(labels)
    resolved = resolve_quotas(sizes, k, quotas, tolerance)
    by_name = {str(group): position for position, group in enumerate(resolved.groups)}
    positions = {label: by_name[str(label)] for label in sizes}
    codes = np.fromiter(map(positions.__getitem__, labels), np.int32, count)
    rng = np.random.default_rng(0 if seed is None else checked_count("seed", seed, 0))
    return Request(codes, resolved, 0 if seed is None else int(rng.integers(count)), rng)


def _checked_labels(groups: Any, count: int) -> list[Group]:
    # Each of these has a length, but iterates over something other than the points' groups.
    if isinstance(groups, str | bytes | Mapping | Set) or not hasattr(groups, "__len__"):
        raise ValueError(f"groups must be a list, one per point; got {type(groups).__name__}")
    labels = np.asarray(groups).tolist() if hasattr(groups, "__array__") else list(groups)
    if not isinstance(labels, list) or len(labels) != count:
        raise ValueError(f"there are {count} points but {np.size(labels)} entries in groups")
    if not set(map(type, labels)) <= {int, str}:
        return [checked_group(label) for label in labels]
    return labels


@dataclass(frozen=True, eq=False)
class FairSolution:
    """Exactly min(k, n) distinct points as centres, within the quotas.

    The certificate: `lower_bound` ≤ the best radius that the quotas allow ≤ `radius`.
    """

    indices: Ints  # of the centres, ascending
    labels: Ints  # for each point, the position in `indices` of its nearest centre
    radius: float
    lower_bound: float
    queries: int | None  # distinct pairs asked of the oracle; coordinates have none
    counts: dict[Group, int]  # centres by group
    quotas: dict[Group, tuple[int, int]]  # the (least, most) that were applied
    notes: tuple[str, ...]  # how the request was adjusted


def fair_solution(
    request: Request,
    centers: Ints,
    labels: Ints,
    radius: float,
    lower_bound: float,
    queries: int | None = None,
) -> FairSolution:
    """From centres in any order. One that coincides with another still serves itself."""
    quotas = request.quotas
    indices = np.sort(centers).astype(np.int64)
    labels = indices.searchsorted(centers)[labels]
    labels[indices] = np.arange(len(indices))
    counts = np.bincount(request.groups[indices], minlength=len(quotas.groups)).tolist()
    return FairSolution(
        indices=indices,
        labels=labels,
        radius=float(radius),
        lower_bound=float(min(lower_bound, radius)),
        queries=queries,
        counts=dict(zip(quotas.groups, counts, strict=True)),
        quotas=quotas.bounds,
        notes=quotas.notes,
    )
