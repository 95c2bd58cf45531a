"""Reads the log into the state.

One writer thread does all decoding and clustering, so the state needs no locks and the event loop
never waits on a kernel. The next batch is read only once the last is applied: a backlog stays in
the log.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from kcenter_service.log.base import Batch, Log
from kcenter_service.streams.applier import apply_batch, before_new_points
from kcenter_service.streams.memory import Pressure
from kcenter_service.streams.state import State

# Each stream in a batch has a fixed cost of about this many records, so many need larger batches.
_RECORDS_PER_VISIT = 100
_MOST_HELD_BYTES = 32 << 20

Result = TypeVar("Result")
logger = logging.getLogger(__name__)


class Pipeline:
    def __init__(self, log: Log, state: State, writer: ThreadPoolExecutor) -> None:
        self.log = log
        self.state = state
        self._writer = writer
        self.applying = False
        self._progress = asyncio.Event()
        # A batch is applied only if its partition has not been paused since it was read.
        self._resumed: dict[int, object] = {}
        self._held_back: dict[int, int] = {}  # for want of memory, at these offsets

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        await self.log.open()
        try:
            yield
        finally:
            await self.log.close()

    def submit(self, job: Callable[[], object]) -> None:
        """Jobs run in the order in which they were given, between two batches."""
        self._writer.submit(job)

    async def on_writer(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._writer, job)

    def new_assignment(self) -> None:
        """The log has paused every partition."""
        self._resumed.clear()
        self._held_back.clear()

    def pause(self, partition: int) -> None:
        self._resumed.pop(partition, None)
        self._held_back.pop(partition, None)
        self.log.pause(partition)

    def resume(self, partition: int, offset: int) -> None:
        self._resumed[partition] = object()
        self.log.resume(partition, offset)

    def place(self, partition: int, **more: object) -> dict[str, object]:
        """The fields of a log line."""
        return {"topic": self.log.topic, "partition": partition, **more}

    @property
    def holds_back(self) -> bool:
        return bool(self._held_back)

    def is_held_back(self, partition: int) -> bool:
        return partition in self._held_back

    def lag_of(self, partition: int) -> int:
        """The records that are in the log and not yet applied."""
        end = self.log.end_offsets.get(partition, 0)
        return max(0, end - self.state.offsets.get(partition, 0))

    def has_applied(self, offsets: Mapping[int, int]) -> bool:
        return all(self.state.offsets.get(p, 0) >= end for p, end in offsets.items())

    async def applied(self, offsets: Mapping[int, int]) -> None:
        while not self.has_applied(offsets):
            await self._progress.wait()

    def note_progress(self) -> None:
        self._progress.set()
        self._progress = asyncio.Event()

    async def consume(self) -> None:
        wanted = 0
        while True:
            while self._held_back and self.state.memory.pressure < Pressure.FULL:
                self.resume(*self._held_back.popitem())
            batches, before = await self._read(wanted), self.state.stream_visits
            self.applying = bool(batches)
            for batch, read_after in batches:
                await self._apply(batch, read_after)
            self.applying = False
            spare_visits = self.state.stream_visits - before - len(batches)
            wanted = _RECORDS_PER_VISIT * spare_visits * self.log.shared

    async def _read(self, wanted: int) -> list[tuple[Batch, object]]:
        """While there is a backlog, go on until there are so many records."""
        held: dict[int, tuple[Batch, object]] = {}
        size = 0
        while size < _MOST_HELD_BYTES:
            for batch in (read := await self.log.read()):
                resumed = self._resumed.get(batch.partition, False)
                earlier, read_after = held.get(batch.partition, (batch, None))
                if read_after is resumed:
                    batch = batch._replace(records=[*earlier.records, *batch.records])
                held[batch.partition] = batch, resumed
            ends, batches = self.log.end_offsets, [batch for batch, _ in held.values()]
            behind = any(batch.next_offset < ends.get(batch.partition, 0) for batch in batches)
            if not (read and behind) or sum(len(batch.records) for batch in batches) >= wanted:
                break
            size += sum(len(r.value or b"") + 100 for batch in read for r in batch.records)
        return list(held.values())

    async def _apply(self, batch: Batch, read_after: object) -> None:
        taken, partition = batch, batch.partition
        if not batch.checked and self.state.memory.pressure == Pressure.FULL:
            taken = await self.on_writer(partial(before_new_points, self.state, batch))
        if self._resumed.get(partition) is not read_after:
            return
        if taken is not batch:
            self.pause(partition)
            self._held_back[partition] = taken.next_offset
            place = self.place(partition, offset=taken.next_offset)
            logger.warning("reading waits: %s", self.state.memory.complaint, extra=place)
        rejected = await self.on_writer(partial(apply_batch, self.state, taken))
        self.note_progress()
        await self.log.set_aside(taken, rejected)
