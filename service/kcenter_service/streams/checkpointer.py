"""Loads the partitions that this replica owns from their checkpoints, and saves them."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from kcenter_service.checkpoints.file import CorruptCheckpoint, read_checkpoint
from kcenter_service.checkpoints.shelf import Shelf
from kcenter_service.errors import NotReady
from kcenter_service.log.base import LogUnavailable
from kcenter_service.storage import StorageUnavailable
from kcenter_service.streams.homes import Homes
from kcenter_service.streams.images import capture, restore
from kcenter_service.streams.memory import Pressure
from kcenter_service.streams.pipeline import Pipeline

_LEAST_REST = 5  # times as long as the last round took

# The next offset, and a number that changes with the centres of the streams at home there.
Version = tuple[int, int]

logger = logging.getLogger(__name__)


class Checkpointer:
    def __init__(self, pipeline: Pipeline, shelf: Shelf, interval_s: float) -> None:
        self._pipeline, self._state, self._metrics = (
            pipeline,
            pipeline.state,
            pipeline.state.metrics,
        )
        self._shelf, self._interval_s = shelf, interval_s
        self.folder, self._topic = shelf.folder, pipeline.log.topic
        # The partitions whose state is whole in memory, and the version that is in the store.
        self._saved: dict[int, Version] = {}
        # One at a time, since a file is in memory while it is made or read.
        self._turn = asyncio.Lock()

    def keep_only(self, partitions: set[int]) -> None:
        self._saved = {p: version for p, version in self._saved.items() if p in partitions}
        self._pipeline.submit(partial(self._state.keep_only, set(self._saved)))

    async def load(self, partition: int) -> None:
        """From the highest valid checkpoint, unless the state in memory is as far on."""
        async with self._turn:
            offsets = await self._shelf.offsets(partition)
            if partition in self._saved:
                reached, _ = await self._pipeline.on_writer(partial(self._state.place, partition))
                if reached >= max(offsets, default=0):
                    return
                del self._saved[partition]
                await self._pipeline.on_writer(partial(self._state.drop, partition))
            if offsets and self._state.memory.own_pressure == Pressure.FULL:
                raise NotReady(self._state.memory.complaint)
            for offset in offsets:
                if await self._restore(partition, offset):
                    break
            else:
                offset = 0
                await self._pipeline.on_writer(partial(self._state.begin, partition))
            self._saved[partition] = offset, 0
            self._metrics.checkpoint_time.labels(self._topic, partition).set_to_current_time()

    async def _restore(self, partition: int, offset: int) -> bool:
        started, place = time.perf_counter(), self._pipeline.place(partition, offset=offset)
        try:
            image = await asyncio.to_thread(
                read_checkpoint, await self._shelf.get(partition, offset)
            )
            if (image.partition, image.next_offset) != (partition, offset):
                raise CorruptCheckpoint("it is of another partition or offset than its name says")
            await self._pipeline.on_writer(partial(restore, self._state, image))
        except CorruptCheckpoint as error:
            self._shelf.note_corrupt(partition, offset)
            self._metrics.checkpoints.labels("corrupt").inc()
            logger.error("passing over a corrupt checkpoint: %s", error, extra=place)
            return False
        self._metrics.checkpoints.labels("restored").inc()
        seconds = round(time.perf_counter() - started, 3)
        logger.info("restored a checkpoint", extra=place | {"seconds": seconds})
        return True

    async def keep_saving(self) -> None:
        took = 0.0
        while True:
            await asyncio.sleep(max(self._interval_s, _LEAST_REST * min(took, self._interval_s)))
            started = time.monotonic()
            await self.save_all()
            took = time.monotonic() - started

    async def save_all(self) -> None:
        for partition in list(self._saved):
            try:
                await self.save(partition)
            except (StorageUnavailable, LogUnavailable) as error:
                self._metrics.checkpoints.labels("failed").inc()
                logger.error("cannot checkpoint: %s", error, extra=self._pipeline.place(partition))

    async def save(self, partition: int) -> None:
        async with self._turn:
            if partition in self._saved:
                await self._save(partition)

    def _capture(
        self, partition: int, saved: Version
    ) -> tuple[Version, Callable[[], bytes] | None]:
        homes = Homes(len(self._pipeline.log.partitions), frozenset([partition]))
        feeds = (stream.feed for name, stream in self._state.streams.items() if name in homes)
        version = self._state.offsets[partition], sum(feed.sequence for feed in feeds)
        return version, None if version == saved else capture(self._state, partition, seated=homes)

    async def _save(self, partition: int) -> None:
        started, log = time.perf_counter(), self._pipeline.log
        taking = partial(self._capture, partition, self._saved[partition])
        version, finish = await self._pipeline.on_writer(taking)
        if finish is not None:
            # Their records will not be read again once the checkpoint is stored.
            await log.flush_rejected()
            data = await asyncio.to_thread(finish)
            oldest = await self._shelf.put(partition, version[0], data)
            self._metrics.checkpointed(
                self._topic, partition, len(data), time.perf_counter() - started
            )
            if oldest is not None:
                await log.trim(partition, before=oldest - 1)  # its last record proves the log
        if partition in self._saved:
            self._saved[partition] = version
            self._metrics.checkpoint_time.labels(self._topic, partition).set_to_current_time()
