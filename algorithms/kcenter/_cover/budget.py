"""How long the solver may work."""

import math
from collections.abc import Callable
from typing import NamedTuple


class OutOfTime(Exception):
    """The budget is spent. The solver catches this, and returns the best so far."""


class TooLarge(OutOfTime):
    """A program has outgrown the memory that it may take, so no budget would be enough."""


class Budget(NamedTuple):
    """A share of an allowance, such as `Budget(Allowance(seconds).spend, seconds)`.

    `spend` counts steps of about one distance and returns the share of the allowance that is used.
    It is called every few milliseconds, and whatever it raises stops the solver.
    """

    spend: Callable[[int], float]
    seconds: float  # of the whole allowance; infinite if it counts only steps
    until: float = 1.0  # the share at which this budget ends

    @property
    def is_spent(self) -> bool:
        return self.spend(0) >= self.until

    @property
    def seconds_left(self) -> float:
        share = self.until - self.spend(0)
        return share * self.seconds if share > 0 else 0.0

    def charge(self, steps: int = 0) -> None:
        if self.spend(steps) >= self.until:
            raise OutOfTime

    def next(self, seconds: float) -> Budget:
        """The part of this budget that ends so many seconds from now."""
        if self.seconds == math.inf:
            return self
        return self._replace(until=min(self.until, self.spend(0) + seconds / self.seconds))

    def unlimited(self) -> Budget:
        """For work that must finish, though `spend` may still stop it by raising."""
        return self._replace(until=math.inf)


UNLIMITED = Budget(lambda steps: 0.0, math.inf)
