"""A file's events in the order of their times, and the answers along the way."""

import math
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from kcenter.arrays import Floats, Mask
from kcenter.metrics import Metric
from kcenter.partitioned import Op
from kcenter_service.cli.area import Area
from kcenter_service.cli.tables import length_of_time, moment
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.places import StreamPlaces
from kcenter_service.events.positions import read_positions
from kcenter_service.events.schema import Fault, Faults
from kcenter_service.events.table import EventTable
from kcenter_service.events.times import EventClock
from kcenter_service.events.validate import TTL_IS_A_TIME, announced_expiries, is_none, validate
from kcenter_service.files import BadRows, Batch, EventFile, FileError
from kcenter_service.streams.answers import Answer
from kcenter_service.streams.clock import Present
from kcenter_service.streams.cursor import source_of
from kcenter_service.streams.stream import Stream

# To the rules for events, a file is one partition of a topic. No row has a record's time to fall
# back on, and none is in the future: it is a replay from before its first row, written at the end
# of time.
_SOURCE = source_of(0)
_REPLAYING = {_SOURCE: EventClock(latest_stamp=-sys.float_info.max)}
_RECORD_TIME = math.inf
# Times are strays if a gap of over a year, and of so many times the span of the others, parts them.
_STRAY_GAP_S = 366 * 86400
_STRAY_GAP_SPANS = 10


class History:
    """All the rows of a file, held in memory because the last one may be the earliest."""

    def __init__(
        self, file: EventFile, settings: StreamSettings, stream: str | None, keep_strays: bool
    ) -> None:
        self.settings = settings
        self.skipped = skipped = file.skipped
        self._file = file
        area = Area(settings)
        tables = list(map(self._checked, area.within(_of_stream(file.batches(), stream))))
        self.outside = area.outside
        if not any((table["op"] == Op.INSERT.value).any() for table in tables):
            bad = f"; it has bad rows, such as {skipped.example}" * bool(skipped.count)
            which = f" for the stream {stream}" * bool(stream)
            where = " within --bounds" * bool(self.outside)
            raise FileError(f"the file has no points{which}{where}{bad}")
        events = EventTable.concat(tables)
        if skipped.allowed or not keep_strays:
            events = self._without_strays(events)
        stamps = events.times("timestamp", self.settings, Faults())
        times = _filled_forward(stamps)
        order = np.argsort(times, kind="stable")
        self._times = times[order]
        self._events = events.take(order)
        self.first, self.last = self._times[np.isfinite(self._times)][[0, -1]].tolist()
        self.rows = len(events) + skipped.count + self.outside
        inserts = events["op"] == Op.INSERT.value
        self.lifetimes = announced_expiries(events, self.settings)[inserts] - stamps[inserts]
        self.at_origin = int(np.count_nonzero((events["lon"] == 0) & (events["lat"] == 0)))

    def _without_strays(self, events: EventTable) -> EventTable:
        times = events.times("timestamp", self.settings, Faults())
        strays = _strays(times)
        if strays.any():
            rows = events["offset"][strays]
            stray = times[strays][0]
            gap = length_of_time(np.nanmin(np.abs(times[~strays] - stray)))
            problem = f"row {rows[0]}: timestamp: {moment(stray)} is {gap} from the rest"
            self.skipped.add(BadRows(rows, problem, "mend it, or keep it by giving {every}"))
        return events.take(~strays)

    def _checked(self, batch: Batch) -> EventTable:
        """The good rows. They are checked in the file's order, so an error names the first."""
        events = batch.table()
        events["source"] = _SOURCE
        events["record_time"] = _RECORD_TIME
        events["written_at"] = 0.0
        events["offset"] = batch.rows
        faults = Faults()
        for valid in validate(events, self.settings, _REPLAYING, faults):
            self.settings = valid.settings
        if faults:
            self._skip(batch, faults)
        if events["id"].dtype == object:
            unnamed = is_none(events["id"])
            events.add("id")[unnamed] = [f"@{row}" for row in batch.rows[unnamed].tolist()]
        return events.take(np.delete(np.arange(len(events)), list(faults)))

    def _skip(self, batch: Batch, faults: Faults) -> None:
        index, fault = min(faults.items())
        problem = batch.error(index, fault).problem
        no_lifetimes = all(e.ttl is None and e.expires_at is None for e in batch.bare_events)
        if fault.field == "expires_at" and no_lifetimes:
            raise FileError(
                f"row {batch.rows[index]}: expires_at: is missing",
                "name a column with {expires_at} or {ttl_column}, or give all rows one {ttl}",
                {"ttl": "3600"},
            )
        if fault.reason == TTL_IS_A_TIME and len(faults) > len(batch.rows) / 2:
            raise FileError(problem, guess={"expires_at": self._file.columns["ttl"][0]})
        self.skipped.add(BadRows(batch.rows[list(faults)], problem))

    def answers(
        self, moments: Floats, settings: StreamSettings, places: StreamPlaces
    ) -> Iterator[Answer]:
        """At each of the ascending moments, once the rows up to and at it have been applied."""
        stream = Stream("replay", self.settings)
        stream.configure(settings.model_dump(), places)
        start = 0
        for now in moments.tolist():
            stop = int(self._times.searchsorted(now, side="right"))
            stream.apply(self._events.take(slice(start, stop)), wall=now)
            stream.move_event_clock(_SOURCE, now)
            stream.advance(Present(now, watermark=0.0, offsets={}))
            yield stream.answer()._replace(as_of=now)
            start = stop

    def arrival_distances(self, answers: list[Answer]) -> Floats:
        """From each new point to the nearest centre of the answer before it, if there is one."""
        shape = self.settings.shape
        assert shape is not None
        stops = self._times.searchsorted([answer.as_of or 0 for answer in answers], side="right")
        distances = [np.empty(0)]
        for answer, start, stop in zip(answers, stops, stops[1:], strict=False):
            _, centers = answer.solution.with_fixed()
            events = self._events.take(slice(start, stop))
            inserts = events["op"] == Op.INSERT.value
            if len(centers) and inserts.any():
                points = read_positions(events, inserts, shape.metric, shape.dimension, Faults())
                distances.append(Metric(shape.metric).assign(centers, points[inserts])[1])
        return np.concatenate(distances)


