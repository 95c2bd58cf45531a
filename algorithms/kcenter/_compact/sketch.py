"""The points that compact mode keeps for one source: the ladder's, then the unflushed tail.

Arrivals reach the ladder in batches of a fixed count, so its state does not depend on how the
caller cut them. Until then they are stored whole.
"""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kcenter._compact.ladder import Batch, CompactLadder
from kcenter._compact.levels import Pool, renumber
from kcenter._core.columns import Columns, point_bytes
from kcenter._core.guesses import Guesses
from kcenter._core.room import Room
from kcenter._core.saved import Saved, check_within, checked_array, checked_objects
from kcenter.arrays import Floats, Id, Indices, Ints
from kcenter.metrics import Metric

FLUSH_COUNT = 1024
_OBJECTS = ("ids", "payloads")
_OVERHEAD_BYTES = 1_100  # a sketch's Python objects, as measured


class Arrivals(NamedTuple):
    """A batch of points for a sketch, as columns."""

    ids: Ints | list[Id]
    points: Floats
    expires_at: Floats
    written_at: Floats
    payloads: Sequence[object] | None

    def take(self, rows: slice | Ints) -> Arrivals:
        return Arrivals._make(None if column is None else _take(column, rows) for column in self)


def _take(column: Any, rows: slice | Ints) -> Any:
    if isinstance(rows, slice) or isinstance(column, np.ndarray):
        return column[rows]
    return [column[row] for row in rows.tolist()]


def new_sketch_bytes(metric: Metric, dimension: int, count: int) -> int:
    """What a sketch takes for its first points, but for its levels."""
    return _OVERHEAD_BYTES + min(count, FLUSH_COUNT) * (point_bytes(metric, dimension) + 8)


