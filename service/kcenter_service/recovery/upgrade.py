"""Opens what releases 0.1 and 0.2 stored. All that knows their formats is here.

They read each partition of the events topic as a log of its own, with its own ids, and with
settings written into it as control records. The first setup fixes a *cut*, the offsets at which
those logs end. An owner that finds no checkpoint replays each old partition up to the cut, from its
old checkpoint if it has one, and merges the results. Routers start at the cut. Nothing old is
changed, so this can be killed and repeated.
"""

import asyncio
import io
import itertools
import logging
import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from pydantic import ValidationError

from kcenter_service.config.limits import DEFAULT_STREAM, is_stream_name
from kcenter_service.config.server import Settings
from kcenter_service.config.stream import Shape, StreamSettings
from kcenter_service.errors import Conflict, NotReady
from kcenter_service.events.records import InputSetup, Setup, StreamName, partition_of
from kcenter_service.events.schema import BAD_STREAM_NAME, TOO_MANY_STREAMS, Faults
from kcenter_service.events.times import EventClock
from kcenter_service.formats.decoder import Decoder
from kcenter_service.formats.json import BAD_JSON
from kcenter_service.log.base import (
    Batch,
    Digest,
    LogBroken,
    Readable,
    Record,
    StreamLog,
    is_same_log,
)
from kcenter_service.log.cluster import Cluster
from kcenter_service.packing import Arrays, decode_objects
from kcenter_service.recovery.checkpoint import Checkpoint
from kcenter_service.router.inputs import PRODUCER_SKEW_S, Input
from kcenter_service.router.router import GROUP_PROTOCOL, read_note
from kcenter_service.storage import Storage
from kcenter_service.streams.cursor import Cursor, source_of
from kcenter_service.streams.feed import SlotCenters
from kcenter_service.streams.rejections import RejectedEvents, Rejection
from kcenter_service.streams.stream import Present, Stream, StreamSnapshot

_CONTROL_HEADER = "kcenter-control"
_CHECKPOINT_NAME = re.compile(r".*/[0-9]{20}\.npz")

logger = logging.getLogger(__name__)


# The old formats: control records 1 and checkpoints 1.


class _Control(msgspec.Struct):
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


@dataclass
class _Part:
    """A stream as one old partition knew it."""

    stream: Stream
    revision: int = 0
    fixed: bool = False
    slots: _SavedSlots | None = None


