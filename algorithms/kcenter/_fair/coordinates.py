"""Fair k-center for points with coordinates."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from kcenter._core.progress import Progress, by_percent
from kcenter._distance.callback import DistanceFunction
from kcenter._fair.first_answer import Candidate, first_answer
from kcenter._fair.first_panel import first_panel
from kcenter._fair.gower import gower_coordinates
from kcenter._fair.precomputed import DistanceTable
from kcenter._fair.problem import FairSolution, GroupLabels, Request, checked_request, fair_solution
from kcenter._fair.quotas import QuotaRequest, QuotasByAttribute
from kcenter.arrays import Floats
from kcenter.inputs import checked_count, checked_points
from kcenter.metrics import ROUNDING_MARGIN, Metric, MetricName
lazy from kcenter._fair.polish import polish
lazy from kcenter._fair.reseating import polish_panel

Scale = Literal["standard", "minmax"]
DEFAULT_TIME_LIMIT_S = 1.0
_FIRST_ANSWER_SHARE = 0.2  # of the progress, if a polish follows
_ALMOST_DONE = 0.99


def fair_k_center(
    points: ArrayLike | Mapping[Any, ArrayLike],
    groups: GroupLabels,
    k: int,
    quotas: QuotaRequest | QuotasByAttribute = None,
    metric: MetricName | Literal["gower", "precomputed"] | DistanceFunction = "euclidean",
    time_limit: float | None = None,
    *,
    step_limit: int | None = None,
    tolerance: float | None = None,
    scale: Scale | None = None,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> FairSolution:
    """Choose k of the (n, d) points as centres, within quotas on their groups.

    A first answer takes O(nk) distances. With quotas on one attribute, its radius is within 3 times
    its lower bound. A *polish* then lowers the radius and raises the bound, and ends early once
    they are within 0.1%. No n×n table is built.

    Parameters
    ----------
    groups
        One label per point, or a frame or mapping with a column for each attribute. Labels are
        strings, integers or booleans, plain or categorical. 7 and "7" are one group, and a band
        from `pandas.cut` goes by its text. Points and groups of pandas are matched by index.
        Without a frame of points, Series whose indexes disagree are refused.
    quotas, tolerance
        See `resolve_quotas`. With named columns, `quotas` is "proportional" or a mapping by
        attribute. Each attribute is rounded on its own. If no k points meet all those roundings,
        proportional quotas are loosened, but each group stays within one seat of its share, or
        within the tolerance.
    metric
        The name of a metric, or a function. With "gower" the points are a table that may have text
        and gaps: see `gower_coordinates`. With "precomputed" they are a symmetric (n, n) matrix of
        distances, which is refused if it breaks a triangle on which the bound rests. A function or
        a matrix is read from Python, so the polish gets less done in its time.
    time_limit, step_limit
        Seconds of polish, or steps of about one distance each: one second if neither is given, and
        no polish if either is 0. They start after the first answer and any compilation, and may be
        overrun by one check of all the points.
    seed
        Draws the first anchor, which is otherwise point 0, and drives the polish. With only a step
        limit, the same seed gives the same answer.
    scale
        "standard" gives each column mean 0 and deviation 1, and "minmax" the range 0 to 1. The
        radius is then in those units. Only for "euclidean", "manhattan" and functions.
    progress
        Called with the fraction done, at most once per percent. It may raise to stop the work.

    Examples
    --------
    >>> fair = fair_k_center([[0], [1], [2], [10], [11]], list("abaab"), 2, {"a": 1, "b": 1})
    >>> fair.indices.tolist(), fair.labels.tolist(), fair.radius
    ([1, 3], [0, 0, 0, 1, 1], 1.0)
    """
    tracker = by_percent(progress)
    seconds, steps = _checked_limits(time_limit, step_limit)
    measure, vectors = _space(points, metric, scale)
    request = checked_request(len(vectors), groups, k, quotas, tolerance, seed, points)
    table = measure.choice if isinstance(measure.choice, DistanceTable) else None
    if table is not None:
        table.check_triangles(request.quotas.k, request.first)
    answer = _solve(measure, vectors, request, seconds, steps, tracker)
    if table is not None:
        answer = table.remeasured(answer)
    tracker.report(1.0)
    return fair_solution(request, *answer)


def _space(points: Any, metric: Any, scale: Scale | None) -> tuple[Metric, Floats]:
    """The metric and the vectors that the kernels work with."""
    if metric in ("gower", "precomputed") and scale is not None:
        raise ValueError(f'metric="{metric}" takes no scale')
    if metric == "gower":
        return Metric("manhattan"), gower_coordinates(points)
    if metric == "precomputed":
        table = DistanceTable(points)
        return Metric(table), table.vectors
    if not callable(metric) and metric not in get_args(MetricName):
        names = ", ".join([*get_args(MetricName), "gower", "precomputed"])
        raise ValueError(f"metric must be one of {names}, or a function; got {metric!r}")
    measure = Metric(metric)
    return measure, measure.vectors(scaled(checked_points(points, measure, None), scale, measure))


def _solve(
    metric: Metric,
    vectors: Floats,
    request: Request,
    seconds: float,
    steps: float,
    progress: Progress,
) -> Candidate:
    polishing = seconds > 0 and steps > 0
    share = _FIRST_ANSWER_SHARE if polishing else _ALMOST_DONE
    progress.report(0.0)
    if request.quotas.k == len(vectors):
        return Candidate(np.arange(len(vectors)), np.arange(len(vectors)), 0.0, 0.0)
    start = first_answer if request.cells is None else first_panel
    answer = _widened(start(metric, vectors, request, progress.part(0, share).report))
    if not polishing or answer.radius * (1 - 2 * ROUNDING_MARGIN) <= answer.lower_bound:
        return answer
    finish = polish if request.cells is None else polish_panel
    rest = progress.part(share, _ALMOST_DONE)
    return finish(metric, vectors, request, answer, seconds, steps, rest)


def _checked_limits(time_limit: float | None, step_limit: int | None) -> tuple[float, float]:
    steps = math.inf if step_limit is None else checked_count("step_limit", step_limit, 0)
    if time_limit is None:
        return DEFAULT_TIME_LIMIT_S if step_limit is None else math.inf, steps
    if not isinstance(time_limit, numbers.Real) or not 0 <= time_limit < math.inf:
        raise ValueError(f"time_limit must be a number of seconds, at least 0; got {time_limit!r}")
    return float(time_limit), steps


def _widened(answer: Candidate) -> Candidate:
    """Leave room for rounding below the bound, unless the factor of 3 is met exactly."""
    lower_bound = answer.lower_bound * (1 - ROUNDING_MARGIN)
    return answer._replace(lower_bound=lower_bound) if answer.radius <= 3 * lower_bound else answer


def scaled(points: Floats, scale: Scale | None, metric: Metric) -> Floats:
    """Each column with mean 0 and deviation 1, or from 0 to 1. A constant column becomes 0."""
    if scale is None:
        return points
    if scale not in get_args(Scale):
        raise ValueError(f'scale must be "standard", "minmax" or None; got {scale!r}')
    if metric.spherical:
        raise ValueError(f"scaling columns would change the angles that {metric.name} measures")
    result: Floats = points - points.min(axis=0)
    spans = result.max(axis=0)
    result /= np.where(spans > 0, spans, 1)
    if scale == "standard":  # from the unit range, where no square can overflow or vanish
        result -= result.mean(axis=0)
        result /= np.where(spans > 0, result.std(axis=0), 1)
    return result
