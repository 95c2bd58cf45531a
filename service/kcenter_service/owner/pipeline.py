"""Reads the stream log into the partitions, and puts questions to their streams.

One writer thread applies batches and answers questions between them, so the streams need no locks
and the event loop never waits on a kernel. The next batch is read only once the last is applied: a
backlog stays in the log. Each detached stream has a task here that keeps it going.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import anyio.to_thread

from kcenter_service.log.base import LogBroken, LogUnavailable, StreamLog
from kcenter_service.owner.rejected import RejectedTopic
from kcenter_service.recovery.store import CheckpointStore
from kcenter_service.storage import StorageUnavailable
from kcenter_service.streams.cursor import Cursor
from kcenter_service.streams.detached import DetachedStream
from kcenter_service.streams.outcomes import WriteResult
from kcenter_service.streams.partition import Partition
from kcenter_service.streams.stream_set import StreamSet
from kcenter_service.waiting import Signal, growing_pauses, wait_for_event

REFRESH_INTERVAL_S = 0.9
_INTERRUPT_INTERVAL_S = 0.1

WriteResults = dict[tuple[int, str], WriteResult]  # a handover may apply a record again
logger = logging.getLogger(__name__)


class Moved(Exception):
    """The stream was detached or taken back before its turn came."""


class _Driver:
    """How the event loop takes turns at a detached stream, and wakes the task that drives it."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()  # so that those who wait for the stream take no thread each
        self.woken = asyncio.Event()


