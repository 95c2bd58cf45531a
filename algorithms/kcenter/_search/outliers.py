"""The guarantee when z points may be ignored.

The ladder runs with k+z centres, which proves a bound but may be a very weak one. Its clusters
then stand in for the points: each centre is within δ of its members and weighs as many. The greedy
of Charikar, Khuller, Mount and Narasimhan (SODA 2001) on those either refutes a radius r, or finds
k centres that leave out at most z points beyond 3r + 5δ. To refute centres anywhere it must look
farther, and reaches 4r + 5δ.
"""

import numpy as np

from kcenter._core.placement import Placement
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
    places: Floats,
    vectors: Floats,
    weights: Ints,
    near: float,
    far: float,
    dense: Ints,
    chosen: Ints,
    stop: Codes,
) -> None:
    """Take the place with most weight `near` it and zero all within `far`, for each of `chosen`."""
    for i in range(len(places)):
        if is_set(stop):
            return
        for j in range(len(weights)):
            dense[i] += weights[j] * (separation(metric, places, i, vectors, j) <= near)
    for pick in range(len(chosen)):
        densest = 0
        for i in range(len(places)):
            densest = i if dense[i] > dense[densest] else densest
        chosen[pick] = densest
        for j in range(len(weights)):
            if is_set(stop):
                return
            if weights[j] and separation(metric, places, densest, vectors, j) <= far:
                for i in range(len(places)):
                    dense[i] -= weights[j] * (separation(metric, places, i, vectors, j) <= near)
                weights[j] = 0


class StandIns:
    """The ladder's clusters as weighted points, on which the greedy runs."""

    def __init__(
        self, metric: Metric, vectors: Floats, bracket: Bracket, placement: Placement
    ) -> None:
        self._metric = metric
        self._bracket = bracket
        self._placement = placement
        self._vectors = vectors.take(bracket.center_rows, axis=0)

    def refute_or_cover(self, k: int, z: int, radius: float, factor: float) -> float | Indices:
        """A lower bound within `factor` of the radius, or else centres with a smaller radius."""
        r = radius / 2
        least = radius / factor * (1 + ROUNDING_MARGIN)
        while True:
            r = max(r * _SHRINK, least)
            if (centers := self._cover(k, z, r)) is None:
                return r
            if r == least:
                return centers

    def _cover(self, k: int, z: int, r: float) -> Indices | None:
        """Rows or sites that cover all but z points; or None, which refutes the radius r."""
        metric = self._metric
        placement = self._placement
        # A centre has its points' stand-ins within `spread`, and some place has them within `near`.
        spread = (r + self._bracket.radius) * (1 + ROUNDING_MARGIN)
        near = {
            "sites": spread,
            "points": spread + self._bracket.radius,
            "anywhere": 2 * spread,
        }[placement.name]
        weights = self._bracket.sizes.copy()
        if placement.fixed:
            to_fixed = metric.distances(self._vectors, placement.fixed.vectors).min(axis=1)
            weights[to_fixed <= spread] = 0
        if not weights.any():
            return np.empty(0, np.int32)
        places = placement.sites.vectors if placement.sites else self._vectors
        reaches = metric.separation(near), metric.separation(near + 2 * spread)
        dense = np.zeros(len(places), np.int64)
        chosen = np.empty(k, np.int64)
        stop = metric.interruption.current_flag
        with metric as code:
            _greedy(code, places, self._vectors, weights, *reaches, dense, chosen, stop)
        if weights.sum() > z:
            return None
        distinct = np.unique(chosen).astype(np.int32)
        return distinct if placement.sites else self._bracket.center_rows[distinct]
