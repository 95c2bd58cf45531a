"""Takes partitions of the stream log over, and hands them on.

A partition is restored, checked against the log, read to the end that it had then, and only then
answered for. So no answer is partial, and none goes back behind one that an earlier owner gave.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Coroutine, Sequence
from typing import Any

from kcenter_service.config.server import Settings
from kcenter_service.errors import NotReady
from kcenter_service.events.records import InputEnds, Progress, Setup, encode, partition_of
from kcenter_service.log.base import (
    HANDOVER_S,
    WATCH_INTERVAL_S,
    LogBroken,
    LogUnavailable,
    is_same_log,
)
from kcenter_service.owner.checkpointer import Checkpointer
from kcenter_service.owner.pipeline import Pipeline
from kcenter_service.recovery.checkpoint import Checkpoint, Restored
from kcenter_service.recovery.setup import SetupStore
from kcenter_service.recovery.store import CheckpointStore
from kcenter_service.recovery.upgrade import Upgrade, Upgraded
from kcenter_service.router.inputs import Input
from kcenter_service.storage import StorageUnavailable
from kcenter_service.streams.cursor import Cursor
from kcenter_service.streams.partition import Partition
from kcenter_service.streams.stream_set import Context
from kcenter_service.waiting import Signal, growing_pauses

_BUSY_PATIENCE_S = 2
_REBALANCING = "the replicas are sharing out the partitions"
_RESTORING = "is being restored"
_RETRYABLE_ERRORS = LogBroken, LogUnavailable, StorageUnavailable, NotReady

logger = logging.getLogger(__name__)


class Ownership:
    """Knows which partitions are this replica's, and whether each can be answered for."""

    def __init__(
        self,
        pipeline: Pipeline,
        setups: SetupStore,
        store: CheckpointStore,
        upgrade: Upgrade,
        inputs: Sequence[Input],
        context: Context,
        settings: Settings,
    ) -> None:
        self.owned: frozenset[int] | None = None  # None between assignments
        self.reassigned = Signal()
        self.checkpointer = Checkpointer(pipeline, store, context.metrics, settings)
        self._pipeline = pipeline
        self._log = pipeline.log
        self._setups = setups
        self._store = store
        self._upgrade = upgrade
        self._inputs = inputs
        self._context = context
        self._skip_lost = settings.skip_lost_records
        self._setup: Setup | None = None
        self._why_no_setup = "the service is starting"
        self._leaving = False
        self._waiting: dict[int, str] = {}  # why partitions are not answered for yet
        self._takeovers: dict[int, asyncio.Task[None]] = {}
        self._upgraded: dict[int, Upgraded] = {}

    async def run(self) -> None:
        await self._agree_on_setup()
        async with asyncio.TaskGroup() as self._tasks:
            self._tasks.create_task(self.checkpointer.keep_saving())
            await self._log.serve(self)

    async def _agree_on_setup(self) -> None:
        halted = self._context.metrics.partition_halted.labels(self._log.name, 0)
        for pause in growing_pauses(5):
            try:
                self._setup = await self._setups.agree(self._upgrade.add_cut)
                break
            except _RETRYABLE_ERRORS as error:
                self._why_no_setup = self._halt(error, self._place(0))
                halted.set(1)
            await asyncio.sleep(pause)
        self._context.metrics.forget_partitions(self._log.name)

    def _halt(self, error: Exception, place: dict[str, object]) -> str:
        if isinstance(error, LogBroken) and not self._log.shared:
            raise error  # with one process and one partition, there is nothing left to serve
        logger.error("partition halted: %s", error, extra=place)
        return str(error)

    def _place(self, number: int, **more: object) -> dict[str, object]:
        return {"topic": self._log.name, "partition": number, **more}

    # What is ours.

    @property
    def setup(self) -> Setup:
        if self._setup is None:
            raise NotReady(self._why_no_setup)
        return self._setup

    async def latest_setup(self) -> Setup:
        """Another replica may have revised it since this one started."""
        known = self.setup
        with contextlib.suppress(StorageUnavailable):
            if (stored := await self._setups.latest()) and stored.revision > known.revision:
                self._setup = stored
        return self.setup

    def partition_of(self, name: str) -> int:
        return partition_of(name, self.setup.partitions)

    def owns(self, name: str) -> bool:
        """A stream, or a job by its id."""
        return bool(self.owned) and self.partition_of(name) in (self.owned or ())

    def check_assigned(self) -> frozenset[int]:
        """This replica's partitions. Raises unless it is sure of them."""
        if self.owned is None:
            raise NotReady(_REBALANCING if self._setup else self._why_no_setup)
        if not self._log.may_answer:
            raise NotReady("the broker has not lately confirmed this replica's partitions")
        return self.owned

    def partition(self, number: int) -> Partition:
        """Raises unless it is ours, and has been read to the end that it had at the takeover."""
        is_assigned = self.owned is not None  # read once, since another thread may be asking
        if is_assigned and number in self._waiting:
            raise NotReady(f"partition {number} {self._waiting[number]}")
        if number not in self.check_assigned() or not is_assigned:
            raise NotReady(f"partition {number} has moved; if this lasts, check `advertise`")
        return self._pipeline.partitions[number]

    async def unless_reassigned[Result](self, work: Coroutine[Any, Any, Result]) -> Result:
        """So that nothing goes on waiting for a replica that the group has given up on."""
        task = asyncio.create_task(work)
        reassigned = asyncio.create_task(self.reassigned.next.wait())
        try:
            await asyncio.wait([task, reassigned], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise NotReady(_REBALANCING)
            return task.result()
        finally:
            task.cancel()
            reassigned.cancel()

    # The group's news.

    def assigned(self, partitions: set[int]) -> None:
        if self._leaving:
            return
        self._pipeline.handing_over = False
        # Partitions that were added to the stream log by mistake hold no stream.
        owned = frozenset(number for number in partitions if number < self.setup.partitions)
        self._waiting |= dict.fromkeys(owned, _RESTORING)  # before anyone can see them as ours
        self.owned = owned
        self.reassigned.send()
        place = {"topic": self._log.name, "partitions": sorted(self.owned)}
        logger.info("assigned partitions", extra=place)
        for number in set(range(self.setup.partitions)) - self.owned:
            self._pipeline.drop(number)
        for number in self.owned:
            self.lost_place(number)

    def lost_place(self, partition: int) -> None:
        if self.owned is None:
            return
        if earlier := self._takeovers.get(partition):
            earlier.cancel()
        self._waiting[partition] = _RESTORING
        self._takeovers[partition] = self._tasks.create_task(self._take_over_and_watch(partition))

    async def revoked(self) -> None:
        self.owned = None
        self.reassigned.send()
        for task in self._takeovers.values():
            task.cancel()
        self._takeovers = {}
        self._waiting = {}
        self._upgraded = {}
        self._pipeline.handing_over = True
        try:
            async with asyncio.timeout(HANDOVER_S):
                await self.checkpointer.save_all(patience_s=_BUSY_PATIENCE_S)
        except TimeoutError:
            logger.warning("no checkpoint in %d s; the next owner will read more", HANDOVER_S)
        self._pipeline.note_copied()
        self._context.metrics.forget_partitions(self._log.name)

    async def leave(self) -> None:
        """Checkpoint for a shutdown, and take nothing on any more."""
        self._leaving = True
        await self.revoked()

    # A takeover.

    async def _take_over_and_watch(self, number: int) -> None:
        halted = self._context.metrics.partition_halted.labels(self._log.name, number)
        for pause in growing_pauses():
            try:
                partition = await self._take_over(number)
                break
            except _RETRYABLE_ERRORS as error:
                self._waiting[number] = f"is halted: {self._halt(error, self._place(number))}"
                halted.set(1)
            await asyncio.sleep(pause)
        halted.set(0)
        del self._waiting[number]
        while partition.unreadable is None:
            await asyncio.sleep(WATCH_INTERVAL_S)
            if await partition.watch.finds_replaced(self._log, number, partition.cursor.offset):
                break
        self.lost_place(number)

    async def _take_over(self, number: int) -> Partition:
        self._log.pause(number)
        await self._log.confirmed()
        # 1. Get the state: from memory, a checkpoint, an earlier release, or else empty.
        partition = await self._load(number)
        # 2. Make sure that the log goes on where the state ends.
        extent = await self._log.extent(number)
        await self._check_continuity(partition, extent)
        # 3. Read the log as far as any earlier owner can have answered.
        self._waiting[number] = "is rebuilding its streams from the log"
        partition.answers_from = extent.stop
        partition.unreadable = None
        self._log.resume(number, partition.cursor.offset)
        await self._read_to(partition, extent.stop)
        # 4. Put the server's settings into the log, or changing them would rewrite the past.
        setup = await self.latest_setup()
        if partition.cursor.setup.revision < setup.revision:
            await self._log_and_apply(partition, setup)
        for stream in partition.all_streams:
            if stream.generation is None and partition.cursor.setup.binding_of(stream.name):
                raise LogBroken(
                    f"the stream {stream.name} exists already; bind the topic under another name"
                )
        # 5. Note where the inputs end now. Their streams answer once that much has been routed.
        if partition.inputs_at_start is None:
            ends = {each.name: await each.readable_ends() for each in self._inputs}
            if any(ends[topic].keys() - partition.cursor.offsets(topic).keys() for topic in ends):
                # So that answers name every input partition, even before a router has.
                named = {topic: InputEnds(offsets, time=0.0) for topic, offsets in ends.items()}
                await self._log_and_apply(partition, Progress(named))
            partition.inputs_at_start = ends
        return partition

    async def _log_and_apply(self, partition: Partition, record: Setup | Progress) -> None:
        ends = await self._log.append([encode(record, partition.number)])
        await self._read_to(partition, ends[partition.number])

    async def _read_to(self, partition: Partition, offset: int) -> None:
        while partition.cursor.offset < offset:
            if partition.unreadable is not None:
                raise LogBroken(partition.unreadable)
            await self._pipeline.progress.next.wait()

    async def _load(self, number: int) -> Partition:
        pipeline = self._pipeline
        memory = self._context.memory
        uncopied = None
        async with self.checkpointer.turn:
            stored = await self._store.stored(number)
            kept = await pipeline.on_writer(pipeline.partitions.get, number)
            if kept is not None and not (stored and stored[0].offset > kept.cursor.offset):
                return kept
            await asyncio.wrap_future(pipeline.drop(number))
            if stored and memory.used > memory.budget:
                raise NotReady(memory.complaint(0))
            started = time.perf_counter()
            if restored := await self._store.load(number, Checkpoint.restore_streams):
                self._context.metrics.checkpoints.labels("restored").inc()
                place = self._place(number, offset=restored.checkpoint.cursor.offset)
                place["seconds"] = round(time.perf_counter() - started, 3)
                logger.info("restored a checkpoint", extra=place)
            elif upgraded := await self._from_earlier_release(number):
                restored = await asyncio.to_thread(upgraded.checkpoint.restore_streams)
                uncopied = upgraded.uncopied
            else:
                restored = Restored(
                    Checkpoint(Cursor.first(number, self._log.first_offset, self.setup)), {}
                )
            partition = await pipeline.on_writer(self._install, restored)
        if uncopied is None:
            self.checkpointer.note_saved(partition)
        else:
            partition.outbox.extend(uncopied)
            await self.checkpointer.save(partition)
        return partition

    def _install(self, restored: Restored) -> Partition:
        partition = restored.as_partition(self._context)
        self._pipeline.partitions[partition.number] = partition
        return partition

    async def _from_earlier_release(self, number: int) -> Upgraded | None:
        """The old logs are replayed once, for all the owned partitions that need it."""
        if number not in self._upgraded and self._upgrade.is_needed(self.setup):
            others = {n for n in self.owned or () if not await self._store.stored(n)}
            wanted = {number} | (others - self._pipeline.partitions.keys())
            self._upgraded = await self._upgrade.first_checkpoints(self.setup, wanted)
        return self._upgraded.pop(number, None)

    async def _check_continuity(self, partition: Partition, extent: range) -> None:
        number = partition.number
        offset = partition.cursor.offset
        if not await is_same_log(self._log, number, offset, partition.watch.verified):
            raise LogBroken(
                f"the stream log no longer has the records that were read up to offset {offset}: "
                "it was truncated or replaced. To start again from what it has now, stop every "
                f"replica and remove {self._store.folder} from the store"
            )
        if offset >= extent.start:
            return
        loss = f"the stream log lacks the {extent.start - offset} records from offset {offset}"
        if not self._skip_lost:
            raise LogBroken(
                f"{loss}, and no checkpoint covers them. Check that the store is the right one; to "
                "go on without those records, start once with --skip-lost-records"
            )
        logger.warning("%s; going on without them", loss, extra=self._place(number))
        self._context.metrics.skipped_records.labels(self._log.name, number).inc(
            extent.start - offset
        )
        await self._pipeline.on_writer(partition.skip_to, extent.start)
