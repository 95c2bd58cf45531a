"""The live points of full mode. The ladder and the search can be rebuilt from them.

Every change is appended as a row. A row that is no longer needed is *garbage*. When the columns
are full, or mostly garbage, a *compaction* drops it and renumbers the other rows. That keeps memory
in proportion to the live set at a constant cost per point, and needs no free list.
"""

import copy
import secrets
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcenter._core.changes import Changes, Outcome
from kcenter._core.columns import Columns
from kcenter._store.ids import HASHED, PackedIds, close_up_text, pack, unpack
from kcenter._store.index import (
    Appended,
    IdIndex,
    admit_if_new,
    apply_in_order,
    find_rows,
    index_rows,
)
from kcenter._store.rows import (
    DEPARTURE_COUNT,
    GONE,
    HIGHEST_KEY,
    LIVE,
    LIVE_COUNT,
    NO_ROW,
    ROW_COUNT,
    Rows,
    expire,
    new_expiry_queue,
    schedule_rows,
)
from kcenter.arrays import AnyArray, Codes, Floats, Id, Indices, Ints
from kcenter.inputs import checked_ids
from kcenter.metrics import Metric

# A small store has spare rows and garbage too, or it would compact all the time. Both are limited
# in rows, and in coordinates.
_SPARE_ROWS = 16
_GARBAGE_ROWS = 256
_IDLE_COORDINATES = 1024
_OVERHEAD_BYTES = 5_500  # a store's Python objects, as measured
_HEADROOM = 1.45
_GROWTH = 1.15
# What a renewed point takes over from its earlier row.
_INHERITED = (
    "vectors", "coords", "sent_as_text", "groups", "groups_bytes", "payloads", "payloads_bytes"
)  # fmt: skip


class Point(NamedTuple):
    """One live point, with all that was stored about it."""

    id: Id
    coords: Floats
    timestamp: float
    expires_at: float
    group: object
    payload: object


class Compaction(NamedTuple):
    """Tells whatever refers to rows that they are about to be renumbered."""

    kept: Ints  # the old numbers of the rows that stay, in order
    capacity: int


# The callback that is told of a compaction just before it happens. Each method that may compact
# takes it as an argument: if the store kept it, the store and its model would be a reference cycle.
Follower = Callable[[Compaction], None]


