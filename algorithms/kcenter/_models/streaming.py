"""What the two streaming modes share: checked input, the clock, and the measure of disorder."""

import math
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kcenter._core.changes import DIRECT, Changes, Op, direct_changes
from kcenter._core.disorder import DISORDER_BYTES, Disorder
from kcenter._core.solution import Solution
from kcenter._distance.callback import DistanceFunction
from kcenter.arrays import Codes, Coords, Floats, Ids, Ints
from kcenter.inputs import (
    aligned,
    check_same_columns,
    checked_coords,
    checked_expiries,
    checked_ids,
    checked_lifetimes,
    checked_payloads,
    checked_time,
    column_names,
)
from kcenter.metrics import Metric, MetricName

# Some sources, each with its rows of a batch in order. A source may be listed more than once.
SourceRows = Sequence[tuple[int, slice | Ints]]
_OVERHEAD_BYTES = 900  # a model's Python objects, as measured
_ALL_EXPIRED = (
    "every one of these points has expired already, so none is kept. expires_at is a time on the "
    "clock of advance(); for a lifetime, pass ttl="
)


class Stats(NamedTuple):
    """The memory that a model uses now, and the work that it has done."""

    stored_points: int
    unflushed_points: int  # compact mode's latest arrivals, which are not counted as stored
    state_bytes: int
    levels: int
    distances: int
    reclusterings: int


class StreamingKCenter(ABC):
    """The base of the streaming models: it checks input, keeps the clock and measures H."""

    _k: int
    _epsilon: float

    def __init__(self, metric: MetricName | DistanceFunction) -> None:
        self._metric = Metric(metric)
        self._dimension: int | None = None
        self._column_names: list[str] | None = None  # of the first data frame
        self._now = -math.inf
        self._arrivals = 0
        self._disorder: defaultdict[int, Disorder] = defaultdict(Disorder)

    @property
    def k(self) -> int:
        """The most centres that an answer may have."""
        return self._k

    @property
    def epsilon(self) -> float:
        """The tolerance ε in the guarantee."""
        return self._epsilon

    @property
    def now(self) -> float:
        """The model's time. It is -inf until the first `advance`."""
        return self._now

    @property
    def disorder(self) -> int:
        """H: how far out of order points expire, estimated within a factor 2.

        H is the most arrivals between a point and a later one that expires sooner, going by the
        expiries that they announced. Equal lifetimes give 0.
        """
        return max((each.estimate(self._now) for each in self._disorder.values()), default=0)

    def insert(
        self,
        points: ArrayLike,
        expires_at: ArrayLike | None = None,
        ids: Ids | None = None,
        *,
        ttl: Any = None,
        payloads: Sequence[object] | None = None,
    ) -> None:
        """Add points of shape (n, d), each live while `now < expires_at`.

        Parameters
        ----------
        points
            A list, an array, or a pandas or polars frame. A frame's columns must match those of
            the first frame.
        expires_at
            One time for all the points, or one for each. Times are numbers or datetimes, which
            are UTC if they have no zone. Use `math.inf` for a point that stays.
        ids
            Strings or integers. They default to arrival numbers, from 0. `DynamicKCenter`
            replaces a live point that has the same id.
        ttl
            In place of `expires_at`: lifetimes, as numbers or timedeltas. They count from the
            last `advance`.
        payloads
            An object for each point, which comes back with it when it is a centre.

        Notes
        -----
        pandas Series are paired with a frame of points by index. Without a frame, their indexes
        must agree.
        """
        checked = self._checked_coords(points)
        count = len(checked)
        columns = {"expires_at": expires_at, "ids": ids, "ttl": ttl, "payloads": payloads}
        expires_at, ids, ttl, payloads = aligned(points, columns)
        expiries = self._expiries(expires_at, ttl, count)
        payloads = checked_payloads(payloads, count)
        ids = self._arrival_numbers(count) if ids is None else ids
        if ttl is None and count and expiries.item(0) <= self._now and expiries.max() <= self._now:
            warnings.warn(_ALL_EXPIRED, stacklevel=2)
        self._change(Op.INSERT, ids, checked, expiries, payloads)
        self._arrivals += count
        self._column_names = self._column_names or (column_names(points) if count else None)

    def _checked_coords(self, points: ArrayLike) -> Coords:
        checked = checked_coords(points, self._metric, self._dimension)
        if self._column_names and len(checked):
            check_same_columns(column_names(points), self._column_names)
        return checked

    def _checked_points(self, points: ArrayLike) -> Floats:
        return self._checked_coords(points).astype(np.float64, copy=False)

    def _expiries(self, expires_at: ArrayLike | None, ttl: Any, count: int) -> Floats:
        if (expires_at is None) == (ttl is None):
            raise ValueError("give either expires_at or ttl; use math.inf for a point that stays")
        if expires_at is None:
            if self._now == -math.inf:
                raise ValueError("a ttl counts from the model's time, so call advance(now) first")
            expires_at = self._now + checked_lifetimes(ttl, count)
        return checked_expiries(expires_at, count)

    def _arrival_numbers(self, count: int) -> Ints:
        return np.arange(self._arrivals, self._arrivals + count)

    def _change(
        self, op: Op, ids: Ids, points: Coords, expiries: Floats, payloads: Sequence[object] | None
    ) -> Codes:
        return self._apply(direct_changes(op, ids, points, expiries, payloads, self._now))

    def _apply(self, changes: Changes) -> Codes:
        """Store a batch, and update each source's H. Every change comes through here."""
        if not len(changes.ops):
            checked_ids(changes.ids, count=0)
            return changes.ops
        by_source = self._rows_by_source(changes)
        outcomes = self._store_changes(changes, by_source)
        self._dimension = changes.points.shape[1]
        only_inserts = not np.count_nonzero(changes.ops)
        for source, rows in by_source:
            announced = changes.expires_at[rows]
            if not only_inserts:
                announced = announced[changes.ops[rows] != Op.DELETE.value]
            self._disorder[source].observe(announced)
        return outcomes

    def _rows_by_source(self, changes: Changes) -> SourceRows:
        return [(DIRECT, slice(None))]

    @abstractmethod
    def _store_changes(self, changes: Changes, by_source: SourceRows) -> Codes:
        """Take in at least one change, or fail and change nothing. Gives an `Outcome` for each."""

    def advance(self, now: float | np.datetime64) -> None:
        """Move the clock forward. A point is live while `now < expires_at`.

        `now` is a number or a datetime, which is UTC if it has no zone.
        """
        self._now = checked_time(now, self._now)

    @abstractmethod
    def solution(self) -> Solution:
        """The centres at the current time, with their certificate."""

    def assign(self, points: ArrayLike) -> tuple[Ints, Floats]:
        """For each point, the slot of its nearest centre and the distance to it."""
        checked = self._checked_points(points)
        slots, centers = self._answer().with_fixed()
        if not len(slots):
            raise ValueError("there are no live points, so no centres to assign to")
        nearest, distances = self._metric.assign(centers, checked)
        return slots[nearest], distances

    def _answer(self) -> Solution:
        """The answer for the model's own use, which does not reset the origin of `moved`."""
        return self.solution()

    @property
    def _own_bytes(self) -> int:
        """The memory that a model takes whatever points it holds."""
        return _OVERHEAD_BYTES + DISORDER_BYTES * len(self._disorder)

    @abstractmethod
    def stats(self) -> Stats:
        """The memory that the model uses now, and the work that it has done so far."""
