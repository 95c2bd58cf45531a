"""The rows of the point store, as kernels see them, and the queue of their expiries.

Rows are appended in arrival order and never change, so the rows themselves are the log of
arrivals. `departures` is the log of rows that stopped being live.

The expiry queue is a tree of minima over blocks of rows. Unlike a heap it moves nothing, needs no
entry per row and has no stale entries after a removal, and an expiry still costs O(log n).
"""

from typing import NamedTuple

import numpy as np

from kcenter._core.prefetch import AHEAD, prefetch
from kcenter.arrays import Codes, Floats, Indices, Ints
from kcenter.compiled import inlined, kernel

# A row's state. GONE: replaced or removed. LAPSED: expired, or a tombstone, so that a change that
# is read late may still find it.
GONE, LIVE, LAPSED = range(3)
# Entries of `Rows.tally`, the array of counters that kernels update.
ROW_COUNT, LIVE_COUNT, DEPARTURE_COUNT, HIGHEST_KEY = range(4)
NO_ROW = -1
FAN_OUT = 16


class Rows(NamedTuple):
    """The arrays of the point store that kernels read, with an entry for each row."""

    vectors: Floats
    expires_at: Floats
    state: Codes
    departures: Indices
    scratch: Indices  # one entry per row, for any kernel's use during a call
    tally: Ints


class ExpiryQueue(NamedTuple):
    """Finds the rows that are due to expire, in a tree of their soonest expiries.

    Node i has the children 16i+1 … 16i+16, and each leaf stands for 16 rows.
    """

    soonest: Floats  # no live row below a node expires sooner
    first_leaf: int


def new_expiry_queue(capacity: int) -> ExpiryQueue:
    leaves = -(-capacity // FAN_OUT)
    first_leaf = -(-(leaves - 1) // (FAN_OUT - 1))
    return ExpiryQueue(np.full(FAN_OUT * first_leaf + 1, np.inf), first_leaf)


@inlined
def schedule(queue: ExpiryQueue, row: int, expires_at: float) -> None:
    node = queue.first_leaf + row // FAN_OUT
    while node >= 0 and expires_at < queue.soonest[node]:
        queue.soonest[node] = expires_at
        node = (node - 1) // FAN_OUT


@kernel
def schedule_rows(rows: Rows, queue: ExpiryQueue, first: int) -> None:
    """All live rows from `first` on, a leaf at a time."""
    row_count = rows.tally[ROW_COUNT]
    for start in range(first - first % FAN_OUT, row_count, FAN_OUT):
        soonest = np.inf
        for row in range(np.uint64(start), np.uint64(min(start + FAN_OUT, row_count))):
            expires_at = rows.expires_at[row]
            soonest = min(soonest, expires_at if rows.state[row] == LIVE else np.inf)
        schedule(queue, start, soonest)


@inlined
def retire(rows: Rows, row: int, state: int) -> None:
    if rows.state[row] == LIVE:
        rows.departures[rows.tally[DEPARTURE_COUNT]] = row
        rows.tally[DEPARTURE_COUNT] += 1
        rows.tally[LIVE_COUNT] -= 1
    rows.state[row] = state


@inlined
def _expire_leaf(rows: Rows, first_row: int, now: float) -> float:
    soonest = np.inf
    for row in range(np.uint64(first_row), np.uint64(min(first_row + FAN_OUT, len(rows.state)))):
        expires_at = rows.expires_at[row]
        due = expires_at if rows.state[row] == LIVE else np.inf
        if due <= now:
            retire(rows, int(np.int64(row)), LAPSED)
        else:
            soonest = min(soonest, due)
    return soonest


@inlined
def _prefetch_leaf(rows: Rows, first_row: int) -> None:
    prefetch(rows.state, first_row)
    for offset in (0, FAN_OUT // 2, FAN_OUT - 1):
        prefetch(rows.expires_at, first_row + offset)


@inlined
def _children(node: int) -> range:
    return range(np.uint64(FAN_OUT * node + 1), np.uint64(FAN_OUT * node + 1 + FAN_OUT))


@kernel
def expire(rows: Rows, queue: ExpiryQueue, now: float) -> None:
    """Visit the nodes that are due from the root down, then mend their minima from below."""
    due = rows.scratch
    soonest = queue.soonest
    due[0] = 0
    count = 1
    visited = 0
    while visited < count and due[visited] < queue.first_leaf:
        for child in _children(due[visited]):
            due[np.uint64(count)] = child
            count += soonest[child] <= now
        visited += 1
    for i in range(count - 1, -1, -1):
        node = due[i]
        if node >= queue.first_leaf:
            _prefetch_leaf(rows, FAN_OUT * (due[max(0, i - AHEAD)] - queue.first_leaf))
            soonest[node] = _expire_leaf(rows, FAN_OUT * (node - queue.first_leaf), now)
        else:
            least = np.inf
            for child in _children(node):
                least = min(least, soonest[child])
            soonest[node] = least
