"""The best centres for a k, or the fewest for a radius, on a fixed set of points."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kcenter._core.certificate import Certificate
from kcenter._core.placement import PlacementName, Places
from kcenter._core.progress import by_percent
from kcenter._cover.anywhere import AnywhereProblem
from kcenter._cover.budget import UNLIMITED, Budget
from kcenter._cover.fewest import fewest
from kcenter._cover.greedy import by_importance, completed
from kcenter._cover.problem import Centers, CostProblem, Problem, SiteProblem, VectorProblem
from kcenter._cover.tighten import Tightened, has_programs, tighten
from kcenter._cover.warm_up import warm_up
from kcenter._distance.callback import DistanceFunction
from kcenter._search.effort import Allowance
from kcenter._search.still import SwapSearch
from kcenter._solve.coarse import head_start
from kcenter._solve.request import Coordinates, Costs, checked_request
from kcenter.arrays import Floats, Ints
from kcenter.inputs import checked_count
from kcenter.metrics import MetricName

MOST_CENTERS = 10_000
_ALMOST_DONE = 0.99
_SHARE_ON_POINTS = 0.9  # of the time, where centres anywhere are first sought among the points
_NAMED_POINTS = 10


Report = Callable[[float], None]


def _ignore(used: float) -> None:
    pass


class UnreachableError(ValueError):
    """More points are beyond every site than may be outliers. `rows` lists them all."""

    __module__ = "kcenter"  # so that a traceback shows where to import it from

    def __init__(self, message: str, rows: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.rows = rows


@dataclass(frozen=True, eq=False)
class Cover:
    """Centres for a fixed set of points, and how good they provably are.

    The first centre is the one that serves most points, or the farthest from the fixed ones. Each
    next one is the farthest from those before it. There are fewer than k if more would not lower
    the radius.

    Attributes
    ----------
    centers, indices
        The positions, and their rows in the points or sites. Centres anywhere have no `indices`.
    labels
        For each point, the position of its nearest centre, or -1 if a fixed one is nearer.
    radius, outliers
        The largest distance to a nearest centre, and the rows beyond it, the farthest first.
    lower_bound, placement
        No equal number of centres with this placement has a smaller radius. The bound is only a
        rough one if a radius was asked for.
    least_k
        If a radius was asked for: no fewer centres achieve it.
    certificate
        The proof, for `verify`: `witnesses`, `weights`, `radius` and `k`.
    """

    centers: Floats | None  # None for costs without sites
    indices: Ints | None  # rows of the points or sites, or columns of the costs; None if anywhere
    labels: Ints  # for each point, the position of its nearest centre, or -1 for a fixed one
    radius: float
    lower_bound: float
    least_k: int | None  # if a radius was asked for: no fewer centres achieve it
    certificate: Certificate
    placement: PlacementName
    outliers: Ints  # the rows beyond the radius, the farthest first


def solve(
    points: ArrayLike | None = None,
    k: int | None = None,
    *,
    radius: float | None = None,
    metric: MetricName | DistanceFunction = "euclidean",
    placement: PlacementName | None = None,
    sites: Places | ArrayLike | None = None,
    fixed: Places | ArrayLike | None = None,
    outliers: int = 0,
    costs: ArrayLike | None = None,
    gap: float = 0.01,
    time_limit: float = 10.0,
    progress: Callable[[float], object] | None = None,
) -> Cover:
    """Find at most `k` centres of the least radius, or the fewest that achieve `radius`.

    Centres stand on the (n, d) points, on `sites`, or with `placement="anywhere"` at any position.
    `fixed` positions serve too, and do not count. Up to `outliers` points may go unserved. `costs`
    from each point to each site replace the metric, and `fixed` then lists columns.

    It stops once the radius, or the count, is proven within `1 + gap` times the best, or after
    `time_limit` seconds with the best so far. `progress` is called with the fraction of that time
    that is used, at most once per percent, and may raise to stop the work.

    A `gap` of 0 asks for the optimum, and a `time_limit` of 0 for the first, greedy answer. The
    time starts after that answer and any compilation, and may be overrun by a few passes over the
    points. `metric` is a name or a symmetric function. No n×n table is built.

    It raises `UnreachableError` if too many points are beyond every site. If time runs out before
    k sites are found that reach every point through the `costs`, the radius is infinite.

    >>> best = solve([[0], [1], [2], [10], [12]], k=2, placement="anywhere", gap=0)
    >>> best.centers.tolist(), best.radius, round(best.lower_bound, 4)
    ([[1.0], [11.0]], 1.0, 1.0)
    >>> solve([[0], [1], [2], [10], [12]], radius=1).least_k
    3
    """
    if (k is None) == (radius is None):
        raise ValueError("give either k or radius")
    gap = _checked_amount("gap", gap)
    seconds = _checked_amount("time_limit", time_limit)
    tracker = by_percent(progress)
    request = checked_request(points, metric, placement, sites, fixed, outliers, costs)
    problem = _problem(request)
    report = tracker.part(0, _ALMOST_DONE).report
    tracker.report(0.0)
    if k is not None:
        best = least_radius(problem, _checked_k(k), gap, seconds, report=report)
        least_k = None
    else:
        target = _checked_amount("radius", radius)
        best, least_k = _least_count(problem, target, gap, seconds, report)
    cover = _cover(request, problem, best, least_k)
    tracker.report(1.0)
    return cover


def _checked_amount(name: str, value: float | None) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number, at least 0; got {value!r}")
    return float(value)


def _checked_k(k: int) -> int:
    k = checked_count("k", k, 1)
    if k > MOST_CENTERS:
        raise ValueError(f"solve places at most {MOST_CENTERS:,} centres; got k={k}")
    return k


def _problem(request: Coordinates | Costs) -> Problem:
    if isinstance(request, Costs):
        return CostProblem(request.costs, request.fixed, request.outliers)
    metric = request.metric
    vectors = metric.vectors(request.points)
    fixed = metric.vectors(request.fixed)
    if request.placement == "anywhere":
        return AnywhereProblem(metric, vectors, fixed, request.outliers)
    sites = None if request.sites is None else metric.vectors(request.sites)
    return SiteProblem(metric, vectors, sites, fixed, request.outliers)


def _first_problem(problem: Problem) -> Problem:
    """Where no program can place centres anywhere, those on the points are the place to start."""
    if isinstance(problem, AnywhereProblem) and not has_programs(problem):
        return SiteProblem(problem.metric, problem.vectors, None, problem.fixed, problem.outliers)
    return problem


def budget_of(seconds: float, report: Report = _ignore) -> Budget:
    """It starts once the solver is loaded."""
    warm_up()
    if not seconds:
        return UNLIMITED._replace(until=0.0)
    return Budget(Allowance(seconds, report=report).spend, seconds)


def _swaps(problem: Problem, seconds: float) -> SwapSearch | None:
    if not isinstance(problem, VectorProblem) or not seconds:
        return None
    swaps = SwapSearch(problem)
    swaps.warm_up()
    return swaps


def least_radius(
    problem: Problem,
    k: int,
    gap: float,
    seconds: float,
    first: Centers | None = None,
    report: Report = _ignore,
) -> Tightened:
    """From the `first` centres, if there are any to start with."""
    if isinstance(problem, CostProblem):
        _require_reachable(problem, problem.widest, "")
    start = _first_problem(problem)
    centers = start.no_centers if first is None or start is not problem else first
    centers = completed(start, centers, k, UNLIMITED).centers
    known = problem.far_apart(k, UNLIMITED)
    swaps = _swaps(start, seconds)
    budget = budget_of(seconds, report)
    if isinstance(start, SiteProblem) and start is not problem:
        share = budget._replace(until=_SHARE_ON_POINTS * budget.until)
        centers = start.vectors_of(tighten(start, k, centers, share, gap=gap, swaps=swaps).centers)
        swaps = None
    centers, hint = head_start(problem, k, centers, gap, budget)
    best = tighten(problem, k, centers, budget, gap=gap, swaps=swaps, known=known, hint=hint)
    if best.lower_bound == math.inf:
        raise ValueError(f"k={k} is too few sites to reach every point at a finite cost; raise k")
    return best


def _least_count(
    problem: Problem, radius: float, gap: float, seconds: float, report: Report
) -> tuple[Tightened, int]:
    start = _first_problem(problem)
    reach = problem.reach_to_achieve(radius)
    centers, gaps, hopeless = completed(start, start.no_centers, MOST_CENTERS, UNLIMITED, reach)
    if len(hopeless) > problem.outliers:
        _require_reachable(problem, reach, f" within {radius:g}")
    if np.count_nonzero(gaps > reach) > problem.outliers:
        raise ValueError(
            f"a first answer for radius {radius:g} takes over {MOST_CENTERS:,} centres, which is "
            "the most that solve places; is the radius in the metric's unit?"
        )
    swaps = _swaps(start, seconds)
    budget = budget_of(seconds, report)
    if isinstance(start, SiteProblem) and start is not problem:
        share = budget._replace(until=_SHARE_ON_POINTS * budget.until)
        centers = fewest(start, radius, centers, share, gap=gap, swaps=swaps).centers
        centers = start.vectors_of(centers)
        swaps = None
    centers, least_k, certificate = fewest(problem, radius, centers, budget, gap=gap, swaps=swaps)
    achieved = min(radius, problem.radius(centers))
    lower_bound = min(achieved, problem.far_apart(len(centers), UNLIMITED).radius)
    return Tightened(centers, achieved, lower_bound, certificate), least_k


def _require_reachable(problem: Problem, reach: float, how_near: str) -> None:
    rows = np.flatnonzero(problem.serve(np.arange(problem.choices))[1] > reach).tolist()
    if len(rows) > problem.outliers:
        named = ", ".join(map(str, rows[:_NAMED_POINTS]))
        if len(rows) > _NAMED_POINTS:
            named += f" and {len(rows) - _NAMED_POINTS:,} more"
        raise UnreachableError(
            f"no site reaches point{'s' * (len(rows) > 1)} {named}{how_near}; "
            f"add a site, or allow outliers={len(rows)}",
            tuple(rows),
        )


def _cover(
    request: Coordinates | Costs, problem: Problem, best: Tightened, least_k: int | None
) -> Cover:
    centers = by_importance(problem, best.centers)
    labels, gaps = problem.serve(centers)
    beyond = np.flatnonzero(gaps > problem.reach_of(gaps))
    return Cover(
        centers=_positions(request, centers),
        indices=None if isinstance(problem, AnywhereProblem) else centers,
        labels=labels,
        radius=best.radius,
        lower_bound=best.lower_bound,
        least_k=least_k,
        certificate=best.certificate,
        placement="sites" if isinstance(request, Costs) else request.placement,
        outliers=beyond[np.argsort(-gaps[beyond], kind="stable")],
    )


def _positions(request: Coordinates | Costs, centers: Centers) -> Floats | None:
    if request.sites is not None:
        return request.sites.take(centers, axis=0)
    if isinstance(request, Costs):
        return None
    if request.placement == "points":
        return request.points.take(centers, axis=0)
    return request.metric.coords(centers)
