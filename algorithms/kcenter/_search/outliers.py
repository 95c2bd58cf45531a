"""The guarantee when z points may be ignored.

The ladder runs with k+z centres, which proves a bound but may be a very weak one. Its clusters
then stand in for the points: each centre is within δ of its members and weighs as many. The greedy
of Charikar, Khuller, Mount and Narasimhan (SODA 2001) on those either refutes a radius r, or finds
k centres that leave out at most z points beyond 3r + 5δ.
"""

import numpy as np

from kcenter._distance.distance import separation
from kcenter._distance.interruption import is_set
from kcenter._ladder.ladder import Bracket
from kcenter.arrays import Codes, Floats, Indices, Ints
from kcenter.compiled import kernel
from kcenter.metrics import ROUNDING_MARGIN, Metric

_SHRINK = 0.8


@kernel
def _greedy(
    metric: int,
    vectors: Floats,
    weights: Ints,
    near: float,
    far: float,
    dense: Ints,
    chosen: Ints,
    stop: Codes,
) -> None:
    """Take the point with most weight `near` it and zero all within `far`, for each of `chosen`."""
    for i in range(len(weights)):
        if is_set(stop):
            return
        for j in range(len(weights)):
            dense[i] += weights[j] * (separation(metric, vectors, i, vectors, j) <= near)
    for pick in range(len(chosen)):
        densest = 0
        for i in range(len(weights)):
            densest = i if dense[i] > dense[densest] else densest
        chosen[pick] = densest
        for j in range(len(weights)):
            if is_set(stop):
                return
            if weights[j] and separation(metric, vectors, densest, vectors, j) <= far:
                for i in range(len(weights)):
                    dense[i] -= weights[j] * (separation(metric, vectors, i, vectors, j) <= near)
                weights[j] = 0


def cover(
    metric: Metric, vectors: Floats, bracket: Bracket, k: int, z: int, r: float
) -> Indices | None:
    """Rows that cover all but z points within 3r + 5δ; or None, which refutes the radius r."""
    weights = bracket.sizes.copy()
    chosen = np.empty(k, np.int64)
    near, far = (
        metric.separation(reach * (1 + ROUNDING_MARGIN))
        for reach in (r + 2 * bracket.radius, 3 * r + 4 * bracket.radius)
    )
    stand_ins = vectors.take(bracket.center_rows, axis=0)
    stop = metric.interruption.current_flag
    with metric.measuring() as code:
        _greedy(code, stand_ins, weights, near, far, np.zeros_like(weights), chosen, stop)
    return None if weights.sum() > z else bracket.center_rows[np.unique(chosen)]


def refute_or_cover(
    metric: Metric, vectors: Floats, bracket: Bracket, k: int, z: int, radius: float, factor: float
) -> float | Indices:
    """A lower bound within `factor` of the radius, or else centres with a smaller radius."""
    r = radius / 2
    least = radius / factor * (1 + ROUNDING_MARGIN)
    while True:
        r = max(r * _SHRINK, least)
        if (centers := cover(metric, vectors, bracket, k, z, r)) is None:
            return r
        if r == least:
            return centers
