"""An ordered batch of inserts, deletes and renewals, as read from one log."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from kcenter.arrays import Codes, Floats, Ids


class Op(IntEnum):
    INSERT = 0
    DELETE = 1
    RENEW = 2


class Outcome(IntEnum):
    INSERTED = 0
    REPLACED = 1
    DELETED = 2
    RENEWED = 3
    STALE = 4  # older than the point that it would replace
    UNMATCHED = 5  # a delete or renewal of an id that was not live


class Changes(NamedTuple):
    """Columns with one entry per change. They are trusted: the caller has checked them."""

    ops: Codes
    ids: Ids
    points: Floats  # read for inserts; the other rows hold any valid position
    expires_at: Floats
    timestamps: Floats
    # When each change was written. It finds only points that expire later, whatever the time
    # is when it is applied.
    written_at: Floats
    # Logs have no mutual order, so each has ids of its own.
    source: int = 0
    groups: Sequence[object] | None = None
    payloads: Sequence[object] | None = None
