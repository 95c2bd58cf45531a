"""Reads the log into the state, and lets the event loop ask the state questions.

One writer thread does all decoding and clustering, so the state needs no locks and the event loop
never waits on a kernel. The next batch is read only once the last is applied: a backlog stays in
the log.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from kcenter_service.log.base import Log
from kcenter_service.streams.applier import apply_batch
from kcenter_service.streams.errors import NotReady
from kcenter_service.streams.state import State

REFRESH_INTERVAL_S = 0.9
_PATIENCE_S = 2.0
_REFRESH_CHUNK = 50

Result = TypeVar("Result")
logger = logging.getLogger(__name__)


class Pipeline:
    def __init__(self, log: Log, state: State) -> None:
        self.log = log
        self.state = state
        self.ready = asyncio.Event()
        self._writer = ThreadPoolExecutor(1, "kcenter-writer")
        self._progress = asyncio.Condition()

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        await self.log.open()
        try:
            yield
        finally:
            await self.log.close()
            self._writer.shutdown(cancel_futures=True)

    async def on_writer(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._writer, job)

    async def ask(self, question: Callable[[State], Result]) -> Result:
        """Between two batches, and never of a state that is only partly rebuilt."""
        if not self.ready.is_set():
            try:
                await asyncio.wait_for(self.ready.wait(), _PATIENCE_S)
            except TimeoutError:
                raise NotReady(self.why_not_ready) from None
        return await self.on_writer(partial(question, self.state))

    @property
    def why_not_ready(self) -> str:
        return f"rebuilding the streams from the log, {self.lag} records to go; try again shortly"

    @property
    def partitions(self) -> list[int]:
        return sorted(self.log.end_offsets)

    def _lag_of(self, partition: int) -> int:
        return max(0, self.log.end_offsets[partition] - self.state.offsets.get(partition, 0))

    @property
    def lag(self) -> int:
        """The records that are in the log and not yet applied."""
        return sum(map(self._lag_of, self.partitions))

    @property
    def catching_up(self) -> bool:
        return self.lag > 0 or not self.log.reachable

    async def applied(self, offsets: dict[int, int]) -> None:
        async with self._progress:
            await self._progress.wait_for(
                lambda: all(self.state.offsets.get(p, 0) >= end for p, end in offsets.items())
            )

    async def consume(self) -> None:
        while True:
            for batch in await self.log.read():
                rejected = await self.on_writer(partial(apply_batch, self.state, batch))
                async with self._progress:
                    self._progress.notify_all()
                await self.log.set_aside(batch, rejected)

    async def keep_fresh(self) -> None:
        def refresh(names: list[str]) -> None:
            for name in names:
                self.state.refresh(name)

        while True:
            started = time.monotonic()
            for partition in self.partitions:
                self.state.metrics.consumer_lag.labels(partition).set(self._lag_of(partition))
            self.state.metrics.log_reachable.set(self.log.reachable)
            if self.ready.is_set():
                names = await self.on_writer(lambda: list(self.state.streams))
                for start in range(0, len(names), _REFRESH_CHUNK):
                    await self.on_writer(partial(refresh, names[start : start + _REFRESH_CHUNK]))
            await asyncio.sleep(max(0.1, started + REFRESH_INTERVAL_S - time.monotonic()))
