"""A file's events in the order of their times, and the answers along the way."""

import math
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kcenter import Solution
from kcenter.arrays import AnyArray, Floats
from kcenter.changes import Changes
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.columns import EventList
from kcenter_service.events.event_clock import EventClock
from kcenter_service.events.faults import Fault, Faults
from kcenter_service.events.validate import Valid, validate_in_slices
from kcenter_service.files import Batch, FileError
from kcenter_service.streams.part import Part
from kcenter_service.streams.stream import Stream

# No row has a record's time to fall back on, and none is in the future. To the rules for events,
# this is a replay from before the first row, written at the end of time.
_REPLAYING = EventClock(latest_stamp=-sys.float_info.max)
_RECORD_TIME = math.inf


class Answer(NamedTuple):
    as_of: float
    live_points: int | None
    solution: Solution


class _Columns(NamedTuple):
    ops: AnyArray
    ids: AnyArray
    points: AnyArray
    timestamps: AnyArray  # -inf for a delete or renewal that has none
    expires_at: AnyArray
    payloads: AnyArray


class History:
    """Holds all the rows in memory, since the last one may be the earliest."""

    def __init__(
        self, batches: Iterable[Batch], settings: StreamSettings, stream: str | None
    ) -> None:
        self.settings = settings
        pieces = [piece for batch in _of_stream(batches, stream) for piece in self._checked(batch)]
        if (dimension := self.settings.dimension) is None:
            raise FileError("the file has no points" + f" for the stream {stream}" * bool(stream))
        # The deletes and renewals before the first point were laid out with no coordinates.
        pieces = [
            p if p.points.size else p._replace(points=np.ones((len(p.ops), dimension)))
            for p in pieces
        ]
        columns = _Columns(*map(np.concatenate, zip(*pieces, strict=True)))
        times = _filled_forward(columns.timestamps)
        order = np.argsort(times, kind="stable")
        self._times, self._columns = times[order], _Columns(*(each[order] for each in columns))
        self.first, self.last = self._times[np.isfinite(self._times)][[0, -1]].tolist()

    def _checked(self, batch: Batch) -> list[_Columns]:
        faults, record_times = Faults(), np.full(len(batch.events), _RECORD_TIME)
        pieces = list(
            validate_in_slices(
                EventList(batch.events), record_times, self.settings, _REPLAYING, faults
            )
        )
        batch.raise_first(faults)
        self.settings = pieces[-1].settings
        return [_columns_of(valid, batch) for valid in pieces]

    def answers(self, moments: Floats) -> Iterator[Answer]:
        """At each of the ascending moments, once the rows up to and at it have been applied."""
        stream, start = Stream("replay"), 0
        stream.configure(0, Part(self.settings, fixed=True, has_points=True))
        for now in moments.tolist():
            stop = int(self._times.searchsorted(now, side="right"))
            stream.apply(self._changes(slice(start, stop)))
            start, model = stop, stream.model()
            assert model is not None
            model.advance(now)
            yield Answer(now, stream.live_points, model.solution())

    def _changes(self, rows: slice) -> Changes:
        ops, ids, points, timestamps, expires_at, payloads = (each[rows] for each in self._columns)
        written_at = self._times[rows]
        return Changes(
            ops, ids, points, expires_at, timestamps, written_at, payloads=payloads.tolist()
        )


def _of_stream(batches: Iterable[Batch], wanted: str | None) -> Iterator[Batch]:
    """Rows that name no stream belong to any."""
    only = wanted
    for batch in batches:
        only = only or next((event.stream for event in batch.events if event.stream), None)
        mine = np.array([event.stream in (None, only) for event in batch.events])
        if wanted is None and not mine.all():
            reason = f"is not {only!r}, as above; choose one stream with --stream"
            raise batch.error(int(mine.argmin()), Fault("stream", reason))
        if mine.any():
            yield Batch([batch.events[index] for index in np.flatnonzero(mine)], batch.rows[mine])


def _columns_of(valid: Valid, batch: Batch) -> _Columns:
    rows = batch.rows[valid.indices].tolist()
    ids = [f"@{row}" if id is None else id for id, row in zip(valid.ids, rows, strict=True)]
    return _Columns(
        valid.ops,
        np.array(ids, object),
        valid.points,
        valid.timestamps,
        valid.expires_at,
        np.array(valid.payloads or [None] * len(ids), object),
    )


def _filled_forward(timestamps: Floats) -> Floats:
    """A row without a time happens just after the row above it."""
    stamped = np.where(np.isfinite(timestamps), np.arange(len(timestamps)), 0)
    return timestamps[np.maximum.accumulate(stamped)]
