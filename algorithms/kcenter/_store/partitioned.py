"""The point store of a partitioned model. `history.py` decides whether a late change counts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcenter._core.changes import LAST_SOURCE, Changes, Op, Outcome
from kcenter._core.columns import Columns
from kcenter._core.saved import Saved, check_within, checked_array, checked_objects
from kcenter._store.history import (
    KEEP_EVERYTHING,
    History,
    Retention,
    apply_by_record_time,
    restore_appended,
    select_needed,
)
from kcenter._store.ids import PackedIds, restored_ids, saved_ids, unpack
from kcenter._store.index import Appended
from kcenter._store.rows import HIGHEST_KEY, LAPSED, NO_ROW
from kcenter._store.store import Follower, PointStore, next_capacity
from kcenter._store.waiting import Renewal, WaitingRenewals, restored_renewals, saved_renewals
from kcenter.arrays import AnyArray, Codes, Coords, Floats, Indices, Ints
from kcenter.metrics import Metric

BOOKKEEPING_BYTES = 38  # what a row takes beside its point, until it has text or objects
_OBJECTS = ("groups", "payloads")
_SAVED_COLUMNS = ("expires_at", "timestamps", *History._fields, *_OBJECTS)
# Places from 0 to 1, evenly spread but with no period that a pattern in the rows could share.
_SAMPLE = np.sort(np.arange(256) * (math.sqrt(5) - 1) / 2 % 1)


class LivePoints(NamedTuple):
    """A copy of all the live points, for a batch method to work on."""

    ids: AnyArray
    coords: Floats
    groups: list[object]
    expires_at: Floats
    payloads: list[object]


def _history_in(columns: Columns) -> History:
    return History(*(columns[name] for name in History._fields))


def _saved_rows(columns: Columns, ids: PackedIds, rows: Ints) -> Saved:
    saved = {name: columns[name].take(rows) for name in _SAVED_COLUMNS if name in columns}
    return saved | saved_ids(ids, rows) | {"coords": columns.coords_as_held(rows)}


class PartitionedStore(PointStore):
    """A point store that takes changes out of order, and can be saved and restored.

    Beside the live points it holds expired ones, tombstones and unmatched renewals, for as long
    as `forget` says that a change yet to be read may need them.
    """

    def __init__(self, metric: Metric, dimension: int) -> None:
        self.retention = KEEP_EVERYTHING
        self.waiting = WaitingRenewals()
        super().__init__(
            metric,
            dimension,
            sources=np.int32,
            inserted_at=np.float64,
            changed_at=np.float64,
        )

    def _wrap_columns(self) -> None:
        super()._wrap_columns()
        self._history = _history_in(self.columns)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.waiting.nbytes

    @property
    def next_expiry(self) -> float:
        return float(self._queue.soonest[0]) if len(self) else math.inf

    def apply(self, changes: Changes, now: float, follow: Follower) -> Codes:
        outcomes = super().apply(changes, now, follow)
        if self.waiting:
            keys = self.columns["keys"][self.row_count - len(outcomes) : self.row_count]
            self._retry_waiting(keys, changes.sources, now, follow)
        return outcomes

    def _write(self, rows: slice, changes: Changes, ids: PackedIds) -> None:
        super()._write(rows, changes, ids)
        self._history.sources[rows] = changes.sources
        self._history.inserted_at[rows] = changes.record_times
        self._history.changed_at[rows] = -np.inf

    def _apply_appended(self, changes: Changes, batch: Appended, now: float) -> int:
        first = self.row_count
        renewed, waiting = apply_by_record_time(
            self.rows, self._index, self._queue, self._history, batch,
            changes.written_at, changes.may_be_stale, now,
        )  # fmt: skip
        if waiting:
            self._start_waiting(self.rows.scratch[:waiting], first, changes, batch.outcomes)
        if changes.groups is not None or changes.payloads is not None:
            deletes = np.flatnonzero(changes.ops == Op.DELETE.value)
            for name in _OBJECTS if len(deletes) else ():
                self.columns.clear_objects(name, first + deletes)
        return renewed

    def _start_waiting(self, rows: Indices, first: int, changes: Changes, outcomes: Codes) -> None:
        """Remember the renewals in these rows, after a batch that began at the row `first`."""
        in_batch = np.maximum(rows - first, 0)
        unmatched = (rows >= first) & (outcomes[in_batch] == Outcome.UNMATCHED.value)
        renewals = map(
            Renewal,
            self.ids(rows).tolist(),
            self._history.changed_at[rows].tolist(),
            np.where(unmatched, changes.written_at[in_batch], -np.inf).tolist(),
            self.rows.expires_at[rows].tolist(),
            self._history.sources[rows].tolist(),
            strict=True,
        )
        self.waiting.add(self.columns["keys"][rows], renewals)

    def _retry_waiting(self, keys: Ints, sources: Indices, now: float, follow: Follower) -> None:
        """Apply the waiting renewals whose points this batch has changed."""
        touched = self.waiting.touched_by(keys, sources)
        if not touched:
            return
        rows = self._latest_rows(list(touched.values()))
        columns = self._history.inserted_at, self._history.changed_at, self.rows.expires_at
        times = np.column_stack([column[rows] for column in columns]).tolist()
        counted = {}
        for key, row, point_times in zip(touched, rows.tolist(), times, strict=True):
            if row != NO_ROW and (renewal := self.waiting.retry(key, *point_times)):
                counted[row] = renewal
        if counted:
            super().apply(self._as_changes(counted), now, follow)

    def _as_changes(self, renewals: dict[int, Renewal]) -> Changes:
        """A batch of these renewals, which are keyed by the row of their point."""
        ids, record_times, written_at, expires_at, sources = zip(*renewals.values(), strict=True)
        return Changes(
            ops=np.full(len(ids), Op.RENEW.value, np.uint8),
            ids=ids,
            points=self.columns.coords(np.array(list(renewals))),
            expires_at=np.array(expires_at),
            timestamps=np.zeros(len(ids)),
            written_at=np.array(written_at),
            record_times=np.array(record_times),
            sources=np.array(sources, np.int32),
            may_be_stale=np.zeros(len(ids), bool),
        )

    def forget(self, retention: Retention) -> None:
        self.retention = retention
        self.waiting.forget(retention.watermark)

    def _needed_among(self, rows: Ints) -> Ints:
        state = self.rows.state
        count = select_needed(state, self.rows.expires_at, self._history, self.retention, rows)
        return rows[:count]

    def _needed_rows(self) -> Ints:
        return self._needed_among(np.arange(self.row_count))

    def _has_more_garbage_than(self, limit: float) -> bool:
        return self.row_count - len(self) > limit and self._garbage_estimate() > limit

    def _garbage_estimate(self) -> float:
        """Estimate the garbage rows from a sample. `forget` would make a running count wrong.

        Just after a compaction the estimate is 0, so rows that must be kept never cause another.
        """
        count = self.row_count
        needed = self._needed_among((_SAMPLE * count).astype(np.int64))
        return count * (1 - len(needed) / len(_SAMPLE))

    def capacity_for(self, count: int) -> int:
        """About what the capacity will be once so many more rows are appended."""
        capacity = self.columns.capacity
        kept = self.row_count
        if kept + count <= capacity:
            return capacity
        if kept > len(self):
            kept = max(len(self), kept - int(self._garbage_estimate()))
        return next_capacity(capacity, self.columns.dimension, kept, count)

    def rewind(self, now: float, follow: Follower) -> None:
        """Revive the held points that expire after `now`, by appending them as new rows."""
        lapsed = self.rows.state[: self.row_count] == LAPSED
        rows = np.flatnonzero(lapsed & (self.rows.expires_at[: self.row_count] > now))
        if len(rows):
            saved = _saved_rows(self.columns, self._index.ids, rows)
            self.restore(saved, saved["coords"], now, follow)

    def freeze(self) -> Callable[[], Saved]:
        """Return a function that saves the present rows. Only a byte per row is copied now."""
        columns, ids = self.share_arrays()
        state = self.rows.state[: self.row_count].copy()
        retention = self.retention
        waiting = self.waiting.all()

        def gather() -> Saved:
            rows = np.arange(len(state))
            history = _history_in(columns)
            count = select_needed(state, columns["expires_at"], history, retention, rows)
            return _saved_rows(columns, ids, rows[:count]) | saved_renewals(waiting)

        return gather

    def freeze_live(self) -> Callable[[], LivePoints]:
        """Return a function that copies the points that are live now, on any thread."""
        columns, ids = self.share_arrays()
        rows = self.live_rows()
        return lambda: LivePoints(
            unpack(ids, rows),
            columns.coords(rows),
            columns.objects("groups", rows),
            columns["expires_at"][rows],
            columns.objects("payloads", rows),
        )

    def restore(self, saved: Saved, coords: Coords, now: float, follow: Follower) -> None:
        """Add saved rows, whose `coords` are checked. Changes nothing if the rest are malformed."""
        count = len(coords)
        ids = restored_ids(saved, count, self.seed)
        inserts = Changes(
            ops=np.full(count, Op.INSERT.value, np.uint8),
            ids=ids.keys,
            points=coords,
            expires_at=checked_array(saved, "expires_at", np.float64, count),
            timestamps=checked_array(saved, "timestamps", np.float64, count),
            written_at=np.full(count, -np.inf),
            record_times=checked_array(saved, "inserted_at", np.float64, count),
            sources=checked_array(saved, "sources", np.int32, count),
            may_be_stale=np.ones(count, bool),
            groups=checked_objects(saved, "groups", count),
            payloads=checked_objects(saved, "payloads", count),
        )
        check_within("sources", inserts.sources, LAST_SOURCE)
        changed_at = checked_array(saved, "changed_at", np.float64, count)
        waiting = restored_renewals(saved)
        waiting_keys = self._packed([renewal.id for renewal in waiting]).keys

        rows = self._append(inserts, ids, follow)
        self._history.changed_at[rows] = changed_at
        self._tally[HIGHEST_KEY] = ids.keys.max(initial=self._tally[HIGHEST_KEY])
        self._fill_index(coming=count)
        restore_appended(self.rows, self._index, self._queue, count, now)
        self.waiting.add(waiting_keys, waiting)
