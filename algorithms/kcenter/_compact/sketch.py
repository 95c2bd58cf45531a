"""The points that compact mode keeps for one source: the ladder's, then the unflushed tail.

Arrivals reach the ladder in batches of a fixed count, so its state does not depend on how the
caller cut them. Until then they are stored whole.
"""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kcenter._compact.ladder import CompactLadder
from kcenter._compact.levels import Pool, new_workspace, renumber
from kcenter._core.columns import Columns
from kcenter._core.guesses import Guesses
from kcenter._core.saved import Saved, check_within, checked_array, checked_objects
from kcenter.arrays import Floats, Id, Ints
from kcenter.metrics import Metric

FLUSH_COUNT = 1024
_OBJECTS = ("ids", "payloads")


class Arrivals(NamedTuple):
    """A batch of points for a sketch, as columns."""

    ids: Ints | list[Id]
    points: Floats
    expires_at: Floats
    written_at: Floats
    payloads: Sequence[object] | None

    def take(self, rows: slice | Ints) -> "Arrivals":
        return Arrivals._make(None if column is None else _take(column, rows) for column in self)


def _take(column: Any, rows: slice | Ints) -> Any:
    if isinstance(rows, slice) or isinstance(column, np.ndarray):
        return column[rows]
    return [column[row] for row in rows.tolist()]


class Sketch:
    """Summarises one source's points by a few of them, enough for a (6+ε) answer."""

    def __init__(self, k: int, guesses: Guesses, metric: Metric, dimension: int) -> None:
        self._metric = metric
        self.columns = Columns(metric, dimension, numbers=np.int64)
        self.columns.keep(np.empty(0, np.int64), FLUSH_COUNT)
        self.ladder = CompactLadder.empty(guesses, k)
        self.stored = self.unflushed = 0
        self._flushed_at = -np.inf
        self._work = new_workspace(k, self.columns["vectors"].shape[1])

    def copy(self) -> "Sketch":
        twin = copy.copy(self)
        twin.columns = self.columns.copy()
        return twin

    def saved(self) -> Saved:
        rows = np.arange(self.stored + self.unflushed)
        names = self.columns.keys() & {"expires_at", "numbers", *_OBJECTS}
        return {
            "coords": self.columns.coords(rows),
            **{name: self.columns[name].take(rows) for name in sorted(names)},
            **self.ladder.saved(),
            "unflushed": np.array([self.unflushed]),
            "flushed_at": np.array([self._flushed_at]),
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
        self._flushed_at = float(checked_array(saved, "flushed_at", np.float64, 1)[0])
        self.ladder = self.ladder.restored(saved, self.stored)
        columns.keep(np.empty(0, np.int64), self.stored + FLUSH_COUNT)
        columns.write_points(rows, points, checked_array(saved, "expires_at", np.float64, count))
        columns["numbers"][rows] = checked_array(saved, "numbers", np.int64, count)
        for name in _OBJECTS:
            columns.write_objects(name, rows, checked_objects(saved, name, count))

    def append(self, arrivals: Arrivals) -> None:
        ids = arrivals.ids
        start = 0
        while start < len(ids):
            taken = slice(start, min(len(ids), start + FLUSH_COUNT - self.unflushed))
            first = self.stored + self.unflushed
            count = taken.stop - start
            rows = slice(first, first + count)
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
                self._flush(max(self._flushed_at, float(arrivals.written_at[start - 1])))

    def _flush(self, now: float) -> None:
        pool = Pool(self.columns["vectors"], self.columns["expires_at"])
        count = self.stored + self.unflushed
        expiries = pool.expires_at[self.stored : count]
        order = np.argsort(-expiries, kind="stable")[: np.count_nonzero(expiries > now)]
        arrivals = (self.stored + order).astype(np.int32)
        self.ladder = self.ladder.fed(self._metric, pool, arrivals, now, self._work)
        new_rows, kept = np.empty((2, count), np.int32)
        self.stored = renumber(self.ladder.levels, new_rows, kept)
        self.unflushed = 0
        capacity = self.columns.capacity
        needed = self.stored + FLUSH_COUNT
        if not needed <= capacity <= 2 * needed:
            capacity = needed + self.stored // 2
        self.columns.keep(kept[: self.stored], capacity)
        self._flushed_at = now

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
