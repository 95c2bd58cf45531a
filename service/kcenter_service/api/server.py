"""Runs a replica and its HTTP server together, until one part fails or they are told to stop."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import Callable, Iterator

import uvicorn

from kcenter_service.api.app import create_app
from kcenter_service.api.wiring import Parts
from kcenter_service.checkpoints.shelf import Shelf
from kcenter_service.cluster.mirror import Mirror
from kcenter_service.cluster.peers import Peers
from kcenter_service.cluster.replica import Replica
from kcenter_service.cluster.upkeep import keep_fresh, keep_time_moving
from kcenter_service.cluster.writes import Writes
from kcenter_service.jobs.archive import Archive
from kcenter_service.jobs.attempt import Allowance
from kcenter_service.jobs.runner import JobLimits, Runner
from kcenter_service.log.base import Log
from kcenter_service.log.kafka import KafkaLog
from kcenter_service.log.sqlite import SqliteLog
from kcenter_service.settings import Settings, revealed
from kcenter_service.storage import storage_at
from kcenter_service.streams.checkpointer import Checkpointer
from kcenter_service.streams.ownership import Ownership
from kcenter_service.streams.pipeline import Pipeline
from kcenter_service.streams.state import Defaults, State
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
        log: Log = SqliteLog(settings.data_dir, wall)
        if settings.kafka is not None:
            log = KafkaLog(settings.writer(), settings.own_url(port), settings.session_timeout)
        defaults = Defaults(settings.defaults, settings.max_streams)
        pipeline = self.pipeline = Pipeline(log, State(defaults, wall, settings.memory_budget))
        storage = storage_at(settings.store or str(settings.data_dir))
        shelf = Shelf(storage, log.name)
        self._checkpointer = Checkpointer(pipeline, shelf, settings.checkpoint_interval)
        ownership = Ownership(pipeline, self._checkpointer, settings.skip_lost_records)
        token = revealed(settings.token)
        peers = Peers(pipeline, ownership, settings.allowed_peers, token, settings.trust())
        self.replica = Replica(pipeline, ownership, peers, Mirror(pipeline, ownership, peers))
        each = Allowance(settings.job_timeout, settings.job_memory)
        limits = JobLimits(settings.job_workers, each, settings.job_ttl)
        jobs = Runner(Archive(storage, log.name), ownership, pipeline.state.metrics, limits, wall)
        self.parts = Parts(self.replica, Writes(self.replica), jobs, lambda: self.stopping)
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
        if token is None and not settings.on_loopback:
            logger.warning("anyone who can reach %s may read and change every stream", self.url)

    def stop(self) -> None:
        """Finish the requests in progress, checkpoint, then return from `run`. For any thread."""
        self._http.should_exit = True

    @property
    def stopping(self) -> bool:
        return self._http.should_exit

    async def _announce(self) -> None:
        await self.replica.ownership.ready.wait()
        logger.info("ready at %s (API docs at %s/docs)", self.url, self.url)
        await asyncio.Future()

    async def run(self) -> None:
        with self._socket:
            async with self.pipeline.opened(), contextlib.aclosing(self.replica.peers):
                await self.pipeline.on_writer(warm_up)
                await self._serve()

    async def _serve(self) -> None:
        replica = self.replica
        http = asyncio.create_task(self._http.serve([self._socket]))
        loops = (
            replica.ownership.serve(),
            self.pipeline.consume(),
            replica.mirror.keep_following(),
            self._checkpointer.keep_saving(),
            self.parts.writes.keep_partitions_informed(),
            self.parts.jobs.keep_running(),
            keep_fresh(replica),
            keep_time_moving(replica),
            self._announce(),
        )
        workers = [asyncio.create_task(loop) for loop in loops]
        done, _ = await asyncio.wait([http, *workers], return_when=asyncio.FIRST_COMPLETED)
        self.stop()
        failed = self._http.force_exit = any(task.done() for task in workers)
        try:
            if not failed:  # or the state may be half changed, and must not be saved
                await replica.ownership.leave()
        finally:
            for task in workers:
                task.cancel()
            await asyncio.wait([http, *workers])
        for task in done:
            if (error := task.exception()) is not None:
                raise _first_cause(error)