def _least_capacity(dimension: int) -> int:
    return max(1, min(_SPARE_ROWS, _IDLE_COORDINATES // dimension))


def next_capacity(capacity: int, dimension: int, kept: int, room: int, slack: float = 2) -> int:
    """The capacity after a compaction that keeps so many rows, and makes room for more."""
    needed = max(_least_capacity(dimension), int(_HEADROOM * kept) + room)
    return capacity if needed <= capacity <= slack * needed else int(_GROWTH * needed)


def _bucket_count(capacity: int) -> int:
    return 1 << (3 * capacity // 2).bit_length()


def store_bytes(capacity: int, row_bytes: int) -> int:
    """The memory of a store, but for its id text, payloads and groups."""
    departures_scratch_and_queue = 17 * capacity // 2
    table = 4 * _bucket_count(capacity)
    return _OVERHEAD_BYTES + capacity * row_bytes + departures_scratch_and_queue + table


class PointStore:
    """Holds full mode's points as rows, finds them by id, and expires them."""

    rows: Rows
    _index: IdIndex

    def __init__(self, metric: Metric, dimension: int, **more_columns: type) -> None:
        self._id_text = np.empty(0, np.uint8)
        self._id_bytes = 0
        self.seed = secrets.randbits(62)
        self._tally = np.zeros(4, np.int64)
        self._tally[HIGHEST_KEY] = -HASHED
        self._indexed_rows = 0  # the first so many are in the hash table
        self._is_shared = False
        self.columns = Columns(
            metric,
            dimension,
            state=np.uint8,
            timestamps=np.float64,
            keys=np.int64,
            sent_as_text=np.bool_,
            **more_columns,
        )
        self._lay_out(Compaction(np.empty(0, np.int64), _least_capacity(dimension)))

    def __len__(self) -> int:
        return self._tally.item(LIVE_COUNT)

    @property
    def row_count(self) -> int:
        return self._tally.item(ROW_COUNT)

    @property
    def metric(self) -> Metric:
        """The metric that measures these vectors: a `Float32Metric` if they are float32."""
        return self.columns.metric

    @property
    def id_text(self) -> Codes:
        return self._id_text[: self._id_bytes]

    @property
    def nbytes(self) -> int:
        columns = self.columns
        contents = len(self._id_text) + columns.object_bytes
        return store_bytes(columns.capacity, columns.row_bytes) + contents

    def apply(self, changes: Changes, now: float, follow: Follower) -> Codes:
        """Append a row for each change, and apply them in order. Returns an `Outcome` for each."""
        count = len(changes.ops)
        rows = self._append(changes, self._packed(checked_ids(changes.ids, count)), follow)
        if admit_if_new(self.rows, self._index.ids.keys, self._queue, changes.ops, now):
            return np.zeros(count, np.uint8)  # all `Outcome.INSERTED`
        self._fill_index(coming=count)
        batch = Appended(changes.ops, np.empty(count, np.uint8), np.empty(count, np.int32))
        if self._apply_appended(changes, batch, now):
            renewed = np.flatnonzero(batch.outcomes == Outcome.RENEWED.value)
            origins = batch.origins[renewed]
            for name in self.columns.keys() & _INHERITED:
                self.columns[name][rows.start + renewed] = self.columns[name][origins]
        return batch.outcomes

    def _fill_index(self, coming: int = 0) -> None:
        """Bring the hash table up to date. The caller then adds the next `coming` rows to it."""
        if not self._indexed_rows:
            self._index.table.fill(NO_ROW)
        if self._indexed_rows < self.row_count:
            index_rows(self._index, self._indexed_rows, self.row_count)
        self._indexed_rows = self.row_count + coming

    def _apply_appended(self, changes: Changes, batch: Appended, now: float) -> int:
        """Apply the changes whose rows were just appended. Returns how many renewed a point."""
        return apply_in_order(self.rows, self._index, self._queue, batch, now)

    def _packed(self, ids: Ints | list[Id]) -> PackedIds:
        return pack(ids, self.seed)

    def _append(self, changes: Changes, ids: PackedIds, follow: Follower) -> slice:
        """Write a row for each change. They count in `row_count` only once they are applied."""
        count = len(changes.ops)
        if self.row_count + count > self.columns.capacity:
            self._make_room(count, follow)
        first = self.row_count
        rows = slice(first, first + count)
        self._write(rows, changes, ids)
        return rows

    def _write(self, rows: slice, changes: Changes, ids: PackedIds) -> None:
        columns = self.columns
        columns.write_points(rows, changes.points, changes.expires_at)
        columns["timestamps"][rows] = changes.timestamps
        columns["keys"][rows] = ids.keys
        columns["sent_as_text"][rows] = ids.sent_as_text
        if len(ids.text) or "text_ends" in columns:
            self._write_id_text(rows, ids)
        columns.write_objects("groups", rows, changes.groups)
        columns.write_objects("payloads", rows, changes.payloads)

    def _write_id_text(self, rows: slice, ids: PackedIds) -> None:
        columns = self.columns
        if "text_ends" not in columns:
            columns.add("text_ends", self._index.ids.text_ends)
        start = self._id_bytes
        columns["text_ends"][rows] = start + ids.text_ends
        self._id_bytes = start + len(ids.text)
        if self._id_bytes > len(self._id_text):
            self._resize_id_text()
        self._id_text[start : self._id_bytes] = ids.text

    def _resize_id_text(self) -> None:
        text = self.id_text
        self._id_text = np.empty(3 * self._id_bytes // 2, np.uint8)
        self._id_text[: len(text)] = text
        self._index = self._index._replace(ids=self._index.ids._replace(text=self._id_text))

    def advance(self, now: float, follow: Follower) -> None:
        """Expire the points that are due, and compact if most rows are garbage."""
        if self._queue.soonest.item(0) <= now:
            expire(self.rows, self._queue, now)
        tolerated = min(_GARBAGE_ROWS, _IDLE_COORDINATES // self.columns.dimension)
        if self._has_more_garbage_than(max(tolerated, 0.75 * self.row_count)):
            self._make_room(0, follow)

    def shrink(self, follow: Follower) -> None:
        """For when memory is short: compact if a tenth of the rows are garbage."""
        if self._has_more_garbage_than(0.1 * self.row_count):
            self._make_room(0, follow, slack=_GROWTH)

    def trim(self, follow: Follower) -> None:
        """Keep no garbage and no spare rows."""
        kept = self._needed_rows()
        if not len(kept) == self.row_count == self.columns.capacity:
            self._compact(Compaction(kept, max(1, len(kept))), follow)

    def load(self, records: AnyArray, id_text: bytes, seed: int) -> None:
        """Fill a new store with the rows of a trimmed one."""
        self.seed = seed
        self.columns.load(records)
        self._id_text = np.frombuffer(id_text, np.uint8).copy()
        self._id_bytes = len(id_text)
        self._tally[LIVE_COUNT] = np.count_nonzero(records["state"] == LIVE)
        self._tally[HIGHEST_KEY] = records["keys"].max(initial=-HASHED)
        self._wrap_columns()
        self._lay_out(Compaction(np.arange(len(records)), max(1, len(records))))

    def convert_to_float64(self) -> None:
        """Hold the points as float64 from now on. Whatever has copied a vector must be rebuilt."""
        self.columns.convert_to_float64(self.row_count)
        self.rows = self.rows._replace(vectors=self.columns["vectors"])

    def _has_more_garbage_than(self, limit: float) -> bool:
        return self._tally.item(DEPARTURE_COUNT) > limit

    def _needed_rows(self) -> Ints:
        """The rows that a compaction keeps."""
        return self.live_rows()

    def share_arrays(self) -> tuple[Columns, PackedIds]:
        """The arrays, for another thread to read while the store goes on.

        Their present rows will not change, except for the `state` column: the next compaction
        writes into new arrays.
        """
        self._is_shared = True
        return self.columns.view(), self._index.ids

    def _make_room(self, room: int, follow: Follower, slack: float = 2) -> None:
        kept = self._needed_rows()
        columns = self.columns
        capacity = next_capacity(columns.capacity, columns.dimension, len(kept), room, slack)
        self._compact(Compaction(kept, capacity), follow)

    def _compact(self, compaction: Compaction, follow: Follower) -> None:
        kept = compaction.kept
        follow(compaction)
        if self._is_shared and "text_ends" in self.columns:
            self._id_text = np.empty_like(self._id_text)
            self.columns["text_ends"] = self.columns["text_ends"].copy()
        if self._id_bytes:
            ends = np.empty_like(kept)
            close_up_text(self._index.ids, kept, ends, self._id_text)
            self.columns["text_ends"][kept] = ends
            self._id_bytes = int(ends.max(initial=0))
            if len(self._id_text) > 8 * self._id_bytes:
                self._resize_id_text()
        self._lay_out(compaction)

    def _lay_out(self, compaction: Compaction) -> None:
        """Move the kept rows to the front, and start the index and the expiry queue again."""
        kept, capacity = compaction
        count = len(kept)
        columns = self.columns
        has_new_arrays = self._is_shared or capacity != columns.capacity
        columns.keep(kept, capacity, in_place=not has_new_arrays)
        self._is_shared = False
        columns["state"][count:] = GONE
        self._tally[ROW_COUNT] = count
        self._tally[DEPARTURE_COUNT] = 0
        if has_new_arrays:
            self._wrap_columns()
        self._indexed_rows = 0
        self._queue.soonest.fill(np.inf)
        schedule_rows(self.rows, self._queue, 0)

    def _wrap_columns(self) -> None:
        """Build the tuples that kernels take, after the columns have got new arrays."""
        columns = self.columns
        capacity = columns.capacity
        departures, scratch = np.empty((2, capacity), np.int32)
        self.rows = Rows(
            columns["vectors"], columns["expires_at"], columns["state"], departures, scratch,
            self._tally,
        )  # fmt: skip
        table = np.empty(_bucket_count(capacity), np.int32)  # it takes no memory until it is filled
        # Until an id has text, these zeros are never written, and so take no memory.
        ends = columns["text_ends"] if "text_ends" in columns else np.zeros(capacity, np.int64)
        ids = PackedIds(columns["keys"], columns["sent_as_text"], ends, self._id_text)
        self._index = IdIndex(ids, columns["timestamps"], table, self.seed)
        self._queue = new_expiry_queue(capacity)

    def frozen(self) -> PointStore:
        """A read-only copy for another thread. It cannot find rows by id.

        It shares all columns but the rows' states, so it costs a byte a row.
        """
        twin = copy.copy(self)
        twin.columns, _ = self.share_arrays()
        twin.columns["state"] = state = self.rows.state.copy()
        twin.columns.metric = self.metric.for_another_thread()
        twin._tally = tally = self._tally.copy()
        departures, scratch = np.empty((2, len(state)), np.int32)
        twin.rows = self.rows._replace(
            state=state, departures=departures, scratch=scratch, tally=tally
        )
        twin._index = self._index._replace(table=np.empty(0, np.int32))
        return twin

    def live_rows(self) -> Ints:
        return np.flatnonzero(self.rows.state[: self.row_count] == LIVE)

    def _latest_rows(self, ids: Ints | list[Id]) -> Indices:
        """The latest row of each id, live or not, or `NO_ROW`."""
        found = np.empty(len(ids), np.int32)
        self._fill_index()
        find_rows(self._index, self._packed(ids), found)
        return found

    def find(self, ids: Ints | list[Id]) -> Indices:
        """The live row of each id, or `NO_ROW`."""
        rows = self._latest_rows(ids)
        rows[self.rows.state[rows] != LIVE] = NO_ROW
        return rows

    def ids(self, rows: Indices | Ints) -> AnyArray:
        # With no id text and no hashed key, every id is an integer, and is its own key. Both tests
        # are needed: "7" has text but no hash, and "" has a hash but no text.
        if not self._id_bytes and self._tally.item(HIGHEST_KEY) < HASHED:
            return self._index.ids.keys.take(rows)
        return unpack(self._index.ids, rows)

    def points(self, rows: Indices | Ints) -> list[Point]:
        return list(
            map(
                Point,
                self.ids(rows).tolist(),
                self.columns.coords(rows),
                self._index.timestamps[rows].tolist(),
                self.rows.expires_at[rows].tolist(),
                self.columns.objects("groups", rows),
                self.columns.objects("payloads", rows),
                strict=True,
            )
        )
