"""Runs the pipeline and the HTTP server together, until one fails or they are told to stop."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import Callable, Iterator

import uvicorn

from kcenter_service.api.app import create_app
from kcenter_service.api.guards import is_loopback
from kcenter_service.api.wiring import Parts
from kcenter_service.log.base import Log
from kcenter_service.log.kafka import KafkaLog
from kcenter_service.log.kafka_writer import KafkaWriter
from kcenter_service.log.sqlite import SqliteLog
from kcenter_service.settings import Settings
from kcenter_service.streams.pipeline import Pipeline
from kcenter_service.streams.state import State
from kcenter_service.streams.warm_up import warm_up
from kcenter_service.streams.writes import Writes

logger = logging.getLogger(__name__)


class _Http(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's: uvicorn would end the process before the log is closed."""
        yield


def _log_for(settings: Settings, wall: Callable[[], float]) -> Log:
    if settings.kafka is None:
        return SqliteLog(settings.data_dir, wall)
    writer = KafkaWriter(settings.kafka, settings.topic, settings.partitions)
    return KafkaLog(writer, settings.skip_lost_records)


class Server:
    """Binds its port when it is made, so that `url` is known and a clash shows at once."""

    def __init__(self, settings: Settings, wall: Callable[[], float] = time.time) -> None:
        host, six = settings.host, ":" in settings.host
        family = socket.AF_INET6 if six else socket.AF_INET
        self._socket = socket.create_server((host, settings.port), family=family, backlog=2048)
        # Accepted connections inherit this. Without it each response waits for a delayed ACK.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{host}]' if six else host}:{self._socket.getsockname()[1]}"
        self.pipeline = Pipeline(_log_for(settings, wall), State(settings.defaults, wall))
        self._writes = Writes(self.pipeline)
        app = create_app(
            Parts(self.pipeline, self._writes, lambda: self.stopping), is_loopback(host)
        )
        self._http = _Http(
            uvicorn.Config(
                app, lifespan="off", log_config=None, access_log=False, timeout_graceful_shutdown=10
            )
        )
        if not is_loopback(host):
            logger.warning("anyone who can reach %s may read and change every stream", self.url)

    def stop(self) -> None:
        """Finish the requests in progress, then return from `run`. Any thread may call this."""
        self._http.should_exit = True

    @property
    def stopping(self) -> bool:
        return self._http.should_exit

    async def _announce(self) -> None:
        await self.pipeline.ready.wait()
        logger.info("ready at %s (API docs at %s/docs)", self.url, self.url)

    async def run(self) -> None:
        with self._socket:
            async with self.pipeline.opened():
                await self.pipeline.on_writer(warm_up)
                await self._serve()

    async def _serve(self) -> None:
        pipeline = self.pipeline
        http = asyncio.create_task(self._http.serve([self._socket]))
        loops = pipeline.consume(), pipeline.keep_fresh(), self._writes.keep_partitions_informed()
        workers = [asyncio.create_task(loop) for loop in loops]
        announcement = asyncio.create_task(self._announce())
        done, _ = await asyncio.wait([http, *workers], return_when=asyncio.FIRST_COMPLETED)
        self.stop()
        for task in (announcement, *workers):
            task.cancel()
        await asyncio.wait([http, announcement, *workers])
        for task in done:
            task.result()
