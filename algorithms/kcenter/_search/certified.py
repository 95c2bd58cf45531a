"""Holds the published centres to the guarantee, with the ladder as judge and as fallback."""

from kcenter._core.solution import Solution
from kcenter._ladder.ladder import Ladder
from kcenter._search.outliers import refute_or_cover
from kcenter._search.paused import PausedCenters
from kcenter._search.published import Published

# The bound is raised once radius ÷ bound has grown by the first factor, to within the second.
_DRIFT = 1.12
_LEEWAY = 1.05


class Certified:
    """Gives the published centres a lower bound, and replaces them if they miss the guarantee."""

    def __init__(self, published: Published, ladder: Ladder, epsilon: float) -> None:
        self.published = published
        self._ladder = ladder
        self._k = published.k
        self._outliers = len(published.policy.worst) - 1
        self._factor = 13 + 6 * epsilon if self._outliers else 2 + epsilon
        self._lower_bound = self._usual_ratio = 0.0

    def paused(self) -> PausedCenters:
        paused = self.published.paused()
        paused.lower_bound = self._lower_bound
        paused.usual_ratio = self._usual_ratio
        return paused

    def resume(self, paused: PausedCenters) -> None:
        self.published.resume(paused)
        self._lower_bound = paused.lower_bound
        self._usual_ratio = paused.usual_ratio

    def solution(self, now: float) -> Solution:
        published = self.published
        departed = published.catch_up(now)
        if published.radius == 0:
            self._lower_bound = 0.0
        elif departed:  # only that can undo a lower bound
            self._lower_bound = self._ladder.lower_bound(published.store)
        ratio = min(self._factor, self._usual_ratio * _DRIFT)
        if published.radius > ratio * self._lower_bound:
            # One level is much cheaper than a search, and the radius says which is likely.
            wanted = (
                published.radius / min(self._factor, self._usual_ratio * _LEEWAY) if ratio else 0
            )
            proven = wanted and self._ladder.try_to_prove(published.store, wanted)
            self._lower_bound = max(self._lower_bound, proven)
            if published.radius > ratio * self._lower_bound:
                self._certify(now)
                self._usual_ratio = self._lower_bound and published.radius / self._lower_bound
        return published.solution(self._lower_bound)

    def _certify(self, now: float) -> None:
        published = self.published
        bracket = self._ladder.bracket(published.store)
        self._lower_bound = max(self._lower_bound, bracket.lower_bound)
        while published.radius > self._factor * self._lower_bound:
            before = published.radius
            found = bracket.center_rows
            if self._outliers:
                vectors = published.store.rows.vectors
                sizes = (self._k, self._outliers)
                verdict = refute_or_cover(
                    published.metric, vectors, bracket, *sizes, before, self._factor
                )
                if isinstance(verdict, float):
                    self._lower_bound = verdict
                    return
                found = verdict
            published.adopt(found, now)
            if published.radius >= before:  # only rounding, or a function that is no metric
                return
