"""Applies changes from several sources, which may be read in any order, to one point per id.

Each source is in order by itself, and record times order changes of different sources. A change
is applied at once, so it may meet the work of a later one. Every row therefore remembers when its
point was inserted and last changed, and a delete leaves a *tombstone*: a lapsed row that expired
at −∞. Rows that are not live are held until no unread change can need them.
"""

from typing import NamedTuple

import numpy as np

from kcenter._core.changes import DIRECT, Op, Outcome
from kcenter._store.index import (
    Appended,
    IdIndex,
    find_bucket,
    install,
    note_origin,
    outcome_of,
    prefetch_bucket,
)
from kcenter._store.rows import LAPSED, LIVE, NO_ROW, ROW_COUNT, ExpiryQueue, Rows
from kcenter.arrays import Codes, Floats, Indices, Ints, Mask
from kcenter.compiled import inlined, kernel


class History(NamedTuple):
    """The columns that tell whether a change comes before or after those a row has had.

    A row that is appended but not yet applied has its change's source, and its record time in
    `inserted_at`.
    """

    sources: Indices  # of the last change
    inserted_at: Floats  # the record time of the insert, or −∞
    changed_at: Floats  # that of the last renewal or delete that counted, or −∞


class Retention(NamedTuple):
    """Says which rows that are not live may be cleared away. A limit of NaN keeps them all."""

    watermark: float
    sources: Indices  # ascending: those with an expiry limit of their own
    expired_by: Floats  # for each of those, and then for all the others
    keep_departed: bool


KEEP_EVERYTHING = Retention(-np.inf, np.empty(0, np.int32), np.full(1, np.nan), True)


@inlined
def _is_tombstone(expires_at: Floats, row: int) -> bool:
    return bool(expires_at[row] == -np.inf)


@inlined
def _last_record_time(history: History, row: int) -> float:
    time: float = max(history.inserted_at[row], history.changed_at[row])
    return time


@inlined
def _is_latest(history: History, row: int, old: int) -> bool:
    """Whether an appended change comes after all that the id's old row has had."""
    source = history.sources[row]
    in_order = source == DIRECT or source == history.sources[old]
    return bool(in_order or history.inserted_at[row] >= _last_record_time(history, old))


@inlined
def _is_stale(rows: Rows, index: IdIndex, history: History, op: int, row: int, old: int) -> bool:
    """For a change that is not the latest of its id."""
    after_insert = history.inserted_at[row] >= history.inserted_at[old]
    if op == Op.DELETE:
        return not after_insert
    if op == Op.RENEW or _is_tombstone(rows.expires_at, old):
        return True
    if index.timestamps[row] == index.timestamps[old]:
        return not after_insert
    return bool(index.timestamps[row] < index.timestamps[old])


@inlined
def _keep_last_change(rows: Rows, history: History, row: int, old: int) -> None:
    """The old row's renewal or delete is later than the new row's change, and so still holds."""
    rows.expires_at[row] = rows.expires_at[old]
    history.changed_at[row] = history.changed_at[old]
    history.sources[row] = history.sources[old]


@kernel
def apply_by_record_time(
    rows: Rows,
    index: IdIndex,
    queue: ExpiryQueue,
    history: History,
    batch: Appended,
    written_at: Floats,
    may_be_stale: Mask,
    now: float,
) -> tuple[int, int]:
    """Counts the renewals that found their point, and those that have to wait.

    The rows of the second kind are listed in the scratch space: an unmatched renewal's own, or
    the row of a renewed point that a late delete has removed.
    """
    first = rows.tally[ROW_COUNT]
    renewed = 0
    waiting = 0
    for i, op in enumerate(batch.ops):
        row = first + i
        record_time = history.inserted_at[row]
        prefetch_bucket(index, row)
        bucket = find_bucket(index, index.ids, row)
        old = index.table[bucket]
        held = old != NO_ROW
        found = held and rows.expires_at[old] > written_at[i]
        latest = not held or _is_latest(history, row, old)
        if latest:
            stale = op == Op.INSERT and found and may_be_stale[i]
            stale = stale and index.timestamps[row] < index.timestamps[old]
        else:
            stale = _is_stale(rows, index, history, op, row, old)
        if stale:
            batch.outcomes[i] = Outcome.STALE.value
            continue
        batch.outcomes[i] = outcome_of(op, found)
        batch.origins[i] = row
        history.changed_at[row] = -np.inf if op == Op.INSERT else record_time
        overtaken = held and history.changed_at[old] > record_time
        if op == Op.INSERT:
            if overtaken and not latest:
                _keep_last_change(rows, history, row, old)
        elif op == Op.DELETE:
            rows.expires_at[row] = -np.inf
            index.timestamps[row] = index.timestamps[old] if held else -np.inf
            history.inserted_at[row] = history.inserted_at[old] if held else -np.inf
            if overtaken and _is_tombstone(rows.expires_at, old):
                _keep_last_change(rows, history, row, old)
            elif not latest:
                rows.scratch[waiting] = old
                waiting += 1
        elif found:
            history.inserted_at[row] = history.inserted_at[old]
            note_origin(index, batch, first, row, old)
            renewed += 1
        else:
            rows.scratch[waiting] = row
            waiting += 1
            continue
        install(rows, index, queue, bucket, row, now)
    rows.tally[ROW_COUNT] += len(batch.ops)
    return renewed, waiting


@kernel
def restore_appended(
    rows: Rows, index: IdIndex, queue: ExpiryQueue, count: int, now: float
) -> None:
    """Take in rows that come with their history. The later timestamp wins an id."""
    first = rows.tally[ROW_COUNT]
    for row in range(first, first + count):
        prefetch_bucket(index, row)
        bucket = find_bucket(index, index.ids, row)
        old = index.table[bucket]
        if old == NO_ROW or index.timestamps[row] >= index.timestamps[old]:
            install(rows, index, queue, bucket, row, now)
    rows.tally[ROW_COUNT] += count


@inlined
def _expiry_limit(retention: Retention, source: int) -> float:
    count = len(retention.sources)
    low = 0
    high = count
    while low < high:
        middle = (low + high) // 2
        if retention.sources[middle] < source:
            low = middle + 1
        else:
            high = middle
    listed = low < count and retention.sources[low] == source
    limit: float = retention.expired_by[low if listed else count]
    return limit


@inlined
def _may_forget(expires_at: Floats, history: History, retention: Retention, row: int) -> bool:
    expired = expires_at[row] <= _expiry_limit(retention, history.sources[row])
    if retention.keep_departed or _is_tombstone(expires_at, row):
        return bool(expired and _last_record_time(history, row) <= retention.watermark)
    return bool(expired)


@kernel
def select_needed(
    state: Codes, expires_at: Floats, history: History, retention: Retention, rows: Ints
) -> int:
    """Move to the front those of the rows that are live or must be held, and count them."""
    count = 0
    for row in rows:
        rows[count] = row
        count += state[row] == LIVE or (
            state[row] == LAPSED and not _may_forget(expires_at, history, retention, row)
        )
    return count