class Sketch:
    """Summarises one source's points by a few of them, enough for a (6+ε) answer."""

    def __init__(self, k: int, guesses: Guesses, metric: Metric, dimension: int) -> None:
        self._metric = metric
        self.columns = Columns(metric, dimension, numbers=np.int64)
        self.ladder = CompactLadder(guesses, k)
        self.stored = 0
        self.unflushed = 0

    @property
    def nbytes(self) -> int:
        return _OVERHEAD_BYTES + self.columns.nbytes + self.ladder.nbytes

    def bytes_needed(self, count: int) -> int:
        """For the rows of so many more arrivals, up to the next flush."""
        return (self._capacity_for(count) - self.columns.capacity) * self.columns.row_bytes

    def _capacity_for(self, count: int) -> int:
        waiting = min(self.unflushed + count, FLUSH_COUNT)
        if self.stored + waiting <= self.columns.capacity:
            return self.columns.capacity
        return self.stored + min(max(waiting, 2 * self.unflushed), FLUSH_COUNT)

    def will_flush(self, count: int) -> bool:
        return self.unflushed + count >= FLUSH_COUNT

    def draft(self) -> Sketch:
        """A twin to append to. It writes into this one's spare rows: if it is given up, `trim`."""
        twin = copy.copy(self)
        twin.columns = self.columns.view()
        return twin

    def trim(self) -> None:
        """Drop the spare rows."""
        count = self.stored + self.unflushed
        if count < self.columns.capacity:
            self.columns.keep(np.arange(count), count)

    def clear_if_expired_by(self, time: float) -> None:
        """No point that a sketch stands for outlives all those that it holds."""
        count = self.stored + self.unflushed
        if count and self.columns["expires_at"][:count].max() <= time:
            old = self.ladder
            self.ladder = CompactLadder(old.guesses, old.k, distances=old.distances)
            self.stored = 0
            self.unflushed = 0
            self.trim()

    def saved(self) -> Saved:
        rows = np.arange(self.stored + self.unflushed)
        names = self.columns.keys() & {"expires_at", "numbers", *_OBJECTS}
        return {
            "coords": self.columns.coords(rows),
            **{name: self.columns[name].take(rows) for name in sorted(names)},
            **self.ladder.saved(),
            "unflushed": np.array([self.unflushed]),
        }

    def restore(self, saved: Saved, points: Floats) -> None:
        """Into an empty sketch."""
        count = len(points)
        columns = self.columns
        rows = slice(len(points))
        unflushed = checked_array(saved, "unflushed", np.int64, 1)
        check_within("unflushed points", unflushed, min(count, FLUSH_COUNT - 1))
        self.stored = count - int(unflushed[0])
        self.unflushed = int(unflushed[0])
        self.ladder = self.ladder.restored(saved, self.stored)
        columns.keep(np.empty(0, np.int64), count)
        columns.write_points(rows, points, checked_array(saved, "expires_at", np.float64, count))
        columns["numbers"][rows] = checked_array(saved, "numbers", np.int64, count)
        for name in _OBJECTS:
            columns.write_objects(name, rows, checked_objects(saved, name, count))

    def append(self, arrivals: Arrivals, room: Room) -> None:
        ids = arrivals.ids
        start = 0
        while start < len(ids):
            taken = slice(start, min(len(ids), start + FLUSH_COUNT - self.unflushed))
            first = self.stored + self.unflushed
            count = taken.stop - start
            rows = slice(first, first + count)
            if rows.stop > self.columns.capacity:
                self._resize(np.arange(first), self._capacity_for(count), room)
            self.columns.write_points(rows, arrivals.points[taken], arrivals.expires_at[taken])
            if isinstance(ids, list):
                self.columns.write_objects("ids", rows, ids[taken])
                self.columns["numbers"][rows] = 0
            else:
                self.columns["numbers"][rows] = ids[taken]
            if arrivals.payloads is not None:
                self.columns.write_objects("payloads", rows, arrivals.payloads[taken])
            self.unflushed += count
            start = taken.stop
            if self.unflushed == FLUSH_COUNT:
                self._flush(float(arrivals.written_at[start - 1]), room)

    def _resize(self, kept: Indices | Ints, capacity: int, room: Room) -> None:
        growth = (capacity - self.columns.capacity) * self.columns.row_bytes
        room.ask(growth)
        self.columns.keep(kept, capacity)
        room.taken += growth

    def _flush(self, now: float, room: Room) -> None:
        pool = Pool(self.columns["vectors"], self.columns["expires_at"])
        count = self.stored + self.unflushed
        expiries = pool.expires_at[self.stored : count]
        order = np.argsort(-expiries, kind="stable")[: np.count_nonzero(expiries > now)]
        arrivals = (self.stored + order).astype(np.int32)
        ladder = self.ladder.fed(Batch(self._metric, pool, arrivals, now, room))
        room.taken += ladder.nbytes - self.ladder.nbytes
        self.ladder = ladder
        new_rows, kept = np.empty((2, count), np.int32)
        self.stored = renumber(self.ladder.levels, new_rows, kept)
        self.unflushed = 0
        capacity = self.columns.capacity
        needed = self.stored + FLUSH_COUNT
        if not needed <= capacity <= 2 * needed:
            capacity = needed + self.stored // 2
        self._resize(kept[: self.stored], capacity, room)

    def live_rows(self, now: float) -> Ints:
        expiries: Floats = self.columns["expires_at"][: self.stored + self.unflushed]
        return np.flatnonzero(expiries > now)

    def next_expiry(self, now: float) -> float:
        """When a stored point next expires, or a level stops being refuted."""
        expiries = self.columns["expires_at"][: self.stored + self.unflushed]
        times = np.concatenate((expiries, self.ladder.levels.horizons))
        return float(times.min(where=times > now, initial=np.inf))

    def ids(self, rows: Ints) -> list[object]:
        numbers = self.columns["numbers"][rows].tolist()
        others = self.columns.objects("ids", rows)
        return [n if other is None else other for n, other in zip(numbers, others, strict=True)]