class _OldPartition:
    """The streams of one old partition, under the rules that it was written for."""

    def __init__(self, number: int, setup: Setup) -> None:
        self.offset = 0
        self.last_record: Digest | None = None
        self.parts: dict[str, _Part] = {}
        self.rejections: defaultdict[str, list[Rejection]] = defaultdict(list)
        self._source = source_of(number)
        self._defaults = StreamSettings.model_validate(setup.defaults)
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
                self.parts[name] = _Part(stream, old.part.revision, old.part.fixed, old.seats)
        self.offset = saved.next_offset
        self.last_record = saved.last_record
        self._time = saved.settled or 0.0
        if saved.defaults is not None:
            self._defaults = StreamSettings.model_validate(saved.defaults)
            self._max_streams = saved.max_streams
        for rejection in saved.rejections:
            self.rejections[rejection.stream].append(rejection)

    def apply(self, batch: Batch, log: "_OldLog", wall: float) -> list[RejectedEvents]:
        rejected: list[RejectedEvents] = []
        for are_controls, run in itertools.groupby(
            batch.records,
            lambda record: not log.is_bound and _CONTROL_HEADER in dict(record.headers),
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
            self.apply_control(msgspec.json.decode(record.value or b"", type=_Control))
        except (*BAD_JSON, ValidationError, Conflict):
            logger.warning("passing over a bad control record", extra={"offset": record.offset})

    def apply_control(self, control: _Control) -> None:
        name = control.stream
        if control.op == "defaults":
            self._defaults = StreamSettings.model_validate(control.settings)
            self._max_streams = control.max_streams
        elif control.op == "delete":
            self.parts.pop(name, None)
            self.rejections.pop(name, None)
        elif name not in self.parts or (
            control.op == "configure" and control.revision >= self.parts[name].revision
        ):
            part = self.parts.get(name) or _Part(Stream(name, self._defaults))
            fixed = part.stream.settings.shape if part.fixed else None
            part.stream.configure(
                control.settings if fixed is None else fixed.kept_in(control.settings)
            )
            part.revision = control.revision
            part.fixed |= control.fixed
            self.parts[name] = part

    def _apply_events(
        self, records: Sequence[Record], producer_timed: bool, log: "_OldLog", wall: float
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
            part = self.parts.get(name) or _Part(Stream(name, self._defaults))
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


class _OldLog(NamedTuple):
    """The events topic, a bound topic or the embedded log, as an old release read it."""

    topic: str | None
    records: Readable
    folder: str  # of its checkpoints
    decoder: Decoder
    setup: InputSetup

    @property
    def is_bound(self) -> bool:
        return bool(self.setup.streams)


class Upgraded(NamedTuple):
    """A partition's first checkpoint, and the rejected events that the old release never copied."""

    checkpoint: Checkpoint
    uncopied: list[RejectedEvents]


class Upgrade:
    """Finds what an earlier release has left, and makes first checkpoints of it."""

    def __init__(
        self,
        storage: Storage,
        log: StreamLog,
        cluster: Cluster | None,
        inputs: Sequence[Input],
        settings: Settings,
        wall: Callable[[], float],
    ) -> None:
        self._storage = storage
        self._log = log
        self._cluster = cluster
        self._inputs = inputs
        self._skip_lost = settings.skip_lost_records
        self._wall = wall

    def _folder(self, input: Input, setup: Setup) -> str:
        fingerprint = setup.inputs[input.name].fingerprint
        return f"checkpoints/{input.group}/{fingerprint}".removesuffix("/")

    async def add_cut(self, setup: Setup) -> Setup:
        """To the first setup, for each input that an earlier release has read."""
        inputs = dict(setup.inputs)
        for input in self._inputs:
            assert self._cluster is not None
            if await self._cluster.group_protocol(input.group) not in (None, GROUP_PROTOCOL):
                raise NotReady(
                    f"the group {input.group} has members from before release 0.3; stop those first"
                )
            commits = await self._cluster.committed(input.group, input.name)
            copied = {p: commit.offset for p, commit in commits.items() if not read_note(commit)}
            has_checkpoints = bool(await self._checkpoint_keys(self._folder(input, setup)))
            # Without its checkpoints, a bound topic is simply read again.
            if has_checkpoints or (not input.bindings and (copied or await _has_controls(input))):
                partitions = range(await input.topic.partition_count())
                cut = {p: (await input.topic.extent(p)).stop for p in partitions}
                inputs[input.name] = replace(inputs[input.name], cut=cut, copied=copied)
        return replace(setup, inputs=inputs)

    async def _checkpoint_keys(self, folder: str) -> list[str]:
        return list(filter(_CHECKPOINT_NAME.fullmatch, await self._storage.keys(folder)))

    def _old_logs(self, setup: Setup) -> Iterator[_OldLog]:
        if self._log.first_offset:
            decoder = Decoder()
            decoder.has_limits = False  # its records spell a request out, so may be longer than it
            cut = InputSetup(
                "", cut={0: self._log.first_offset}, copied={0: self._log.first_offset}
            )
            yield _OldLog(None, self._log, "checkpoints/embedded", decoder, cut)
        for input in self._inputs:
            if input.name in setup.inputs and setup.inputs[input.name].cut:
                folder = self._folder(input, setup)
                yield _OldLog(
                    input.name, input.topic, folder, input.decoder, setup.inputs[input.name]
                )

    def is_needed(self, setup: Setup) -> bool:
        return any(self._old_logs(setup))

    async def first_checkpoints(
        self, setup: Setup, numbers: Collection[int]
    ) -> dict[int, Upgraded]:
        """For these partitions of the stream log."""
        logger.info(
            "upgrading the data of an earlier release", extra={"partitions": sorted(numbers)}
        )
        first_offset = self._log.first_offset
        upgraded = {
            n: Upgraded(Checkpoint(Cursor.first(n, first_offset, setup)), []) for n in numbers
        }

        def own(name: str) -> Upgraded | None:
            return upgraded.get(partition_of(name, setup.partitions))

        for log in self._old_logs(setup):
            parts: defaultdict[str, list[_Part]] = defaultdict(list)
            for number in log.setup.cut:
                old, uncopied = await self._replay(log, number, setup)
                for name in filter(own, old.parts):
                    old.advance(old.parts[name].stream, self._wall())
                    parts[name].append(old.parts[name])
                for name, rejections in old.rejections.items():
                    if target := own(name):
                        target.checkpoint.rejections.setdefault(name, []).extend(rejections)
                for rejected in uncopied:
                    if target := own(rejected.stream):
                        target.uncopied.append(rejected)
            generation = log.setup.generation if log.is_bound else None
            for name in list(parts):
                merged = await asyncio.to_thread(_merged, name, parts.pop(name), setup, generation)
                upgraded[partition_of(name, setup.partitions)].checkpoint.streams |= merged
        return upgraded

    async def _replay(
        self, log: _OldLog, number: int, setup: Setup
    ) -> tuple[_OldPartition, list[RejectedEvents]]:
        old = await self._restore(log, number, setup)
        cut = log.setup.cut[number]
        if not await is_same_log(log.records, number, old.offset, old.last_record, log.is_bound):
            raise LogBroken(f"the log was truncated or replaced after {log.folder} was stored")
        if old.offset < (start := min(cut, (await log.records.extent(number)).start)):
            if not self._skip_lost:
                raise LogBroken(
                    f"the old log lacks the {start - old.offset} records from offset {old.offset}, "
                    f"and no checkpoint covers them. Check that the store has {log.folder}; to go "
                    "on without those records, pass --skip-lost-records"
                )
            old.offset = start
        for name, settings in log.setup.streams.items():
            old.apply_control(_Control("configure", name, settings))
        uncopied = []
        copied = log.setup.copied.get(number, 0)
        while old.offset < cut:
            batch = await log.records.fetch(number, old.offset)
            stop = min(batch.stop, copied if old.offset < copied < cut else cut)
            batch = batch._replace(records=[r for r in batch.records if r.offset < stop], stop=stop)
            rejected = await asyncio.to_thread(old.apply, batch, log, self._wall())
            uncopied += rejected if batch.start >= copied else []
        return old, uncopied

    async def _restore(self, log: _OldLog, number: int, setup: Setup) -> _OldPartition:
        """From the highest valid checkpoint, if there is one."""
        for key in reversed(await self._checkpoint_keys(f"{log.folder}/{number}")):
            old = _OldPartition(number, setup)
            data = await self._storage.get(key)
            try:
                await asyncio.to_thread(old.restore, data or b"")
            except Exception as error:  # zipfile and numpy raise a dozen kinds, and document few
                logger.error("passing over a corrupt checkpoint: %s", error, extra={"key": key})
            else:
                return old
        return _OldPartition(number, setup)


async def _has_controls(input: Input) -> bool:
    """Whether the topic begins with the defaults, which an earlier release wrote at its start."""
    extent = await input.topic.extent(0)
    records = (await input.topic.fetch(0, extent.start)).records if extent else []
    return any(dict(record.headers).get(_CONTROL_HEADER) == b"1" for record in records)


def _merged(
    name: str, parts: list[_Part], setup: Setup, generation: str | None
) -> dict[str, StreamSnapshot]:
    """One stream from its parts. Where an id is in several, the latest timestamp wins.

    If the partitions disagreed on its shape, the shape with the most points keeps the name, and
    each other becomes a stream `<name>.shape-<number>`.
    """
    latest = max(
        parts, key=lambda part: (part.revision, part.stream.has_had_points)
    ).stream.settings
    by_shape: defaultdict[Shape | None, list[Stream]] = defaultdict(list)
    for part in parts:
        if part.stream.has_had_points:
            by_shape[part.stream.settings.shape].append(part.stream)
    shapes = sorted(by_shape, key=lambda shape: -sum(s.live_points or 0 for s in by_shape[shape]))
    partition = partition_of(name, setup.partitions)
    others = (f"{name[:110]}.shape-{number}" for number in itertools.count(2))
    others = (other for other in others if partition_of(other, setup.partitions) == partition)
    snapshots = {}
    for shape, new_name in zip(shapes or [None], itertools.chain([name], others), strict=False):
        settings = latest
        if shape is not None:
            no_outliers = {"outliers": 0} if shape.mode == "compact" else {}
            settings = latest.updated(no_outliers | shape.settings)
        stream = Stream(new_name, settings, generation if new_name == name else None)
        for old in by_shape[shape]:
            stream.merge(old.freeze()())
        snapshots[new_name] = stream.freeze()()
        if new_name != name:
            logger.warning("the points of %s in %s are now the stream %s", name, shape, new_name)
    for part in parts:
        if part.slots is not None:
            centers = {slot: str(id) for slot, id in part.slots.centers.items()}
            snapshots[name].slot_centers = SlotCenters(part.slots.epoch, centers)
    return snapshots
