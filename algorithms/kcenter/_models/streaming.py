"""What the two streaming modes share: checked input, the clock, and the measure of disorder."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kcenter._core.changes import Changes, Op
from kcenter._core.disorder import Disorder
from kcenter._core.saved import Saved, checked_array
from kcenter._core.solution import Solution
from kcenter._distance.callback import DistanceFunction
from kcenter.arrays import Codes, Floats, Ids, Ints
from kcenter.inputs import (
    checked_expiries,
    checked_ids,
    checked_payloads,
    checked_points,
    checked_time,
)
from kcenter.metrics import Metric, MetricName


class Stats(NamedTuple):
    stored_points: int
    unflushed_points: int  # compact mode's latest arrivals, which are not counted as stored
    state_bytes: int
    levels: int
    distances: int
    reclusterings: int


class StreamingKCenter(ABC):
    _k: int
    _epsilon: float

    def __init__(self, metric: MetricName | DistanceFunction) -> None:
        self._metric = Metric(metric)
        self._dimension: int | None = None
        self._now = -math.inf
        self._arrivals = 0
        self._disorder: defaultdict[int, Disorder] = defaultdict(Disorder)

    @property
    def k(self) -> int:
        return self._k

    @property
    def epsilon(self) -> float:
        return self._epsilon

    @property
    def now(self) -> float:
        return self._now

    @property
    def disorder(self) -> int:
        """H, within a factor 2, by the expiries that points announced."""
        return max((each.estimate(self._now) for each in self._disorder.values()), default=0)

    def insert(
        self,
        points: ArrayLike,
        expires_at: ArrayLike,
        ids: Ids | None = None,
        *,
        payloads: Sequence[object] | None = None,
    ) -> None:
        """Add points of shape (n, d), each live while `now < expires_at`.

        Without `ids`, points are numbered by arrival, from 0. Each payload comes back with its
        point when that is a centre.
        """
        checked = checked_points(points, self._metric, self._dimension)
        count = len(checked)
        expiries = checked_expiries(expires_at, count)
        payloads = checked_payloads(payloads, count)
        ids = self._arrival_numbers(count) if ids is None else ids
        self._change(Op.INSERT, ids, checked, expiries, payloads)
        self._arrivals += count

    def _arrival_numbers(self, count: int) -> Ints:
        return np.arange(self._arrivals, self._arrivals + count)

    def _change(
        self, op: Op, ids: Ids, points: Floats, expiries: Floats, payloads: Sequence[object] | None
    ) -> Codes:
        ops, now = np.full(len(points), op.value, np.uint8), np.full(len(points), self._now)
        return self.apply(Changes(ops, ids, points, expiries, now, now, payloads=payloads))

    def advance(self, now: float | np.datetime64) -> None:
        """Move the clock forward, expiring every point with `expires_at <= now`."""
        self._now = checked_time(now, self._now)

    @abstractmethod
    def solution(self) -> Solution:
        """The centres at the current time, with their certificate."""

    def assign(self, points: ArrayLike) -> tuple[Ints, Floats]:
        """For each point, the slot of its nearest centre and the distance to it."""
        checked = checked_points(points, self._metric, self._dimension)
        if not len((answer := self.solution()).centers):
            raise ValueError("there are no live points, so no centres to assign to")
        nearest, distances = self._metric.assign(answer.centers, checked)
        return answer.slots[nearest], distances

    @abstractmethod
    def stats(self) -> Stats:
        """Memory now, and work so far."""

    # The rest serves a program that feeds one model from several logs.

    def apply(self, changes: Changes) -> Codes:
        """Apply checked changes in order. Returns an `Outcome` for each."""
        if not len(changes.ops):
            checked_ids(changes.ids, count=0)
            return changes.ops
        outcomes = self._apply(changes)
        self._dimension = changes.points.shape[1]
        announced = changes.expires_at
        if changes.ops.any():
            announced = announced[changes.ops != Op.DELETE.value]
        self._disorder[changes.source].observe(announced)
        return outcomes

    @abstractmethod
    def _apply(self, changes: Changes) -> Codes: ...

    def freeze(self, source: int) -> Callable[[], Saved]:
        """A source's state as it is now. The result may be called later, on any thread."""
        gather, disorder = self._freeze(source), self._disorder[source].saved()
        return lambda: gather() | disorder

    @abstractmethod
    def _freeze(self, source: int) -> Callable[[], Saved]: ...

    def restore(self, source: int, saved: Saved) -> None:
        """Take in a source that the model does not hold, frozen by one with the same settings."""
        points = checked_array(saved, "coords", np.float64, None, self._dimension)
        self._metric.check(points)
        disorder = Disorder.restored(saved)
        self._restore(source, saved, points)
        self._dimension, self._disorder[source] = points.shape[1], disorder

    @abstractmethod
    def _restore(self, source: int, saved: Saved, points: Floats) -> None: ...

    def drop_source(self, source: int, now: float) -> None:
        """Forget a source. If it had moved the clock, `now` may put that back."""
        self._now = now
        self._disorder.pop(source, None)
