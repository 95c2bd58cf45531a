"""A file's events in the order of their times, and the answers along the way."""

import math
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from kcenter.arrays import Floats
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.schema import Fault, Faults
from kcenter_service.events.table import EventTable
from kcenter_service.events.times import EventClock
from kcenter_service.events.validate import is_none, validate
from kcenter_service.files import Batch, FileError
from kcenter_service.streams.answers import Answer
from kcenter_service.streams.cursor import source_of
from kcenter_service.streams.stream import Present, Stream

# To the rules for events, a file is one partition of a topic. No row has a record's time to fall
# back on, and none is in the future: it is a replay from before its first row, written at the end
# of time.
_SOURCE = source_of(0)
_REPLAYING = {_SOURCE: EventClock(latest_stamp=-sys.float_info.max)}
_RECORD_TIME = math.inf


class History:
    """All the rows of a file, held in memory because the last one may be the earliest."""

    def __init__(
        self, batches: Iterable[Batch], settings: StreamSettings, stream: str | None
    ) -> None:
        self.settings = settings
        tables = list(map(self._checked, _of_stream(batches, stream)))
        if self.settings.dimension is None:
            raise FileError("the file has no points" + f" for the stream {stream}" * bool(stream))
        events = EventTable.concat(tables)
        times = _filled_forward(events.times("timestamp", self.settings, Faults()))
        order = np.argsort(times, kind="stable")
        self._times = times[order]
        self._events = events.take(order)
        self.first, self.last = self._times[np.isfinite(self._times)][[0, -1]].tolist()

    def _checked(self, batch: Batch) -> EventTable:
        """In the file's order, so that an error names the first bad row."""
        events = batch.table()
        events["source"] = _SOURCE
        events["record_time"] = _RECORD_TIME
        events["written_at"] = 0.0
        faults = Faults()
        for valid in validate(events, self.settings, _REPLAYING, faults):
            self.settings = valid.settings
        batch.raise_first(faults)
        if events["id"].dtype == object:
            unnamed = is_none(events["id"])
            events.add("id")[unnamed] = [f"@{row}" for row in batch.rows[unnamed].tolist()]
        return events

    def answers(self, moments: Floats) -> Iterator[Answer]:
        """At each of the ascending moments, once the rows up to and at it have been applied."""
        stream = Stream("replay", self.settings)
        start = 0
        for now in moments.tolist():
            stop = int(self._times.searchsorted(now, side="right"))
            stream.apply(self._events.take(slice(start, stop)), wall=now)
            stream.move_event_clock(_SOURCE, now)
            stream.advance(Present(now, watermark=0.0, offsets={}))
            yield stream.answer()._replace(as_of=now)
            start = stop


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


def _filled_forward(timestamps: Floats) -> Floats:
    """A row without a time happens just after the row above it."""
    stamped = np.where(np.isnan(timestamps), 0, np.arange(len(timestamps)))
    return np.nan_to_num(timestamps[np.maximum.accumulate(stamped)], nan=-np.inf)
