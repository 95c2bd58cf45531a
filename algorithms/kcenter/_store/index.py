"""Finds a point by its id, and applies a batch of changes in order.

Every change is first appended as a row. A replacement or a renewal retires the id's old row, so
that levels see only arrivals and departures. Rows are not reused, so the hash table never
deletes: it is rebuilt when the store is compacted.
"""

from typing import NamedTuple

import numpy as np

from kcenter._core.changes import Op, Outcome
from kcenter._store.ids import PackedIds, same_id
from kcenter._store.rows import (
    GONE,
    LAPSED,
    LIVE,
    LIVE_COUNT,
    NO_ROW,
    ROW_COUNT,
    ExpiryQueue,
    Rows,
    retire,
    schedule,
)
from kcenter.arrays import Codes, Floats, Indices
from kcenter.compiled import inlined, kernel


class IdIndex(NamedTuple):
    ids: PackedIds
    sources: Indices
    timestamps: Floats
    table: Indices  # open addressing; the latest row of each (id, source)
    seed: int  # random, so that no choice of ids can crowd the table


class Appended(NamedTuple):
    """The changes whose rows follow the last counted one, and the kernel's results for them."""

    ops: Codes
    written_at: Floats
    outcomes: Codes
    origins: Indices  # for a renewal, the row that holds the point's position and payload


@inlined
def _first_bucket(index: IdIndex, key: int, source: int) -> int:
    mixed = np.uint64(key ^ index.seed ^ (source << 40)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return int(np.int64(mixed >> np.uint64(32))) & (len(index.table) - 1)


@inlined
def _bucket(index: IdIndex, ids: PackedIds, i: int, source: int) -> int:
    bucket, mask = _first_bucket(index, ids.keys[i], source), len(index.table) - 1
    while True:
        row = index.table[bucket]
        if row == NO_ROW or (same_id(index.ids, row, ids, i) and index.sources[row] == source):
            return bucket
        bucket = (bucket + 1) & mask


@kernel
def find_live_rows(rows: Rows, index: IdIndex, ids: PackedIds, source: int, found: Indices) -> None:
    for i in range(len(found)):
        row = index.table[_bucket(index, ids, i, source)]
        found[i] = row if row != NO_ROW and rows.state[row] == LIVE else NO_ROW


@kernel
def index_all_rows(rows: Rows, index: IdIndex, queue: ExpiryQueue) -> None:
    """A compaction keeps one row of each id, so none need be compared."""
    for row in range(rows.tally[ROW_COUNT]):
        bucket = _first_bucket(index, index.ids.keys[row], index.sources[row])
        while index.table[bucket] != NO_ROW:
            bucket = (bucket + 1) & (len(index.table) - 1)
        index.table[bucket] = row
        if rows.state[row] == LIVE:
            schedule(queue, row, rows.expires_at[row])


@inlined
def _outcome(op: int, found: bool, older: bool) -> int:
    if op == Op.INSERT:
        if not found:
            return Outcome.INSERTED.value
        return Outcome.STALE.value if older else Outcome.REPLACED.value
    if not found:
        return Outcome.UNMATCHED.value
    return Outcome.DELETED.value if op == Op.DELETE else Outcome.RENEWED.value


@kernel
def apply_appended(
    rows: Rows, index: IdIndex, queue: ExpiryQueue, batch: Appended, now: float
) -> None:
    first = rows.tally[ROW_COUNT]
    for i in range(len(batch.ops)):
        row, op = first + i, batch.ops[i]
        bucket = _bucket(index, index.ids, row, index.sources[row])
        old = index.table[bucket]
        held = old != NO_ROW and rows.state[old] != GONE
        found = held and rows.expires_at[old] > batch.written_at[i]
        older = found and index.timestamps[row] < index.timestamps[old]
        outcome = batch.outcomes[i] = _outcome(op, found, older)
        batch.origins[i] = row
        if outcome == Outcome.STALE or (op == Op.RENEW and not found):
            continue
        if held:
            retire(rows, old, GONE)
        if op == Op.DELETE:
            continue
        if op == Op.RENEW:
            batch.origins[i] = old if old < first else batch.origins[old - first]
            index.timestamps[row] = index.timestamps[old]
        index.table[bucket] = row
        rows.state[row] = LAPSED
        if rows.expires_at[row] > now:
            rows.state[row] = LIVE
            rows.tally[LIVE_COUNT] += 1
            schedule(queue, row, rows.expires_at[row])
    rows.tally[ROW_COUNT] += len(batch.ops)
