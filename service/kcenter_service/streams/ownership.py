"""Takes partitions over and hands them on.

A partition is restored, checked against the log, read to the end that it had then, and only then
answered for. So no answer is partial, and none goes back behind one that an earlier owner gave.
"""

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from functools import partial
from typing import Any, TypeVar

from kcenter_service.errors import NotReady
from kcenter_service.events.control import Control
from kcenter_service.log.base import HANDOVER_S, LogBroken, LogUnavailable
from kcenter_service.storage import StorageUnavailable
from kcenter_service.streams.checkpointer import Checkpointer
from kcenter_service.streams.continuity import Continuity
from kcenter_service.streams.homes import Homes
from kcenter_service.streams.pipeline import Pipeline

_LONGEST_RETRY_S = 30
_REBALANCING = "the replicas are sharing out the partitions"

Result = TypeVar("Result")
logger = logging.getLogger(__name__)


class Ownership:
    def __init__(self, pipeline: Pipeline, checkpointer: Checkpointer, skip_lost: bool) -> None:
        self._pipeline, self._log, self._state = pipeline, pipeline.log, pipeline.state
        self._checkpointer = checkpointer
        self._continuity = Continuity(pipeline, checkpointer.folder, skip_lost)
        self.owned: frozenset[int] | None = None  # None between assignments
        self.ready = asyncio.Event()  # every owned partition is answered for
        self.changed = asyncio.Event()  # is set, and replaced, whenever `owned` is
        self._leaving = False
        self._waiting: dict[int, str] = {}
        self._takeovers: dict[int, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            self._tasks.create_task(self._checkpointer.keep_saving())
            await self._log.serve(self)

    @property
    def homes(self) -> Homes:
        return Homes(len(self._log.partitions), self.owned or frozenset())

    @property
    def assignment(self) -> tuple[object, Homes]:
        """Unequal to any earlier one if the partitions have been shared out or added to since."""
        return self.changed, self.homes

    def check(self, partitions: Iterable[int] | None = None) -> None:
        """Raises unless the partitions, or else all that are owned, can be answered for."""
        if self.owned is None:
            raise NotReady(_REBALANCING)
        for partition in self.owned if partitions is None else partitions:
            if partition not in self.owned:
                raise NotReady(f"partition {partition} has moved; if this lasts, check `advertise`")
            if partition in self._waiting:
                held = self._pipeline.is_held_back(partition)
                cause = (
                    f"waits: {self._state.memory.complaint}" if held else self._waiting[partition]
                )
                raise NotReady(f"partition {partition} {cause}")
        if not self._log.may_answer:
            raise NotReady("the broker has not lately confirmed this replica's partitions")

    async def unless_reassigned(self, work: Coroutine[Any, Any, Result]) -> Result:
        """So that nothing goes on waiting for a replica that the group has given up on."""
        task, changed = asyncio.create_task(work), asyncio.create_task(self.changed.wait())
        try:
            await asyncio.wait([task, changed], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise NotReady(_REBALANCING)
            return task.result()
        finally:
            task.cancel()
            changed.cancel()

    def _set_owned(self, owned: frozenset[int] | None) -> None:
        self.owned, changed, self.changed = owned, self.changed, asyncio.Event()
        self._pipeline.new_assignment()
        self.ready.clear()
        changed.set()

    async def leave(self) -> None:
        """Checkpoint for a shutdown, and take nothing on any more."""
        self._leaving = True
        await self.revoked()

    async def revoked(self) -> None:
        self._set_owned(None)
        for task in self._takeovers.values():
            task.cancel()
        self._takeovers, self._waiting = {}, {}
        self._state.metrics.forget_partitions(self._log.topic)
        try:
            await asyncio.wait_for(self._checkpointer.save_all(), HANDOVER_S)
        except TimeoutError:
            logger.warning("no checkpoint in %d s; the next owner will read more", HANDOVER_S)

    def assigned(self, partitions: set[int]) -> None:
        if self._leaving:
            return
        logger.info(
            "assigned partitions",
            extra={"topic": self._log.topic, "partitions": sorted(partitions)},
        )
        self._set_owned(frozenset(partitions))
        self._checkpointer.keep_only(partitions)
        for partition in partitions:
            self.lost_place(partition)
        if not partitions:
            self.ready.set()

    def lost_place(self, partition: int) -> None:
        if self.owned is None:
            return
        self.ready.clear()
        if earlier := self._takeovers.get(partition):
            earlier.cancel()
        self._waiting[partition] = "is being restored"
        self._takeovers[partition] = self._tasks.create_task(self._keep_trying(partition))

    async def _keep_trying(self, partition: int) -> None:
        halted = self._state.metrics.partition_halted.labels(self._log.topic, partition)
        pause = 0.25
        while True:
            try:
                await self._take_over(partition)
                break
            except (LogBroken, LogUnavailable, StorageUnavailable, NotReady) as error:
                if isinstance(error, LogBroken) and not self._log.shared:
                    raise
                self._waiting[partition] = f"is halted: {error}"
                halted.set(1)
                logger.error("partition halted: %s", error, extra=self._pipeline.place(partition))
            await asyncio.sleep(pause := min(2 * pause, _LONGEST_RETRY_S))
        halted.set(0)
        del self._waiting[partition]
        if not self._waiting:
            self.ready.set()
        await self._continuity.until_replaced(partition)
        self.lost_place(partition)

    async def _take_over(self, partition: int) -> None:
        pipeline, state = self._pipeline, self._state
        pipeline.pause(partition)
        await self._checkpointer.load(partition)
        extent = await self._log.extent(partition)
        offset, last = await pipeline.on_writer(partial(state.place, partition))
        await self._continuity.check_same_log(partition, offset, last, extent)
        # Somebody else's topic is first read from wherever it then begins.
        first_time = state.bindings is not None and not self._log.was_read(partition)
        if offset < extent.start:
            if offset or not first_time:
                self._continuity.waive_loss(partition, offset, extent.start)
            await pipeline.on_writer(partial(state.offsets.update, {partition: extent.start}))
        for name, settings in state.bindings.settings.items() if state.bindings else ():
            await pipeline.on_writer(
                partial(state.obey, partition, Control("configure", name, settings))
            )
        if first_time:
            await self._checkpointer.save(partition)
        self._waiting[partition] = "is rebuilding its streams from the log"
        pipeline.resume(partition, max(offset, extent.start))
        await pipeline.applied({partition: extent.stop})
        if state.bindings is None:
            await self._take_own(partition)

    async def _take_own(self, partition: int) -> None:
        pipeline, state = self._pipeline, self._state
        if clashes := await pipeline.on_writer(
            lambda: list(filter(state.is_bound_elsewhere, state.streams))
        ):
            raise LogBroken(
                f"the stream {clashes[0]} exists already; bind the topic under another name"
            )
        # The server's defaults go into the log, or changing them would rewrite the past.
        if state.logged_defaults.get(partition) != state.defaults:
            settings, max_streams = state.defaults
            control = Control("defaults", settings=settings.model_dump(), max_streams=max_streams)
            await pipeline.applied(await self._log.append(control.records([partition])))
