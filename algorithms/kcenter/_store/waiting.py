"""Renewals that found no point, kept in case the change that they follow is yet to be read."""

import heapq
import math
from bisect import bisect_right, insort
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kcenter._core.changes import LAST_SOURCE
from kcenter._core.saved import Saved, check_within, checked_array
from kcenter.arrays import Id, Indices, Ints
from kcenter.inputs import checked_ids

_RENEWAL_BYTES = 480  # its Python objects and its entries in the containers, without its id's text
_record_time = attrgetter("record_time")


class Renewal(NamedTuple):
    """A renewal that waits for its point."""

    id: Id
    record_time: float
    written_at: float  # −∞ if it has counted once, and so is known to have come in time
    expires_at: float
    source: int


class WaitingRenewals:
    """Holds unmatched renewals by the key of their id, until the watermark passes them."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._by_key: dict[int, list[Renewal]] = {}  # each in record-time order
        self._deadlines: list[tuple[float, int, int]] = []  # a heap of (record time, key, bytes)
        self._sources: set[int] = set()  # has every source that a renewal here came from
        self.nbytes = 0

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def all(self) -> list[Renewal]:
        return [*renewals for renewals in self._by_key.values()]

    def add(self, keys: Ints, renewals: Iterable[Renewal]) -> None:
        for key, renewal in zip(keys.tolist(), renewals, strict=True):
            insort(self._by_key.setdefault(key, []), renewal, key=_record_time)
            size = _RENEWAL_BYTES + len(str(renewal.id))
            heapq.heappush(self._deadlines, (renewal.record_time, key, size))
            self._sources.add(renewal.source)
            self.nbytes += size

    def forget(self, watermark: float) -> None:
        while self._deadlines and self._deadlines[0][0] <= watermark:
            _, key, size = heapq.heappop(self._deadlines)
            self.nbytes -= size
            if (renewals := self._by_key.get(key)) is not None:
                del renewals[: bisect_right(renewals, watermark, key=_record_time)]
                if not renewals:
                    del self._by_key[key]
        if self._sources and not self._by_key:
            self._clear()  # an emptied dict would keep its table

    def touched_by(self, keys: Ints, sources: Indices) -> dict[int, Id]:
        """The ids of a batch, by key, that have a renewal waiting from another source."""
        if len(self._sources) == 1 and (sources == min(self._sources)).all():
            return {}
        listed = keys.tolist()
        if self._by_key.keys().isdisjoint(listed):
            return {}
        changes = zip(listed, sources.tolist(), strict=True)
        return {
            key: self._by_key[key][0].id
            for key, source in dict.fromkeys(pair for pair in changes if pair[0] in self._by_key)
            if any(renewal.source != source for renewal in self._by_key[key])
        }

    def retry(
        self, key: int, inserted_at: float, changed_at: float, expires_at: float
    ) -> Renewal | None:
        """Try an id's renewals in turn on a point with these times. Gives the last that counts.

        Those that count, and those that the point's own changes have overtaken, stop waiting.
        """
        last = None
        unmatched = []
        for renewal in self._by_key[key]:
            if renewal.record_time <= inserted_at or renewal.record_time < changed_at:
                continue
            if expires_at > renewal.written_at:
                last = renewal._replace(written_at=-math.inf)
                expires_at = renewal.expires_at
            else:
                unmatched.append(renewal)
        if unmatched:
            self._by_key[key] = unmatched
        else:
            del self._by_key[key]
        return last


def saved_renewals(renewals: list[Renewal]) -> Saved:
    if not renewals:
        return {}
    ids, record_times, written_at, expires_at, sources = zip(*renewals, strict=True)
    return {
        "waiting_ids": np.array(ids, object),
        "waiting_record_times": np.array(record_times, np.float64),
        "waiting_written_at": np.array(written_at, np.float64),
        "waiting_expires_at": np.array(expires_at, np.float64),
        "waiting_sources": np.array(sources, np.int32),
    }


def restored_renewals(saved: Saved) -> list[Renewal]:
    if not any(name.startswith("waiting_") for name in saved):
        return []
    ids = checked_ids(checked_array(saved, "waiting_ids", object, None))
    sources = checked_array(saved, "waiting_sources", np.int32, len(ids))
    check_within("waiting_sources", sources, LAST_SOURCE)
    times = [
        checked_array(saved, f"waiting_{name}", np.float64, len(ids)).tolist()
        for name in ("record_times", "written_at", "expires_at")
    ]
    listed = ids if isinstance(ids, list) else ids.tolist()
    return list(map(Renewal, listed, *times, sources.tolist(), strict=True))