class Pipeline:
    """The partitions that this replica holds in memory, and the threads that work on them."""

    def __init__(self, log: StreamLog, store: CheckpointStore, rejected: RejectedTopic) -> None:
        self.log = log
        self.partitions: dict[int, Partition] = {}  # only the writer thread changes it
        self.progress = Signal()  # whenever records have been applied
        self.applying = 0  # how many batches are being applied now
        self.handing_over = False  # long answers are abandoned meanwhile
        self.rejected = rejected
        self._store = store
        self._writer = ThreadPoolExecutor(1, "kcenter-writer")
        self._no_thread_limit = anyio.CapacityLimiter(math.inf)
        self._drivers: dict[DetachedStream, _Driver] = {}
        self._awaited: dict[str, WriteResults] = {}

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._tasks:
                await self._keep_reading()
        finally:
            for partition in list(self.partitions.values()):
                partition.close()

    def close(self) -> None:
        self._writer.shutdown(cancel_futures=True)

    # The writer thread.

    async def on_writer[Result](self, job: Callable[..., Result], *arguments: object) -> Result:
        """Jobs run in the order in which they were given, between two batches."""
        return await asyncio.wrap_future(self._writer.submit(job, *arguments))

    def drop(self, number: int) -> Future[None]:
        """It takes effect before any later job."""

        def drop() -> None:
            if (partition := self.partitions.pop(number, None)) is not None:
                partition.close()

        return self._writer.submit(drop)

    async def _keep_reading(self) -> None:
        while True:
            try:
                batches = await self.log.read()
            except LogUnavailable as error:
                logger.error("%s; will try again", error)
                await asyncio.sleep(1)
                continue
            for batch in batches:
                if (partition := self.partitions.get(batch.partition)) is not None:
                    with self._applying():
                        await self.on_writer(partition.apply, batch)
                    self.collect(partition)
            await self.rejected.wait_for_room()

    @contextlib.contextmanager
    def _applying(self) -> Iterator[None]:
        self.applying += 1
        try:
            yield
        finally:
            self.applying -= 1

    def collect(self, partition: Partition) -> None:
        """Pass on what has come of the latest work on a partition."""
        while partition.outbox:
            news = partition.outbox.popleft()
            if not isinstance(news, WriteResult):
                self.rejected.add(partition.number, news)
            elif news.request in self._awaited:
                self._awaited[news.request][news.offset, news.stream] = news
        for detached in list(partition.detached.values()):
            driver = self._driver_of(partition, detached)
            if detached.has_early_settings or (detached.has_work and not detached.blocked):
                driver.woken.set()
        self.progress.send()

    def note_copied(self) -> None:
        """Tell the log how far each partition's rejected events have been copied."""
        for number, partition in list(self.partitions.items()):
            offset = partition.least_offset
            waiting = partition.outbox or self.rejected.is_pending(number)
            if number in self.log.copied and not waiting:
                self.log.copied[number] = max(self.log.copied[number], offset)

    @contextlib.contextmanager
    def awaiting(self, request: str) -> Iterator[WriteResults]:
        """Gathers the results of a request's records, as they are applied."""
        try:
            yield self._awaited.setdefault(request, {})
        finally:
            del self._awaited[request]

    # Questions.

    async def on_stream[Result](
        self, partition: Partition, name: str, job: Callable[[StreamSet], Result]
    ) -> Result:
        """Run a job where the stream is, or would be: on the writer, or on a thread of its own."""

        def on_partition() -> Result:
            if name in partition.detached:
                raise Moved
            return job(partition)

        while True:
            with contextlib.suppress(Moved):
                if (detached := partition.detached.get(name)) is None:
                    return await self.on_writer(on_partition)
                return await self.on_detached(partition, detached, lambda it: _caught_up(it, job))

    async def on_detached[Result](
        self,
        partition: Partition,
        detached: DetachedStream,
        job: Callable[[DetachedStream], Result],
    ) -> Result:
        def locked() -> Result:
            with detached.lock:
                if detached.closed:
                    raise Moved
                return job(detached)

        async with self._driver_of(partition, detached).turn:
            # Unlike an executor's threads, anyio's do not keep the process from ending.
            done = asyncio.create_task(
                anyio.to_thread.run_sync(
                    locked, abandon_on_cancel=True, limiter=self._no_thread_limit
                )
            )
            try:
                while not (await asyncio.wait([done], timeout=_INTERRUPT_INTERVAL_S))[0]:
                    if self.handing_over or detached.is_outdated:
                        detached.interrupt()
                return done.result()
            finally:
                done.cancel()
                self.collect(partition)

    # Detached streams.

    def _driver_of(self, partition: Partition, detached: DetachedStream) -> _Driver:
        if detached not in self._drivers:
            self._drivers[detached] = _Driver()
            self._tasks.create_task(self._drive(partition, detached))
        return self._drivers[detached]

    async def _drive(self, partition: Partition, detached: DetachedStream) -> None:
        """Until the stream is taken back: restore it if it failed, else refresh it or catch up."""
        woken = self._drivers[detached].woken
        pauses = growing_pauses()
        refreshed_at = 0.0
        while not detached.closed:
            woken.clear()
            pause = 0.0
            try:
                if detached.failed:
                    await self._go_back(partition, detached)
                    pause = next(pauses)
                elif (now := asyncio.get_running_loop().time()) > refreshed_at + REFRESH_INTERVAL_S:
                    refreshed_at = now
                    if detached.suspension or detached.due():
                        await self.on_detached(partition, detached, DetachedStream.refresh_if_due)
                else:
                    await self._catch_up(partition, detached)
                    pause = REFRESH_INTERVAL_S if detached.blocked or not detached.has_work else 0
            except Moved:
                break
            except (LogUnavailable, LogBroken, StorageUnavailable) as error:
                detached.suspend(f"it cannot read its part of the log: {error}")
                pause = next(pauses)
            if pause:
                await wait_for_event(woken, pause)
            await self.rejected.wait_for_room()
        del self._drivers[detached]

    async def _catch_up(self, partition: Partition, detached: DetachedStream) -> None:
        batch = None
        if detached.needs_log:
            batch = await self.log.fetch(partition.number, detached.cursor.offset)
        if detached.has_work:
            with self._applying():
                await self.on_detached(partition, detached, lambda it: it.catch_up(batch))

    async def _go_back(self, partition: Partition, detached: DetachedStream) -> None:
        """After a fault, the stream starts again from its checkpoint, or from the log's start."""
        saved = await self._store.load(
            partition.number, lambda it: it.restore_stream(detached.name)
        )
        first = Cursor.first(partition.number, self.log.first_offset, partition.cursor.setup)

        def go_back() -> None:
            with detached.lock:
                if not detached.closed:
                    detached.go_back(*saved or (first, None))
                    detached.empty_inbox(partition.cursor)

        async with self._drivers[detached].turn:
            await self.on_writer(go_back)


def _caught_up[Result](detached: DetachedStream, job: Callable[[StreamSet], Result]) -> Result:
    if not detached.suspension:
        detached.catch_up()
    detached.check_not_suspended()
    return job(detached)
