"""Reads what releases 0.1 and 0.2 stored: their logs and their checkpoints.

They read each partition of the events topic as a log of its own, with its own ids, and with
settings written into it as control records.
"""

import io
import itertools
import logging
import math
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from pydantic import ValidationError

from kcenter_service.config.limits import DEFAULT_STREAM, is_stream_name
from kcenter_service.config.stream import StreamSettings
from kcenter_service.errors import Conflict
from kcenter_service.events.records import InputSetup, Setup, StreamName
from kcenter_service.events.schema import BAD_STREAM_NAME, TOO_MANY_STREAMS, Faults
from kcenter_service.events.times import EventClock
from kcenter_service.formats.decoder import Decoder
from kcenter_service.formats.json import BAD_JSON
from kcenter_service.log.base import Batch, Digest, Readable, Record
from kcenter_service.packing import Arrays, decode_objects
from kcenter_service.router.inputs import PRODUCER_SKEW_S
from kcenter_service.streams.clock import Present
from kcenter_service.streams.cursor import source_of
from kcenter_service.streams.rejections import RejectedEvents, Rejection
from kcenter_service.streams.snapshot import StreamSnapshot
from kcenter_service.streams.stream import Stream

CONTROL_HEADER = "kcenter-control"

logger = logging.getLogger(__name__)


# Control records 1 and checkpoints 1.


class Control(msgspec.Struct):
    """A record that changed a stream, or the defaults, on one partition."""

    op: Literal["configure", "create", "delete", "defaults"]
    stream: StreamName = DEFAULT_STREAM
    settings: dict[str, Any] = {}
    revision: int = 0  # of two `configure` records, the higher one wins in any order
    fixed: bool = False  # some partition has had points, so none may change the shape
    max_streams: int | None = None


class _SavedPart(msgspec.Struct):
    """A stream's settings and clock on one partition."""

    settings: dict[str, Any]
    revision: int
    fixed: bool
    has_points: bool
    clock: tuple[float | None, float | None]


class _SavedSlots(msgspec.Struct):
    """The centres' ids by slot."""

    epoch: str
    centers: dict[int, int | str]


class _SavedStream(msgspec.Struct):
    """A stream on one partition. `arrays` gives the file's member for each."""

    part: _SavedPart
    arrays: dict[str, str] | None
    seats: _SavedSlots | None


class _SavedPartition(msgspec.Struct):
    """The state in a checkpoint's manifest."""

    next_offset: int
    last_record: Digest | None
    settled: float | None
    defaults: dict[str, Any] | None
    max_streams: int | None
    streams: dict[StreamName, _SavedStream]
    rejections: list[Rejection]


class _Manifest(msgspec.Struct):
    """The member `manifest` of a checkpoint."""

    format: Literal[1]
    state: _SavedPartition


def _arrays_now(old: Arrays, source: int, compact: bool) -> Arrays:
    """One partition's arrays, under the names that a whole model's have."""
    arrays = {}
    for name, array in old.items():
        own = compact or name.startswith("disorder_")
        objects = name in ("ids", "groups", "payloads")
        arrays[f"{source}/{name}" if own else name] = (
            decode_objects(name, array) if objects else array
        )
    if not compact:
        count = len(old["coords"])
        arrays["sources"] = np.full(count, source, np.int32)
        arrays["inserted_at"] = np.full(count, -np.inf)
        arrays["changed_at"] = np.full(count, -np.inf)
    return arrays


# Replaying one old partition.


class OldLog(NamedTuple):
    """The events topic, a bound topic or the embedded log, as an old release read it."""

    topic: str | None
    records: Readable
    folder: str  # of its checkpoints
    decoder: Decoder
    setup: InputSetup

    @property
    def is_bound(self) -> bool:
        return bool(self.setup.streams)


@dataclass
class Part:
    """A stream as one old partition knew it."""

    stream: Stream
    revision: int = 0
    fixed: bool = False
    slots: _SavedSlots | None = None


