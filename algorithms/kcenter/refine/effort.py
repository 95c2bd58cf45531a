"""The best answer that can be found in a given time, on a copy of the live points."""

import dataclasses
import time

from kcenter.dynamic.store import PointStore
from kcenter.inputs import checked_seconds
from kcenter.metrics import Metric
from kcenter.refine import swap
from kcenter.refine.packing import packing_bound, scans_needed
from kcenter.refine.policy import LEAST_GAIN
from kcenter.refine.published import Published, Seats
from kcenter.solution import Solution

_BOUND_SHARE = 0.25  # of the time
_LEAST_STEP = 0.001
_FIRST_PATIENCE = 5_000_000  # steps
_FIRST_SLICE = 2_000
_SLICE_S = 0.005


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """Shares nothing with its model, so it may be improved on another thread."""

    solution: Solution
    store: PointStore
    metric: Metric
    seats: Seats
    outliers: int
    now: float

    def improve(self, seconds: float) -> Solution:
        """Never worse than `solution`, in its radius or its bound."""
        if checked_seconds(seconds) == 0 or self.solution.radius == 0:
            return self.solution
        started, k = time.monotonic(), len(self.seats.rows)
        published = Published(k, self.outliers, self.metric, self.store)
        published.search = swap.new_search(k, hard_capacity=16 * k + 512)
        published.start_from(self.seats, self.now)
        lower_bound = self._bound(started, seconds, (time.monotonic() - started) / k)
        _descend(published, lower_bound, started + seconds, self.now)
        return published.solution(lower_bound)

    def _bound(self, started: float, seconds: float, seconds_per_scan: float) -> float:
        k, answer = len(self.seats.rows) + self.outliers, self.solution
        if seconds_per_scan * scans_needed(k) > seconds * _BOUND_SHARE:
            return answer.lower_bound
        vectors = self.store.rows.vectors.take(self.store.live_rows(), axis=0)
        deadline = started + seconds * _BOUND_SHARE
        return packing_bound(
            self.metric, vectors, k, answer.lower_bound, answer.radius,
            lambda: time.monotonic() < deadline,
        )  # fmt: skip


def _descend(published: Published, lower_bound: float, deadline: float, now: float) -> None:
    """Aim a step below the best radius. After a fruitless while, halve the step and try longer."""
    metric, search, clusters = published.metric, published.search, published.clusters
    rows, step, patience, failures = published.store.rows, LEAST_GAIN, _FIRST_PATIENCE, 0
    steps = _FIRST_SLICE
    while published.radius * (1 - _LEAST_STEP) > lower_bound and time.monotonic() < deadline:
        target = metric.separation(published.radius * (1 - step))
        swap.set_aim(search, clusters, rows, target, published.policy.worst, failures % 2 == 0)
        found, spent = False, 0
        with metric.measuring() as code:
            swap.begin(code, search, clusters, rows)
        while not found and spent < patience and (before := time.monotonic()) < deadline:
            with metric.measuring() as code:
                found = swap.run(code, search, clusters, rows, steps)
            spent += steps
            steps *= 2 if not found and time.monotonic() - before < _SLICE_S / 2 else 1
        if not found:
            step, patience, failures = max(step / 2, _LEAST_STEP), 2 * patience, failures + 1
        published.conclude(now)
