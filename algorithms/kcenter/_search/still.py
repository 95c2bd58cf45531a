"""Starts the streams' swap search on points that never come or go."""

import math

import numpy as np

from kcenter._cover.budget import Budget
from kcenter._cover.problem import Centers, SiteProblem, VectorProblem
from kcenter._distance.scan import new_tile
from kcenter._search.clusters import CENTER, new_clusters
from kcenter._search.effort import Allowance, Descent
from kcenter._search.groups import Groups, new_groups
from kcenter._search.recenter import adopt
from kcenter._search.swap import new_search
from kcenter._store.rows import GONE, LIVE, LIVE_COUNT, ROW_COUNT, Rows
from kcenter.arrays import Floats, Indices, Mask
from kcenter.metrics import Metric

_OWNERS = 128  # off the map, many clusters border on each other
_STOPS_WITHIN = 0.001  # of the bound that a descent is given
_STEPS_PER_LOOK = 200_000
_SITE, _FIXED, _POINT = range(3)


def still_descent(
    metric: Metric,
    vectors: Floats,
    centers: Indices,
    groups: Groups | None,
    outliers: int = 0,
    is_point: Mask | None = None,
) -> Descent:
    """The search sees a stream in which nothing expires.

    Rows that are not points need no centre, though `groups` may offer them as centres.
    """
    count = len(vectors)
    k = len(centers)
    worst = np.empty(1 + outliers, np.int32)
    rows = Rows(
        vectors=vectors,
        expires_at=np.full(count, np.inf),
        state=np.full(count, LIVE, np.uint8),
        departures=np.empty(0, np.int32),
        scratch=np.empty(count + 1, np.int32),
        tally=np.zeros(3, np.int64),
    )
    if is_point is not None:
        rows.state[~is_point] = GONE
    rows.tally[ROW_COUNT] = count
    rows.tally[LIVE_COUNT] = np.count_nonzero(rows.state == LIVE)
    clusters = new_clusters(k, rows, new_tile(stop=metric.interruption.current_flag))
    with metric as code:
        adopt(code, clusters, rows, centers, worst)
    search = new_search(k, 16 * k + 512, vectors.shape[1], _OWNERS)
    return Descent(metric, search, clusters, rows, worst, groups)


class SwapSearch:
    """The swap search for a covering problem, to be passed to the solver as `swaps`.

    Sites and fixed centres become rows of their own, in groups whose quotas keep the fixed ones in
    place. Centres that may stand anywhere are sought among the points, and then recentred.
    One search serves one call of the solver.
    """

    def __init__(self, problem: VectorProblem) -> None:
        self._problem = problem
        self._sites = problem.vectors
        if isinstance(problem, SiteProblem):
            self._sites = problem.sites
        self._descent: Descent | None = None
        self._returned = problem.no_centers
        # The rows are the sites, then the fixed centres, then the points unless they are the sites.
        self._is_grouped = self._sites is not problem.vectors or len(problem.fixed) > 0
        self._order = problem.points.order  # neighbours are then near in memory too
        if self._is_grouped:
            self._order = np.random.default_rng(0).permutation(len(self._sites))
        points = [] if self._sites is problem.vectors else [problem.vectors[problem.points.order]]
        self._vectors = np.concatenate([self._sites[self._order], problem.fixed, *points])

    def descend(self, centers: Centers, k: int, enough: float, budget: Budget) -> Centers:
        if not self._has_room(k):
            return centers
        descent = self._descent
        before = math.inf
        if descent is not None and self._may_go_on(descent, centers):
            before = descent.radius
        else:
            descent = self._descent = self._start(centers, k)
        if (seconds := budget.seconds_left) > 0:
            allowance = Allowance(seconds, report=lambda used: budget.unlimited().charge())
            descent.run(enough * (1 - _STOPS_WITHIN), allowance)
        self._returned = self._centers_of(descent, budget) if descent.radius < before else centers
        return self._returned

    def achieve(self, centers: Centers, k: int, radius: float, budget: Budget) -> Centers:
        if not self._has_room(k):
            return centers
        descent = self._descent
        if descent is None or centers is not self._returned:
            descent = self._descent = self._start(centers, k)
            descent.aim(radius)
        self._returned = centers
        while not budget.is_spent:
            if descent.advance(_STEPS_PER_LOOK):
                self._descent = None
                return self._centers_of(descent, budget)
        return centers

    def warm_up(self) -> None:
        """Load or compile the kernels, which must not use up a budget."""
        descent = self._start(self._problem.center_for(0), 1)
        descent.aim(descent.radius)
        descent.advance(0)

    def _has_room(self, k: int) -> bool:
        return 0 < k < len(self._sites) and self._problem.outliers < self._problem.count

    def _centers_of(self, descent: Descent, budget: Budget) -> Centers:
        rows = descent.clusters.table[CENTER]
        chosen: Centers = self._order[rows[rows < len(self._sites)]]
        if isinstance(self._problem, SiteProblem):
            return chosen
        return self._problem.recentered(self._sites[chosen], budget.unlimited())

    def _may_go_on(self, descent: Descent, centers: Centers) -> bool:
        """Whether its own centres are as good a start as the given ones."""
        problem = self._problem
        if centers is self._returned or not isinstance(problem, SiteProblem):
            return True
        return descent.radius <= problem.radius(centers)

    def _start(self, centers: Centers, k: int) -> Descent:
        problem = self._problem
        site_count = len(self._sites)
        fixed_end = site_count + len(problem.fixed)
        if not isinstance(problem, SiteProblem):
            centers = problem.assign(centers, self._sites)[0]
        is_chosen = np.zeros(site_count, bool)
        is_chosen[centers] = True
        is_chosen = is_chosen[self._order]
        is_chosen[np.flatnonzero(~is_chosen)[: k - np.count_nonzero(is_chosen)]] = True
        rows = np.append(np.flatnonzero(is_chosen), np.arange(site_count, fixed_end))
        of_row = np.full(len(self._vectors), _POINT, np.int32)
        of_row[:site_count] = _SITE
        of_row[site_count:fixed_end] = _FIXED
        groups = None
        if self._is_grouped:
            quotas = np.array([k, len(problem.fixed), 0])
            starts = np.array([0, site_count])
            groups = new_groups(problem.metric.code, self._vectors, of_row, starts, quotas, quotas)
        is_point = of_row == (_SITE if self._sites is problem.vectors else _POINT)
        return still_descent(
            problem.metric, self._vectors, rows.astype(np.int32), groups, problem.outliers, is_point
        )
