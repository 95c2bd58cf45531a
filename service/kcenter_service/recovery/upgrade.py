"""Makes the first checkpoints of the stream log from what releases 0.1 and 0.2 stored.

The first setup fixes a *cut*, the offsets at which their logs end. An owner that finds no
checkpoint replays each old partition up to the cut, from its old checkpoint if it has one, and
merges the results. Routers start at the cut. Nothing old is changed, so this can be killed and
repeated.
"""

import asyncio
import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kcenter_service.config.server import Settings
from kcenter_service.config.stream import Shape
from kcenter_service.errors import NotReady
from kcenter_service.events.records import InputSetup, Setup, partition_of
from kcenter_service.formats.decoder import Decoder
from kcenter_service.log.base import LogBroken, StreamLog, is_same_log
from kcenter_service.log.cluster import Cluster
from kcenter_service.recovery.checkpoint import Checkpoint
from kcenter_service.recovery.old_formats import CONTROL_HEADER, Control, OldLog, OldPartition, Part
from kcenter_service.router.inputs import Input
from kcenter_service.router.router import GROUP_PROTOCOL
from kcenter_service.router.start import read_note
from kcenter_service.storage import Storage
from kcenter_service.streams.cursor import Cursor
from kcenter_service.streams.feed import SlotCenters
from kcenter_service.streams.rejections import RejectedEvents
from kcenter_service.streams.snapshot import StreamSnapshot
from kcenter_service.streams.stream import Stream

_CHECKPOINT_NAME = re.compile(r".*/[0-9]{20}\.npz")

logger = logging.getLogger(__name__)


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

    def _old_logs(self, setup: Setup) -> Iterator[OldLog]:
        if self._log.first_offset:
            decoder = Decoder()
            decoder.has_limits = False  # its records spell a request out, so may be longer than it
            cut = InputSetup(
                "", cut={0: self._log.first_offset}, copied={0: self._log.first_offset}
            )
            yield OldLog(None, self._log, "checkpoints/embedded", decoder, cut)
        for input in self._inputs:
            if input.name in setup.inputs and setup.inputs[input.name].cut:
                folder = self._folder(input, setup)
                yield OldLog(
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
            parts: defaultdict[str, list[Part]] = defaultdict(list)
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
        self, log: OldLog, number: int, setup: Setup
    ) -> tuple[OldPartition, list[RejectedEvents]]:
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
            old.apply_control(Control("configure", name, settings))
        uncopied = []
        copied = log.setup.copied.get(number, 0)
        while old.offset < cut:
            batch = await log.records.fetch(number, old.offset)
            stop = min(batch.stop, copied if old.offset < copied < cut else cut)
            batch = batch._replace(records=[r for r in batch.records if r.offset < stop], stop=stop)
            rejected = await asyncio.to_thread(old.apply, batch, log, self._wall())
            uncopied += rejected if batch.start >= copied else []
        return old, uncopied

    async def _restore(self, log: OldLog, number: int, setup: Setup) -> OldPartition:
        """From the highest valid checkpoint, if there is one."""
        for key in reversed(await self._checkpoint_keys(f"{log.folder}/{number}")):
            old = OldPartition(number, setup)
            data = await self._storage.get(key)
            try:
                await asyncio.to_thread(old.restore, data or b"")
            except Exception as error:  # zipfile and numpy raise a dozen kinds, and document few
                logger.error("passing over a corrupt checkpoint: %s", error, extra={"key": key})
            else:
                return old
        return OldPartition(number, setup)


async def _has_controls(input: Input) -> bool:
    """Whether the topic begins with the defaults, which an earlier release wrote at its start."""
    extent = await input.topic.extent(0)
    records = (await input.topic.fetch(0, extent.start)).records if extent else []
    return any(dict(record.headers).get(CONTROL_HEADER) == b"1" for record in records)


def _merged(
    name: str, parts: list[Part], setup: Setup, generation: str | None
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
