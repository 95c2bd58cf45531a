"""The router of one input topic: fetch, decode, split by stream, append to the stream log, commit.

It keeps no state of its own. After any error it starts again from its group's commit, and the
owners drop what they have had before. Routers share an input's partitions through that group, so
decoding, which is most of the cost, spreads over the replicas.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import KafkaError

from kcenter_service.config.bindings import fingerprint
from kcenter_service.config.server import Settings
from kcenter_service.errors import NotReady
from kcenter_service.events.records import Halted, Setup, encode
from kcenter_service.events.table import EventTable
from kcenter_service.log.base import WATCH_INTERVAL_S, Batch, LogBroken, LogUnavailable
from kcenter_service.log.cluster import Commit
from kcenter_service.log.kafka import stream_log_name
from kcenter_service.log.reader import GroupReader
from kcenter_service.metrics import Metrics
from kcenter_service.router.inputs import Input
from kcenter_service.router.route import Route
from kcenter_service.router.start import CommitNote, InputHalted, Owners, find_start
from kcenter_service.waiting import growing_pauses

GROUP_PROTOCOL = "kcenter-router"

_COMMIT_INTERVAL_S = 1
_PROGRESS_INTERVAL_S = 0.25  # for log partitions that get no events
_FEW_PROGRESS_RECORDS = 100  # with more, that interval grows
_APPEND_INTERVAL_S = 0.025  # at least, since each append has a fixed cost
_QUIET_START_S = 15
# In a backlog, the router gathers this many events, and more for each stream, before it appends.
_GATHERED_EVENTS = 24_000
_GATHERED_PER_STREAM = 200
_GATHERED_BYTES = 16 << 20

logger = logging.getLogger(__name__)


class _Assignor(RoundRobinPartitionAssignor):  # type: ignore[misc]
    """Has a name of its own, so that the broker keeps replicas from before 0.3 out of the group."""

    name = GROUP_PROTOCOL


class Router:
    """Routes the partitions of one input that its consumer group gives to this replica."""

    def __init__(
        self,
        input: Input,
        owners: Owners,
        settings: Settings,
        metrics: Metrics,
        wall: Callable[[], float],
    ) -> None:
        self.input = input
        self.problems: dict[int, str] = {}  # why partitions are not being routed
        self._owners = owners
        self._skip_lost = settings.skip_lost_records
        self._log_name = stream_log_name(settings.topic)
        self._metrics = metrics
        self._wall = wall
        self._reader = GroupReader(input.cluster, input.name, input.group, settings.session_timeout)
        self._thread = ThreadPoolExecutor(1, "kcenter-router")
        self._routes: dict[int, Route] = {}
        self._watchers: dict[int, asyncio.Task[None]] = {}
        self._committed: dict[int, Commit] = {}
        self._setup: Setup | None = None  # the latest that it has written to the stream log
        self._told_all_at = 0.0
        self._streams_seen = 0

    async def open(self) -> None:
        await self.input.open()
        self._producer = await self.input.cluster.producer(self._log_name)
        await self._reader.open(partition_assignment_strategy=[_Assignor])

    async def run(self) -> None:
        try:
            await self._wait_for_setup()
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self.input.keep_surveying())
                self._tasks.create_task(self._keep_committing())
                with self._reader.joined(self):
                    await self._keep_routing()
        finally:
            self._thread.shutdown(wait=False, cancel_futures=True)

    async def _wait_for_setup(self) -> None:
        """Until then the group may still be that of an earlier release."""
        while True:
            with contextlib.suppress(NotReady):
                await self._owners.setup()
                return
            await asyncio.sleep(0.05)

    @property
    def end_offsets(self) -> dict[int, int]:
        """Of all the input's partitions. Fetches tell of this router's own sooner than surveys."""
        surveyed = self.input.ends.offsets
        fetched = self._reader.end_offsets
        return {p: max(surveyed.get(p, 0), fetched.get(p, 0)) for p in surveyed | fetched}

    # Routing.

    async def _keep_routing(self) -> None:
        pauses = growing_pauses(5)
        while True:
            try:
                await self._fetch_and_decode()
                await self._append()
                pauses = growing_pauses(5)
            except LogUnavailable as error:
                logger.error("cannot route, and will try again: %s", error, extra=self._place())
                for partition in list(self._routes):
                    self.lost_place(partition)
                    self._note_problem(partition, str(error))
                await asyncio.sleep(next(pauses))

    async def _fetch_and_decode(self) -> None:
        """While there is a backlog, go on until the hop through the log is worth its fixed cost."""
        untold = any(route.sent < route.position for route in self._routes.values())
        wait_s = 0.02 if untold else 1.0
        wanted = _GATHERED_EVENTS + _GATHERED_PER_STREAM * self._streams_seen
        streams: set[str] = set()
        events = size = 0
        append_at = time.monotonic() + _APPEND_INTERVAL_S
        while events < wanted and size < _GATHERED_BYTES:
            routes = dict(self._routes)
            if not (batches := await self._reader.read(wait_s)):
                break
            for batch in batches:
                route = routes.get(batch.partition)
                if route is not None and route.position.offset == batch.start:
                    table = await self._decode(batch)
                    route.add(batch, table, self._wall())
                    streams.update(table.streams)
                    events += max(len(table), len(batch.records))
                    size += _sampled_bytes(batch)
            wait_s = max(0, append_at - time.monotonic())
        self._streams_seen = len(streams) or self._streams_seen

    async def _decode(self, batch: Batch) -> EventTable:
        """On the event loop if that is quick: threads that take turns at the GIL cost more."""
        decoder = self.input.decoder
        await asyncio.sleep(0)  # in a backlog, nothing else lets a query in
        table = decoder.decode_quickly(batch.records)
        return await self._decode_on_thread(batch) if table is None else table

    async def _decode_on_thread(self, batch: Batch) -> EventTable:
        """While the records need a schema registry that is away, the whole input waits."""
        pauses = growing_pauses(5)
        cause = None
        while True:
            try:
                table = await self._on_thread(self.input.decoder.decode, batch.records)
            except LogUnavailable as error:
                self._note_problem(batch.partition, cause := str(error))
                await asyncio.sleep(next(pauses))
                continue
            if cause is not None and self.problems.get(batch.partition) == cause:
                del self.problems[batch.partition]
            return table

    async def _append(self) -> None:
        # The largest first: a new stream takes its shape from the first events that it gets.
        routes = [route for route in self._routes.values() if route.sent < route.position]
        routes.sort(key=lambda route: -route.waiting_events)
        if not routes or self._setup is None:
            return
        # Telling every log partition of the progress takes a record for each route and partition.
        records = len(routes) * self._setup.partitions
        interval = _PROGRESS_INTERVAL_S * max(1, records / _FEW_PROGRESS_RECORDS)
        is_due = time.monotonic() - self._told_all_at > interval
        has_spare_time = not routes[0].waiting_events and records <= _FEW_PROGRESS_RECORDS
        to_all = is_due or has_spare_time
        if to_all:
            self._told_all_at = time.monotonic()
        await self._send(routes, to_all)

    async def _send(self, routes: list[Route], to_all: bool) -> None:
        arguments = len(self.input.ends.offsets), self.input.surveyed_at, self._wall()
        limit = self._producer.size_limit
        records = await self._on_thread(
            lambda: [r for route in routes for r in route.records(*arguments, limit, to_all)]
        )
        if records:
            await self._producer.send(records)
        for route in routes:
            route.acknowledged = route.sent

    async def _on_thread[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    # Commits.

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_INTERVAL_S)
            await self.commit()
            self._export_metrics()

    async def commit(self) -> None:
        """One that is missed only means that some events are routed twice."""
        if (setup := self._setup) is None:
            return
        generation = setup.inputs[self.input.name].generation
        commits = {}
        for partition, route in self._routes.items():
            epoch, offset, _ = route.acknowledged
            note = CommitNote(setup.first_revision, generation, epoch, route.watch.verified)
            commits[partition] = Commit(offset, msgspec.json.encode(note).decode())
        with contextlib.suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(2 * _COMMIT_INTERVAL_S):
                await self._reader.commit(dict(commits.items() - self._committed.items()))
            self._committed = commits

    def _export_metrics(self) -> None:
        name = self.input.name
        ends = self.end_offsets
        self._metrics.partitions.labels(name).set(len(ends))
        for partition in self._watchers:
            route = self._routes.get(partition)
            halted = self._metrics.partition_halted.labels(name, partition)
            halted.set(partition in self.problems)
            if route is not None:
                offset = route.acknowledged.offset
                self._metrics.applied_offset.labels(name, partition).set(offset)
                lag = max(0, ends.get(partition, 0) - offset)
                self._metrics.consumer_lag.labels(name, partition).set(lag)

    # The group's news, and starting on a partition.

    def assigned(self, partitions: set[int]) -> None:
        for partition in partitions:
            self._watchers[partition] = self._tasks.create_task(self._start_and_watch(partition))

    async def revoked(self) -> None:
        for task in self._watchers.values():
            task.cancel()
        self._watchers = {}
        await self.commit()
        self._routes = {}
        self._committed = {}
        self.problems = {}
        self._metrics.forget_partitions(self.input.name)

    def lost_place(self, partition: int) -> None:
        if partition in self._watchers:
            self._routes.pop(partition, None)
            self._reader.pause(partition)
            for gauge in (self._metrics.applied_offset, self._metrics.consumer_lag):
                gauge.remove(self.input.name, partition)
            self._watchers[partition].cancel()
            self.assigned({partition})

    def _place(self, **more: object) -> dict[str, object]:
        return {"topic": self.input.name, **more}

    def _note_problem(self, partition: int, cause: str) -> None:
        if self.problems.get(partition) != cause:
            logger.error("input halted: %s", cause, extra=self._place(partition=partition))
        self.problems[partition] = cause
        self._metrics.partition_halted.labels(self.input.name, partition).set(1)

    async def _start_and_watch(self, partition: int) -> None:
        assigned_at = time.monotonic()
        pauses = growing_pauses()
        while True:
            try:
                route = await self._start(partition)
                break
            except NotReady as error:  # the owners are still taking over, or cannot be reached
                if time.monotonic() - assigned_at < _QUIET_START_S:
                    await asyncio.sleep(0.05)
                    continue
                self._note_problem(partition, str(error))
                await asyncio.sleep(1)
            except InputHalted as error:
                if self.problems.get(partition) != str(error):
                    await self._tell_owners(partition, error)
                await asyncio.sleep(next(pauses))
            except (LogUnavailable, LogBroken) as error:
                self._note_problem(partition, str(error))
                await asyncio.sleep(next(pauses))
        self.problems.pop(partition, None)
        self._routes[partition] = route
        self._reader.resume(partition, route.position.offset)
        replaced = False
        while not replaced:
            await asyncio.sleep(WATCH_INTERVAL_S)
            replaced = await route.watch.finds_replaced(
                self.input.topic, partition, route.position.offset, bool(self.input.bindings)
            )
        self.lost_place(partition)

    async def _tell_owners(self, partition: int, error: InputHalted) -> None:
        halted = Halted(self.input.name, partition, error.generation, error.epoch, str(error))
        assert self._setup is not None
        with contextlib.suppress(LogUnavailable):
            await self._append_to_all(halted, self._setup.partitions)
            self._note_problem(partition, str(error))

    async def _append_to_all(self, record: Setup | Halted, log_partitions: int) -> None:
        records = [encode(record, number) for number in range(log_partitions)]
        await self._producer.send(records)

    async def _start(self, partition: int) -> Route:
        # 1. The owners must know the generation before they get its events.
        setup = await self._owners.setup()
        ours = setup.inputs.get(self.input.name)
        if ours is None or (
            self.input.bindings and ours.fingerprint != fingerprint(self.input.bindings)
        ):
            raise NotReady(
                "another replica has since started with other bindings; restart this one"
            )
        if self._setup != setup:
            await self._append_to_all(setup, setup.partitions)
            self._setup = setup
        # 2. Find where the stream log ends for this partition.
        start, last_record, skipped = await find_start(
            self.input, partition, setup, self._owners, self._skip_lost
        )
        if skipped is not None:
            logger.warning("going on without lost records", extra=self._place(partition=partition))
            self._metrics.skipped_records.labels(self.input.name, partition).inc(skipped)
        # 3. Say so before any events, which lifts a halt and opens a new epoch.
        route = Route(
            self.input.name, partition, ours.generation, start, last_record, setup.partitions
        )
        await self._send([route], to_all=True)
        return route


def _sampled_bytes(batch: Batch) -> int:
    """About the size of its values."""
    step = 1 + len(batch.records) // 64
    return step * sum(len(record.value or b"") for record in batch.records[::step])
