"""Holds the published centres to the guarantee, with the ladder as judge and as fallback."""

from kcenter.dynamic.ladder import Ladder
from kcenter.refine.outliers import refute_or_cover
from kcenter.refine.published import Published
from kcenter.solution import Solution

# The bound is sought afresh once the radius has drawn this much further away from it.
_DRIFT = 1.08


class Certified:
    def __init__(self, published: Published, ladder: Ladder, epsilon: float) -> None:
        self.published = published
        self._ladder = ladder
        self._k, self._outliers = len(published.center_rows), len(published.policy.worst) - 1
        self._factor = 13 + 6 * epsilon if self._outliers else 2 + epsilon
        self._lower_bound = self._ratio = 0.0

    def solution(self, now: float) -> Solution:
        published = self.published
        departed = published.catch_up(now)
        if published.radius == 0:
            self._lower_bound = 0.0
        elif departed:  # only that can undo a lower bound
            self._lower_bound = self._ladder.lower_bound(published.store)
        if published.radius > min(self._factor, _DRIFT * self._ratio) * self._lower_bound:
            self._certify(now)
            self._ratio = published.radius / self._lower_bound if self._lower_bound else 0.0
        return published.solution(self._lower_bound)

    def _certify(self, now: float) -> None:
        published = self.published
        bracket = self._ladder.bracket(published.store)
        self._lower_bound = max(self._lower_bound, bracket.lower_bound)
        while published.radius > self._factor * self._lower_bound:
            before, found = published.radius, bracket.center_rows
            if self._outliers:
                vectors, sizes = published.store.rows.vectors, (self._k, self._outliers)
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