class OldPartition:
    """The streams of one old partition, under the rules that it was written for."""

    def __init__(self, number: int, setup: Setup) -> None:
        self.offset = 0
        self.last_record: Digest | None = None
        self.parts: dict[str, Part] = {}
        self.rejections: defaultdict[str, list[Rejection]] = defaultdict(list)
        self._source = source_of(number)
        unrounded = {"precision": "float64"}  # whatever today's defaults say
        self._defaults = StreamSettings.stored(setup.defaults).updated(unrounded)
        self._max_streams: int | None = None
        self._time = 0.0  # it has no more records to come from before this

    def restore(self, data: bytes) -> None:
        with np.load(io.BytesIO(data), allow_pickle=False) as members:
            # Before any array's header is believed, and only of a file that cannot grow on the way.
            stored = all(i.compress_type == zipfile.ZIP_STORED for i in members.zip.infolist())
            if not stored or members.zip.testzip() is not None:
                raise ValueError("a checksum does not match")
            saved = msgspec.json.decode(members["manifest"].data, type=_Manifest).state
            for name, old in saved.streams.items():
                clock = EventClock(
                    *(-math.inf if time is None else time for time in old.part.clock)
                )
                snapshot = StreamSnapshot(old.part.settings, has_had_points=old.part.has_points)
                snapshot.clocks = {self._source: clock} if clock.now > -math.inf else {}
                if old.arrays is not None:
                    arrays = {key: members[member] for key, member in old.arrays.items()}
                    compact = old.part.settings.get("mode") == "compact"
                    snapshot.arrays = _arrays_now(arrays, self._source, compact)
                stream = Stream.restored(name, snapshot)
                self.parts[name] = Part(stream, old.part.revision, old.part.fixed, old.seats)
        self.offset = saved.next_offset
        self.last_record = saved.last_record
        self._time = saved.settled or 0.0
        if saved.defaults is not None:
            self._defaults = StreamSettings.stored(saved.defaults)
            self._max_streams = saved.max_streams
        for rejection in saved.rejections:
            self.rejections[rejection.stream].append(rejection)

    def apply(self, batch: Batch, log: OldLog, wall: float) -> list[RejectedEvents]:
        rejected: list[RejectedEvents] = []
        for are_controls, run in itertools.groupby(
            batch.records,
            lambda record: not log.is_bound and CONTROL_HEADER in dict(record.headers),
        ):
            if are_controls:
                for record in run:
                    self._apply_control_record(record)
            else:
                rejected += self._apply_events(list(run), batch.producer_timed, log, wall)
        self.offset = batch.stop
        return rejected

    def _apply_control_record(self, record: Record) -> None:
        try:
            self.apply_control(msgspec.json.decode(record.value or b"", type=Control))
        except (*BAD_JSON, ValidationError, Conflict):
            logger.warning("passing over a bad control record", extra={"offset": record.offset})

    def apply_control(self, control: Control) -> None:
        name = control.stream
        if control.op == "defaults":
            self._defaults = StreamSettings.stored(control.settings)
            self._max_streams = control.max_streams
        elif control.op == "delete":
            self.parts.pop(name, None)
            self.rejections.pop(name, None)
        elif name not in self.parts or (
            control.op == "configure" and control.revision >= self.parts[name].revision
        ):
            part = self.parts.get(name) or Part(Stream(name, self._defaults))
            fixed = part.stream.settings.shape if part.fixed else None
            part.stream.configure(
                control.settings if fixed is None else fixed.kept_in(control.settings)
            )
            part.revision = control.revision
            part.fixed |= control.fixed
            self.parts[name] = part

    def _apply_events(
        self, records: Sequence[Record], producer_timed: bool, log: OldLog, wall: float
    ) -> Iterator[RejectedEvents]:
        table = log.decoder.decode(records)
        passed = np.maximum.accumulate(table["record_time"]) - PRODUCER_SKEW_S * producer_timed
        passed = passed.clip(self._time)
        table["source"] = self._source
        table["written_at"] = np.maximum(table["record_time"], np.minimum(passed, wall))
        table["producer_timed"] = True  # so an older timestamp always makes an insert stale
        table["log_offset"] = np.arange(len(table))  # so the first valid point decides the shape
        self._time = passed.max(initial=self._time)
        for name, events in table.by_stream():
            part = self.parts.get(name) or Part(Stream(name, self._defaults))
            if not is_stream_name(name):
                faults = Faults(dict.fromkeys(range(len(events)), BAD_STREAM_NAME))
                name = DEFAULT_STREAM
            elif name not in self.parts and len(self.parts) >= (self._max_streams or math.inf):
                faults = Faults(dict.fromkeys(range(len(events)), TOO_MANY_STREAMS))
            else:
                _, faults = part.stream.apply(events, wall)
            if len(faults) < len(events):
                self.parts[name] = part
                self.advance(part.stream, wall)
            if faults:
                events["log_offset"] = 0
                rejected = RejectedEvents.of(name, log.topic, events, faults)
                self.rejections[name] = [*self.rejections[name][-100:], *rejected.listed.values()]
                yield rejected

    def advance(self, stream: Stream, wall: float) -> None:
        """Keep only what a later renewal could find: no delete reached other partitions."""
        stream.advance(Present(min(wall, self._time), watermark=math.inf, offsets={}))