def _of_stream(batches: Iterable[Batch], wanted: str | None) -> Iterator[Batch]:
    """Rows that name no stream belong to any."""
    only = wanted
    for batch in batches:
        only = only or next((event.stream for event in batch.bare_events if event.stream), None)
        mine = np.array([event.stream in (None, only) for event in batch.bare_events])
        if wanted is None and not mine.all():
            reason = f"is not {only!r}, as above; choose one stream with --stream"
            raise batch.error(int(mine.argmin()), Fault("stream", reason))
        if mine.all():
            yield batch
        elif mine.any():
            yield Batch([batch.events[index] for index in np.flatnonzero(mine)], batch.rows[mine])


def _strays(times: Floats) -> Mask:
    """The few times that lie far from the others, such as the 0 that stands for none."""
    ordered = np.sort(times[~np.isnan(times)])
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > _STRAY_GAP_S) + 1)
    main = max(runs, key=len)
    if len(runs) == 1 or 3 * len(main) < 2 * len(ordered):
        return np.zeros(len(times), bool)
    reach = max(_STRAY_GAP_S, _STRAY_GAP_SPANS * (main[-1] - main[0]))
    lone_zero = (times == 0) & any(not run.any() for run in runs if run is not main)
    strays: Mask = (times < main[0] - reach) | (times > main[-1] + reach) | lone_zero
    return strays


def _filled_forward(timestamps: Floats) -> Floats:
    """A row without a time happens just after the row above it."""
    stamped = np.where(np.isnan(timestamps), 0, np.arange(len(timestamps)))
    return np.nan_to_num(timestamps[np.maximum.accumulate(stamped)], nan=-np.inf)
