"""The geometric sequence of guesses γ that a ladder's levels stand for."""

import math

from kcenter.metrics import ROUNDING_MARGIN, Metric

# So far down that γ is 0. This level settles streams with at most k distinct points.
ZERO = -(2**62)
_MOST_REMEMBERED = 1_000
_REMEMBERED_BYTES = 90


class Guesses:
    """Numbers the guesses at the radius: γ_i = (1 + growth)^i, for any integer i."""

    def __init__(self, metric: Metric, growth: float) -> None:
        self._metric = metric
        self._reaches: dict[int, float] = {}
        # A shade smaller, so that the guarantee survives the widening of both bounds.
        self.log_step = math.log1p(growth) - 4 * ROUNDING_MARGIN

    @property
    def nbytes(self) -> int:
        return _REMEMBERED_BYTES * len(self._reaches)

    def rest(self) -> None:
        self._reaches.clear()

    def halve_step(self) -> None:
        """Put a guess between every two. What was γ_i is then γ_2i."""
        self.log_step /= 2
        self._reaches.clear()

    def gamma(self, index: int) -> float:
        exponent = index * self.log_step
        return math.exp(exponent) if exponent < 709 else math.inf

    def reach(self, index: int) -> float:
        """2γ, as a separation."""
        if index not in self._reaches:
            if len(self._reaches) > _MOST_REMEMBERED:
                self._reaches.clear()
            self._reaches[index] = self._metric.separation(2 * self.gamma(index))
        return self._reaches[index]

    def near(self, distance: float) -> int:
        """A level whose 2γ is about that distance."""
        return math.ceil((math.log(distance) - math.log(2)) / self.log_step) if distance else ZERO

    def first_reaching(self, separation: float) -> int:
        """The finest level whose reach is at least a separation above 0."""
        index = self.near(self._metric.distance(separation))
        while self.reach(index) < separation:
            index += 1
        while self.reach(index - 1) >= separation:
            index -= 1
        return index
