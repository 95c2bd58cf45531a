"""Finds a point by its id, and applies a batch of changes in order.

Every change is first appended as a row. A replacement or a renewal retires the id's old row, so
that levels see only arrivals and departures. Rows are not reused, so the hash table never
deletes: it is rebuilt after the store is compacted.

Ids that only ever rise, such as arrival numbers, cannot have come before. Their rows are put into
the table only when some id has to be looked up.
"""

from typing import NamedTuple

import numpy as np

from kcenter._core.changes import Op, Outcome
from kcenter._core.prefetch import AHEAD, prefetch
from kcenter._store.ids import PackedIds, same_id
from kcenter._store.rows import (
    GONE,
    HIGHEST_KEY,
    LAPSED,
    LIVE,
    LIVE_COUNT,
    NO_ROW,
    ROW_COUNT,
    ExpiryQueue,
    Rows,
    retire,
    schedule,
    schedule_rows,
)
from kcenter.arrays import Codes, Floats, Indices, Ints
from kcenter.compiled import inlined, kernel


class IdIndex(NamedTuple):
    """A hash table from each id to its latest row."""

    ids: PackedIds
    timestamps: Floats
    table: Indices  # open addressing
    seed: int  # random, so that no choice of ids can crowd the table


class Appended(NamedTuple):
    """The changes whose rows follow the last counted one, and the kernel's results for them."""

    ops: Codes
    outcomes: Codes
    origins: Indices  # for a renewal, the row that holds the point's position and payload


@inlined
def _first_bucket(index: IdIndex, key: int) -> int:
    mixed = np.uint64(key ^ index.seed) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return int(np.int64(mixed >> np.uint64(32))) & (len(index.table) - 1)


@inlined
def prefetch_bucket(index: IdIndex, row: int) -> None:
    """That of a row which will soon be looked up, if there is such a row."""
    keys = index.ids.keys
    prefetch(index.table, _first_bucket(index, keys[min(row + AHEAD, len(keys) - 1)]))


@inlined
def find_bucket(index: IdIndex, ids: PackedIds, i: int) -> int:
    """The bucket that holds an id's row, or else the empty one where it would go."""
    bucket = _first_bucket(index, ids.keys[i])
    while True:
        row = index.table[bucket]
        if row == NO_ROW or same_id(index.ids, row, ids, i):
            return bucket
        bucket = (bucket + 1) & (len(index.table) - 1)


@kernel
def find_rows(index: IdIndex, ids: PackedIds, found: Indices) -> None:
    for i in range(len(found)):
        found[i] = index.table[find_bucket(index, ids, i)]


@kernel
def index_rows(index: IdIndex, start: int, stop: int) -> None:
    """Their ids must differ from each other and from those in the table, so none is compared."""
    for row in range(start, stop):
        prefetch_bucket(index, row)
        bucket = _first_bucket(index, index.ids.keys[row])
        while index.table[bucket] != NO_ROW:
            bucket = (bucket + 1) & (len(index.table) - 1)
        index.table[bucket] = row


@kernel
def admit_if_new(rows: Rows, keys: Ints, queue: ExpiryQueue, ops: Codes, now: float) -> bool:
    """Take in the appended rows, if they are all inserts whose keys are higher than any before.

    Every batch must come here first, since this also keeps track of the highest key.
    """
    first = rows.tally[ROW_COUNT]
    highest = rows.tally[HIGHEST_KEY]
    are_new = True
    for i, key in enumerate(keys[first : first + len(ops)]):
        are_new &= (key > highest) & (ops[i] == Op.INSERT.value)
        highest = max(highest, key)
    rows.tally[HIGHEST_KEY] = highest
    if not are_new:
        return False
    live_count = 0
    for row in range(np.uint64(first), np.uint64(first + len(ops))):
        is_live = rows.expires_at[row] > now
        rows.state[row] = LIVE if is_live else LAPSED
        live_count += is_live
    rows.tally[LIVE_COUNT] += live_count
    rows.tally[ROW_COUNT] += len(ops)
    schedule_rows(rows, queue, first)
    return True


@inlined
def outcome_of(op: int, found: bool) -> int:
    """For a change that is not stale."""
    if op == Op.INSERT:
        return Outcome.REPLACED.value if found else Outcome.INSERTED.value
    if not found:
        return Outcome.UNMATCHED.value
    return Outcome.DELETED.value if op == Op.DELETE else Outcome.RENEWED.value


@inlined
def note_origin(index: IdIndex, batch: Appended, first: int, row: int, old: int) -> None:
    """A renewal's row stands for the same insert as the old one, which may be a renewal too."""
    batch.origins[row - first] = old if old < first else batch.origins[old - first]
    index.timestamps[row] = index.timestamps[old]


@inlined
def install(
    rows: Rows, index: IdIndex, queue: ExpiryQueue, bucket: int, row: int, now: float
) -> None:
    """Make a row the latest of its id, in place of the one in the bucket."""
    if index.table[bucket] != NO_ROW:
        retire(rows, index.table[bucket], GONE)
    index.table[bucket] = row
    rows.state[row] = LAPSED
    if rows.expires_at[row] > now:
        rows.state[row] = LIVE
        rows.tally[LIVE_COUNT] += 1
        schedule(queue, row, rows.expires_at[row])


@kernel
def apply_in_order(
    rows: Rows, index: IdIndex, queue: ExpiryQueue, batch: Appended, now: float
) -> int:
    """Apply changes that all happen now. Counts the renewals that found their point."""
    first = rows.tally[ROW_COUNT]
    renewed = 0
    for i, op in enumerate(batch.ops):
        row = first + i
        prefetch_bucket(index, row)
        bucket = find_bucket(index, index.ids, row)
        old = index.table[bucket]
        found = old != NO_ROW and rows.state[old] == LIVE
        batch.outcomes[i] = outcome_of(op, found)
        batch.origins[i] = row
        if op != Op.INSERT and not found:
            continue
        if op == Op.DELETE:
            retire(rows, old, GONE)
            continue
        if op == Op.RENEW:
            note_origin(index, batch, first, row, old)
            renewed += 1
        install(rows, index, queue, bucket, row, now)
    rows.tally[ROW_COUNT] += len(batch.ops)
    return renewed
