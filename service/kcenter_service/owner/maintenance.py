"""What an owner does about once a second, whether or not anyone asks."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Sequence

from kcenter_service.errors import NotReady
from kcenter_service.events.records import Progress, encode
from kcenter_service.log.base import LogUnavailable
from kcenter_service.owner.ownership import Ownership
from kcenter_service.owner.pipeline import REFRESH_INTERVAL_S, Pipeline
from kcenter_service.router.inputs import Input
from kcenter_service.streams.partition import Partition
from kcenter_service.streams.stream_set import Context


class Maintenance:
    """Expires points, takes answers for the feeds and gauges, and keeps watermarks moving."""

    def __init__(
        self, pipeline: Pipeline, ownership: Ownership, inputs: Sequence[Input], context: Context
    ) -> None:
        self._pipeline = pipeline
        self._ownership = ownership
        self._inputs = inputs
        self._context = context

    async def run(self) -> None:
        while True:
            started = time.monotonic()
            for number in self._ownership.owned or ():
                with contextlib.suppress(NotReady):
                    await self._refresh(self._ownership.partition(number))
            self._pipeline.note_copied()
            self._export_metrics()
            await asyncio.sleep(max(0.1, started + REFRESH_INTERVAL_S - time.monotonic()))

    async def _refresh(self, partition: Partition) -> None:
        if partition.detached:
            await self._pipeline.on_writer(partition.tend_detached)
        due = deque(partition.due())
        while due:
            await self._pipeline.on_writer(partition.refresh_some, due)
        self._pipeline.collect(partition)
        if partition.wants_progress():
            # An expired point is kept until the watermark has passed it, and the watermark comes
            # from the log alone. So with no events to move it, we log how far the inputs are empty.
            progress = Progress({input.name: input.ends for input in self._inputs})
            with contextlib.suppress(LogUnavailable, TimeoutError):
                async with asyncio.timeout(1):
                    await self._pipeline.log.append([encode(progress, partition.number)])

    def _export_metrics(self) -> None:
        _, memory, metrics = self._context
        log = self._pipeline.log
        suspended = 0
        for number in self._ownership.owned or ():
            if (partition := self._pipeline.partitions.get(number)) is not None:
                offset = partition.cursor.offset
                lag = max(0, log.end_offsets.get(number, 0) - offset)
                metrics.applied_offset.labels(log.name, number).set(offset)
                metrics.consumer_lag.labels(log.name, number).set(lag)
                suspended += len(partition.suspensions())
        with contextlib.suppress(NotReady):
            metrics.partitions.labels(log.name).set(self._ownership.setup.partitions)
        metrics.suspended_streams.set(suspended)
        metrics.log_reachable.labels(log.name).set(log.reachable)
        metrics.memory_used.set(memory.used)
        metrics.memory_budget.set(memory.budget)
