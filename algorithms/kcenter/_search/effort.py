"""A swap search that runs for a given time. The library's only clock is here."""

import dataclasses
import math
import time
from collections.abc import Callable

from kcenter._distance.scan import scan_steps
from kcenter._search import swap
from kcenter._search.clusters import STEPS, Clusters, worst_served
from kcenter._search.groups import Groups
from kcenter._search.policy import LEAST_GAIN
from kcenter._store.rows import LIVE_COUNT, Rows
from kcenter.arrays import Indices
from kcenter.metrics import Metric

BOUND_SHARE = 0.25  # of an allowance
_LEAST_STEP = 0.001
_FIRST_PATIENCE = 5_000_000  # steps
_FIRST_CHECKS = 2
_FIRST_SLICE = 2_000
_SLICE_S = 0.005


class Allowance:
    """Limits a search to some seconds or steps, whichever run out first. Neither may be zero."""

    def __init__(
        self,
        seconds: float = math.inf,
        steps: float = math.inf,
        report: Callable[[float], None] = lambda used: None,
    ) -> None:
        self._seconds = seconds
        self._steps = steps
        self._report = report
        self._started = time.monotonic()
        self._spent = 0

    @property
    def steps_left(self) -> float:
        return self._steps - self._spent

    def spend(self, steps: int = 0) -> float:
        """Count some steps. Reports and returns the share of the allowance that is used."""
        self._spent += steps
        used = max((time.monotonic() - self._started) / self._seconds, self._spent / self._steps)
        self._report(min(used, 1.0))
        return used


@dataclasses.dataclass
class Descent:
    """Swap searches for ever smaller radii. The clusters always hold the best centres so far.

    The clock decides only where it stops: its path depends on steps alone.
    """

    metric: Metric
    search: swap.Search
    clusters: Clusters
    rows: Rows
    worst: Indices  # one entry, and one more for each outlier
    groups: Groups | None = None
    _slice: int = dataclasses.field(default=_FIRST_SLICE, init=False)

    @property
    def radius(self) -> float:
        return self.metric.distance(worst_served(self.clusters, self.rows, self.worst))

    def run(self, lower_bound: float, allowance: Allowance) -> None:
        """Aim a step below the best radius. After a fruitless while, halve it and try longer."""
        # An aim cannot be called fruitless before there was time to check a few plans.
        check = scan_steps(self.metric.code, self.rows.vectors, len(self.clusters.reaches))
        patience = max(_FIRST_PATIENCE, _FIRST_CHECKS * check * int(self.rows.tally[LIVE_COUNT]))
        step = LEAST_GAIN
        failures = 0
        while self.radius * (1 - _LEAST_STEP) > lower_bound and allowance.spend() < 1:
            self.aim(self.radius * (1 - step), release=failures % 2 == 0)
            if not self._pursue(patience, allowance):
                step = max(step / 2, _LEAST_STEP)
                patience = 2 * patience
                failures = failures + 1

    def aim(self, radius: float, release: bool = False) -> None:
        state = self.search, self.clusters, self.rows
        with self.metric as code:
            swap.set_aim(code, *state, self.metric.separation(radius), self.worst, release)
            swap.begin(code, *state)

    def advance(self, steps: int) -> bool:
        """Whether the aim was reached within about so many steps."""
        # Leaving the argument out, as the streaming kernels do, shares their compiled search.
        groups = () if self.groups is None else (self.groups,)
        with self.metric as code:
            return swap.run(code, self.search, self.clusters, self.rows, steps, *groups)

    def _pursue(self, patience: int, allowance: Allowance) -> bool:
        tally = self.clusters.tally
        found = False
        used = 0.0
        while not found and patience > 0 and used < 1:
            started = time.monotonic()
            before = int(tally[STEPS])
            found = self.advance(int(min(self._slice, patience, allowance.steps_left)))
            spent = int(tally[STEPS]) - before
            if spent >= self._slice and time.monotonic() - started < _SLICE_S / 2:
                self._slice *= 2
            patience = patience - spent
            used = allowance.spend(spent)
        return found
