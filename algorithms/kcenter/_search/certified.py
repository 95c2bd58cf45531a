"""Gives the search's centres a lower bound from the ladder, and enforces the guarantee.

If their radius is too many times that bound, centres from the ladder take their place.
"""

import numpy as np

from kcenter._core.placement import PlacementName
from kcenter._ladder.ladder import Bracket, Ladder
from kcenter._search.best_centers import BestCenters
from kcenter._search.outliers import StandIns
from kcenter._search.paused import PausedCenters
from kcenter.arrays import Floats, Indices
from kcenter.metrics import ROUNDING_MARGIN

# The bound is computed again when radius ÷ bound is 12% above the usual, aiming for 5% above.
_DRIFT = 1.12
_LEEWAY = 1.05


def guarantee(placement: PlacementName, epsilon: float, outliers: int) -> float:
    """The best known radius is at most this many times its lower bound."""
    if outliers:
        return (14 if placement == "anywhere" else 13) + 6 * epsilon
    return (3 if placement == "sites" else 2) + epsilon


class Certified:
    """Gives the best centres a lower bound, and replaces them if they miss the guarantee."""

    def __init__(self, best: BestCenters, ladder: Ladder, epsilon: float) -> None:
        self.best = best
        self._ladder = ladder
        self._k = best.k
        self._outliers = len(best.worst) - 1
        self._factor = guarantee(best.placement.name, epsilon, self._outliers)
        self._lower_bound = 0.0
        self._usual_ratio = 0.0  # radius ÷ bound, after the last full search of the ladder
        # An arrival never lowers the ladder's bound, which is for centres anywhere. But a bound
        # from `_refute_or_cover` may be for centres on the present points, and a new point is a
        # new place for a centre.
        self._arrival_voids_bound = False

    def paused(self) -> PausedCenters:
        paused = self.best.paused()
        paused.lower_bound = 0.0 if self._arrival_voids_bound else self._lower_bound
        paused.usual_ratio = self._usual_ratio
        return paused

    def resume(self, paused: PausedCenters) -> None:
        self.best.resume(paused)
        self._lower_bound = paused.lower_bound
        self._usual_ratio = paused.usual_ratio

    def update(self, now: float) -> float:
        """Bring the centres up to date with the store. Returns their lower bound."""
        best = self.best
        arrived = best.has_arrivals
        departed = best.catch_up()
        radius = best.radius
        if radius == 0:
            self._lower_bound = 0.0
        elif departed or (arrived and self._arrival_voids_bound):
            self._arrival_voids_bound = False
            self._lower_bound = self._ladder.lower_bound(best.store)
        if best.placement.name == "sites" and radius:
            # Of any z+1 points, one must be served.
            distances = self._distances_to_places(best.worst)
            self._lower_bound = max(self._lower_bound, float(distances.min()))
        ratio = min(self._factor, self._usual_ratio * _DRIFT)
        if radius > ratio * self._lower_bound:
            # One level is much cheaper than a search, and the radius says which is likely.
            if ratio:
                wanted = radius / min(self._factor, self._usual_ratio * _LEEWAY)
                proven = self._ladder.try_to_prove(best.store, wanted)
                self._lower_bound = max(self._lower_bound, proven)
            if radius > ratio * self._lower_bound:
                self._certify()
                self._usual_ratio = best.radius / self._lower_bound if self._lower_bound else 0.0
        best.conclude(now)
        return self._lower_bound

    def _certify(self) -> None:
        """Search the ladder for a bound, and replace the centres until they meet the guarantee."""
        best = self.best
        bracket = self._ladder.bracket(best.store)
        while self._misses_narrowly(bracket) and self._ladder.make_finer():
            bracket = self._ladder.bracket(best.store)
        self._lower_bound = max(self._lower_bound, bracket.lower_bound)
        while best.radius > self._factor * self._lower_bound:
            before = best.radius
            verdict = self._refute_or_cover(bracket)
            if isinstance(verdict, float):
                self._lower_bound = verdict
                self._arrival_voids_bound = not best.placement.stays_put
                return
            best.adopt(verdict)
            if best.radius >= before:  # only rounding, or a function that is no metric
                return

    def _misses_narrowly(self, bracket: Bracket) -> bool:
        """Whether a bound between the two levels would save the centres from being replaced."""
        needed = self.best.radius / self._factor
        return max(self._lower_bound, bracket.lower_bound) < needed < bracket.radius / 2

    def _refute_or_cover(self, bracket: Bracket) -> float | Indices:
        """A lower bound that meets the guarantee, or else centres with a smaller radius."""
        best = self.best
        metric = best.metric
        vectors = best.store.rows.vectors
        rows = bracket.center_rows
        if self._outliers:
            stand_ins = StandIns(metric, vectors, bracket, best.placement)
            return stand_ins.refute_or_cover(self._k, self._outliers, best.radius, self._factor)
        if not (sites := best.placement.sites) or not len(rows):
            return rows
        # Hochbaum and Shmoys: the ladder's centres move to their nearest sites, which is no farther
        # than the best radius.
        self._lower_bound = max([self._lower_bound, *self._distances_to_places(rows).tolist()])
        if best.radius <= self._factor * self._lower_bound:
            return self._lower_bound
        nearest, _ = metric.nearest(sites.vectors, vectors.take(rows, axis=0))
        return np.unique(nearest).astype(np.int32)

    def _distances_to_places(self, rows: Indices) -> Floats:
        """From each row to the nearest site or fixed centre, rounded down."""
        best = self.best
        placement = best.placement
        vectors = best.store.rows.vectors.take(rows, axis=0)
        distances = best.metric.nearest(placement.sites.vectors, vectors)[1]
        if placement.fixed:
            to_fixed = best.metric.nearest(placement.fixed.vectors, vectors)[1]
            distances = np.minimum(distances, to_fixed)
        return distances * (1 - ROUNDING_MARGIN)
