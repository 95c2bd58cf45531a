"""Saves the partitions that this replica owns, and trims the stream log behind them."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from kcenter_service.config.server import Settings
from kcenter_service.errors import NotReady
from kcenter_service.log.base import LogUnavailable
from kcenter_service.metrics import Metrics
from kcenter_service.owner.pipeline import Moved, Pipeline
from kcenter_service.recovery.checkpoint import DetachedSnapshot, MakeFile, freeze, freeze_detached
from kcenter_service.recovery.store import CheckpointStore
from kcenter_service.storage import StorageUnavailable
from kcenter_service.streams.detached import DetachedStream
from kcenter_service.streams.memory import return_freed_memory
from kcenter_service.streams.partition import Partition

_LEAST_REST = 5  # times as long as the last round took
# Progress alone is saved only every so many rounds, which keeps retention from overtaking it.
_ROUNDS_FOR_PROGRESS = 10

logger = logging.getLogger(__name__)


class _Version(NamedTuple):
    """Differs from an earlier one if a checkpoint would."""

    changes: int
    center_changes: int
    offset: int

    @classmethod
    def of(cls, partition: Partition) -> _Version:
        changes = partition.changes + sum(d.changes for d in list(partition.detached.values()))
        center_changes = sum(stream.feed.sequence for stream in partition.all_streams)
        return cls(changes, center_changes, partition.cursor.offset)


class Checkpointer:
    """Checkpoints each partition that has changed, at intervals and before a handover."""

    def __init__(
        self, pipeline: Pipeline, store: CheckpointStore, metrics: Metrics, settings: Settings
    ) -> None:
        self._pipeline = pipeline
        self._log = pipeline.log
        self._store = store
        self._metrics = metrics
        self._interval_s = settings.checkpoint_interval
        self._trims = settings.trims_log
        self._saved: dict[int, _Version] = {}
        # One at a time, since a file is in memory while it is made or read.
        self.turn = asyncio.Lock()

    def note_saved(self, partition: Partition, version: _Version | None = None) -> None:
        """The store has all that a takeover needs of the partition, as it is now."""
        self._saved[partition.number] = version or _Version.of(partition)
        self._metrics.checkpoint_time.labels(self._log.name, partition.number).set_to_current_time()

    async def keep_saving(self) -> None:
        took = 0.0
        while True:
            for round in range(1, _ROUNDS_FOR_PROGRESS + 1):
                await asyncio.sleep(
                    max(self._interval_s, _LEAST_REST * min(took, self._interval_s))
                )
                started = time.monotonic()
                await self.save_all(with_progress=round == _ROUNDS_FOR_PROGRESS)
                took = time.monotonic() - started
                await asyncio.to_thread(return_freed_memory)

    async def save_all(self, with_progress: bool = False, patience_s: float | None = None) -> None:
        """A partition is passed over if one of its streams is busy for longer than `patience_s`."""
        for partition in list(self._pipeline.partitions.values()):
            place = {"topic": self._log.name, "partition": partition.number}
            version = _Version.of(partition)
            saved = self._saved.get(partition.number)
            try:
                if saved == version or (saved and saved[:2] == version[:2] and not with_progress):
                    self.note_saved(partition, saved)
                else:
                    await self.save(partition, patience_s)
            except (StorageUnavailable, LogUnavailable, NotReady) as error:
                self._metrics.checkpoints.labels("failed").inc()
                logger.error("cannot checkpoint: %s", error, extra=place)

    async def save(self, partition: Partition, patience_s: float | None = None) -> None:
        started = time.perf_counter()
        version = _Version.of(partition)
        try:
            async with asyncio.timeout(patience_s):
                make_file = await self._freeze(partition)
        except TimeoutError:
            raise NotReady("a stream is busy; the next owner will read more of the log") from None
        # 1. Copy the rejected events, since their records will not be read again.
        self._pipeline.collect(partition)
        if not self._pipeline.rejected.problem:
            await self._pipeline.rejected.flush()
        # 2. Make the file away from the writer thread, and store it.
        async with self.turn:
            stored, data = await asyncio.to_thread(make_file)
            needed = await self._store.put(partition.number, stored, data)
        self._metrics.checkpoints.labels("written").inc()
        self._metrics.checkpoint_bytes.labels(self._log.name, partition.number).set(len(data))
        self._metrics.checkpoint_seconds.observe(time.perf_counter() - started)
        if self._pipeline.partitions.get(partition.number) is partition:
            self.note_saved(partition, version)
        # 3. Trim the log, but for one record that shows it to be the same log.
        if self._trims and needed:
            await self._log.trim(partition.number, before=min(needed, partition.least_offset) - 1)

    async def _freeze(self, partition: Partition) -> MakeFile:
        """Detached streams first, each on its own thread, and then the rest on the writer."""
        pipeline = self._pipeline
        frozen: dict[DetachedStream, Callable[[], DetachedSnapshot]] = {}

        def freeze_rest() -> MakeFile | None:
            if not frozen.keys() >= set(partition.detached.values()):
                return None  # another has been detached meanwhile
            return freeze(partition, {name: frozen[it] for name, it in partition.detached.items()})

        while (make_file := await pipeline.on_writer(freeze_rest)) is None:
            for detached in set(partition.detached.values()) - frozen.keys():
                if detached.closed:
                    raise NotReady("the partition has been given up")
                with contextlib.suppress(Moved):
                    frozen[detached] = await pipeline.on_detached(
                        partition, detached, _freeze_whole
                    )
        return make_file


def _freeze_whole(detached: DetachedStream) -> Callable[[], DetachedSnapshot]:
    if not detached.suspension:
        detached.catch_up()
    if detached.failed:
        raise NotReady(f"{detached.name} is going back to its last checkpoint")
    return freeze_detached(detached)
