"""Runs a replica and its HTTP server together, until one part fails or they are told to stop."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from kcenter_service.cluster.upkeep import keep_fresh, keep_time_moving
from kcenter_service.cluster.writes import Writes
from kcenter_service.config.server import Settings
from kcenter_service.http.app import create_app
from kcenter_service.http.assembly import Assembly
from kcenter_service.http.wiring import Parts
from kcenter_service.streams.warm_up import warm_up

logger = logging.getLogger(__name__)


class _Http(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's: uvicorn would end the process before the log is closed."""
        yield


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    # Accepted connections inherit this. Without it each response waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class Server:
    def __init__(
        self, settings: Settings, listener: socket.socket, wall: Callable[[], float] = time.time
    ) -> None:
        self._socket, port = listener, listener.getsockname()[1]
        self.url = settings.url(settings.host, port)
        self._writer = ThreadPoolExecutor(1, "kcenter-writer")
        assembly = Assembly(settings, settings.own_url(port), wall, self._writer)
        self.replica = assembly.replica()
        self.pipeline = self.replica.pipeline
        bound = list(map(assembly.replica, settings.bound_topics))
        jobs = assembly.jobs(self.replica)
        self.parts = Parts(self.replica, bound, Writes(self.replica), jobs, lambda: self.stopping)
        config = uvicorn.Config(
            create_app(self.parts, settings),
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=10,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        config.load()
        self._http = _Http(config)
        if settings.token is None and not settings.on_loopback:
            logger.warning("anyone who can reach %s may read and change every stream", self.url)

    def stop(self) -> None:
        """Finish the requests in progress, checkpoint, then return from `run`. For any thread."""
        self._http.should_exit = True

    @property
    def stopping(self) -> bool:
        return self._http.should_exit

    def is_ready(self) -> bool:
        return all(replica.ownership.ready.is_set() for replica in self.parts.replicas)

    async def _announce(self) -> None:
        for replica in self.parts.replicas:
            await replica.ownership.ready.wait()
        logger.info("ready at %s (API docs at %s/docs)", self.url, self.url)
        await asyncio.Future()

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as resources:
            resources.enter_context(self._socket)
            resources.callback(self._writer.shutdown, cancel_futures=True)
            for replica in self.parts.replicas:
                await resources.enter_async_context(replica.pipeline.opened())
                resources.push_async_callback(replica.peers.aclose)
            await self.pipeline.on_writer(warm_up)
            await self._serve()

    async def _serve(self) -> None:
        replicas = self.parts.replicas
        http = asyncio.create_task(self._http.serve([self._socket]))
        loops = [
            self.parts.writes.keep_partitions_informed(),
            self.parts.jobs.keep_running(),
            keep_time_moving(self.replica),
            self._announce(),
        ]
        for replica in replicas:
            loops += [replica.ownership.serve(), replica.pipeline.consume()]
            loops += [replica.mirror.keep_following(), keep_fresh(replica)]
        workers = [asyncio.create_task(loop) for loop in loops]
        done, _ = await asyncio.wait([http, *workers], return_when=asyncio.FIRST_COMPLETED)
        self.stop()
        failed = self._http.force_exit = any(task.done() for task in workers)
        try:
            if not failed:  # or the state may be half changed, and must not be saved
                await asyncio.gather(*(replica.ownership.leave() for replica in replicas))
        finally:
            for task in workers:
                task.cancel()
            await asyncio.wait([http, *workers])
        for task in done:
            if (error := task.exception()) is not None:
                raise _first_cause(error)
