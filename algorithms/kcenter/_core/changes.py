"""A batch of inserts, deletes and renewals, and what can become of each."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kcenter.arrays import Codes, Coords, Floats, Ids, Indices, Mask

DIRECT = 0  # the source of changes written straight to the log; input partitions are 1, 2, ...
LAST_SOURCE = 1 << 20


class Op(IntEnum):
    """What a change asks for."""

    INSERT = 0
    DELETE = 1
    RENEW = 2


class Outcome(IntEnum):
    """What a change did."""

    INSERTED = 0
    REPLACED = 1
    DELETED = 2
    RENEWED = 3
    STALE = 4  # nothing, because a later change of its id was applied first
    UNMATCHED = 5  # a delete or renewal of an id that was not live


class Changes(NamedTuple):
    """A batch of changes, as columns. A model trusts them, so the caller must have checked them.

    Attributes
    ----------
    ops
        An `Op` for each change, as uint8.
    ids
        The point that each change is about.
    points
        An insert's position. The row of a delete or renewal may hold any valid position.
    expires_at
        The expiry that an insert or renewal gives its point.
    timestamps
        When each position was observed. Of two inserts of one id, the newer gives the position.
    written_at
        When each change was written, on the model's clock. A change finds only a point that
        expires after this time, however late it is applied.
    record_times
        When each change's record was written. This orders the changes of different sources.
    sources
        Where each change came from, as int32: `DIRECT`, or a partition's number from 1 up.
    may_be_stale
        Where False, an insert that is the latest change of its id counts whatever its timestamp.
    groups, payloads
        Optional objects that are stored with each inserted point.
    """

    ops: Codes
    ids: Ids
    points: Coords
    expires_at: Floats
    timestamps: Floats
    written_at: Floats
    record_times: Floats
    sources: Indices
    may_be_stale: Mask
    groups: Sequence[object] | None = None
    payloads: Sequence[object] | None = None


def direct_changes(
    op: Op,
    ids: Ids,
    points: Coords,
    expires_at: Floats,
    payloads: Sequence[object] | None,
    now: float,
) -> Changes:
    """The changes that one call of `insert`, `remove` or `renew` stands for."""
    count = len(points)
    # For a few points, `np.full` would cost twice as much.
    times = np.empty(count)
    times.fill(now)
    ops = np.empty(count, np.uint8)
    ops.fill(op)
    sources = np.zeros(count, np.int32)
    may_be_stale = np.zeros(count, bool)
    return Changes(
        ops, ids, points, expires_at, times, times, times, sources, may_be_stale, None, payloads
    )
