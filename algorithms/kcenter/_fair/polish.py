"""Spends an allowance on a fair answer, with the packing bound and swap search of the streams."""

from collections.abc import Callable

import numpy as np

from kcenter._distance.scan import new_tile
from kcenter._fair.first_answer import Candidate
from kcenter._fair.placement import assign_groups
from kcenter._fair.problem import Request
from kcenter._fair.quotas import Quotas
from kcenter._search.clusters import CENTER, RANDOM, new_clusters
from kcenter._search.effort import BOUND_SHARE, Allowance, Descent
from kcenter._search.groups import Groups, new_groups, stratify
from kcenter._search.packing import packing_bound
from kcenter._search.recenter import adopt
from kcenter._search.swap import new_search
from kcenter._store.rows import LIVE, LIVE_COUNT, ROW_COUNT, Rows
from kcenter.arrays import Floats, Indices, Ints
from kcenter.metrics import Metric

_OWNERS = 128  # off the map, many clusters border on each other


def polish(
    metric: Metric,
    vectors: Floats,
    request: Request,
    answer: Candidate,
    start_allowance: Callable[[], Allowance],
) -> Candidate:
    """Never worse than `answer`, in its radius or its bound."""
    quotas = request.quotas
    order, starts = stratify(request.groups, quotas.most, request.rng)
    vectors = vectors[order]
    of_row = request.groups[order]
    row_of_point = np.empty_like(order)
    row_of_point[order] = np.arange(len(order))
    groups = new_groups(metric.code, vectors, of_row, starts, quotas.least, quotas.most)
    descent = _descent(metric, vectors, groups, row_of_point[answer.centers].astype(np.int32))
    descent.clusters.tally[RANDOM] = request.rng.integers(1 << 63)
    # Kernels are loaded or compiled on first use, which must not use up the allowance.
    descent.aim(descent.radius)
    descent.advance(0)
    allowance = start_allowance()
    lower_bound = packing_bound(
        metric, vectors, quotas.k, answer.lower_bound, answer.radius,
        in_time=lambda: allowance.spend(len(vectors)) < BOUND_SHARE,
        servable=lambda balls: _servable(balls, of_row, quotas),
    )  # fmt: skip
    descent.run(lower_bound, allowance)
    if descent.radius >= answer.radius:
        return answer._replace(lower_bound=lower_bound)
    centers = order[descent.clusters.table[CENTER]]
    slots = descent.clusters.slots[row_of_point]
    return Candidate(centers, slots.astype(np.int64), descent.radius, lower_bound)


def _servable(balls: list[Ints], of_row: Indices, quotas: Quotas) -> bool:
    return not balls or assign_groups([np.unique(of_row[b]) for b in balls], quotas) is not None


def _descent(metric: Metric, vectors: Floats, groups: Groups, centers: Indices) -> Descent:
    """The search sees the points as a stream in which nothing expires."""
    count = len(vectors)
    k = len(centers)
    worst = np.empty(1, np.int32)
    rows = Rows(
        vectors=vectors,
        expires_at=np.full(count, np.inf),
        state=np.full(count, LIVE, np.uint8),
        departures=np.empty(0, np.int32),
        scratch=np.empty(count + 1, np.int32),
        tally=np.zeros(3, np.int64),
    )
    rows.tally[[ROW_COUNT, LIVE_COUNT]] = count
    clusters = new_clusters(k, rows, new_tile())
    with metric.measuring() as code:
        adopt(code, clusters, rows, centers, worst)
    search = new_search(k, 16 * k + 512, vectors.shape[1], _OWNERS)
    return Descent(metric, search, clusters, rows, worst, groups)
