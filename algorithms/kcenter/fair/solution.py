"""A fair answer and its certificate."""

from dataclasses import dataclass

import numpy as np

from kcenter.arrays import Ints
from kcenter.fair.quotas import Group
from kcenter.fair.request import Request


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
    quotas, indices = request.quotas, np.sort(centers).astype(np.int64)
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
