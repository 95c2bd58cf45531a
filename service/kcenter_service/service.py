"""The service as a route sees it: streams and jobs by name, wherever their owner is."""

import asyncio
import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import numpy as np

from kcenter_service.config.limits import is_stream_name
from kcenter_service.errors import BadEvent, NotReady
from kcenter_service.events.places import PlaceChanges, StreamPlaces
from kcenter_service.events.schema import BAD_STREAM_NAME
from kcenter_service.events.table import EventTable
from kcenter_service.jobs.runner import Runner
from kcenter_service.owner.centers_topic import CentersTopic
from kcenter_service.owner.ownership import Ownership
from kcenter_service.owner.pipeline import Pipeline
from kcenter_service.owner.recent import RecentAnswers
from kcenter_service.owner.small_writes import SmallWrites, is_small
from kcenter_service.owner.writes import Applied, Writes
from kcenter_service.peers import Peers
from kcenter_service.proofs import Proofs
from kcenter_service.router.inputs import is_behind
from kcenter_service.router.router import Router
from kcenter_service.streams.answers import Answer, Centers
from kcenter_service.streams.cursor import Mark
from kcenter_service.streams.partition import Partition
from kcenter_service.streams.rejections import Rejection
from kcenter_service.streams.stream import Stream
from kcenter_service.streams.stream_set import Context
from kcenter_service.waiting import retry_until_ready

_LISTED_AT_A_TIME = 200

StreamInfo = dict[str, Any]  # its settings, with its name, its counts and `suspended`


class Service:
    """All that a route may call.

    Methods about one stream are for its owner; see `owner_of`. The others ask every replica.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        ownership: Ownership,
        routers: dict[str, Router],
        centers_topic: CentersTopic | None,
        peers: Peers,
        jobs: Runner,
        context: Context,
        proof_share: float,
    ) -> None:
        self.peers = peers
        self.jobs = jobs
        self.proofs = Proofs(self.ask, context.memory, proof_share)
        self.metrics = context.metrics
        self.wall = context.wall
        self.stopping = False
        # One search with effort at a time: each takes a core, and a copy of its stream.
        self.searching = asyncio.Lock()
        # Likewise for certificates that are asked for, and for reading a job's data.
        self.proving = asyncio.Lock()
        self.submitting = asyncio.Lock()
        self._pipeline = pipeline
        self._ownership = ownership
        self._routers = routers
        self._centers_topic = centers_topic
        self._memory = context.memory
        self._writes = Writes(pipeline, context, self._events_topic_ends)
        self._small_writes = SmallWrites(self.check_here, self._write_checked)
        self._recent = RecentAnswers()

    # Where a stream is.

    def owns(self, name: str) -> bool:
        return self._ownership.owns(name)

    async def owner_of(self, name: str) -> str | None:
        """The URL of the replica that has a stream or a job, or None for this one."""
        if self._ownership.owned is None:
            self._ownership.check_assigned()
        if self.owns(name):
            return None
        return await self.peers.owner_of(self._ownership.partition_of(name))

    def check_owns(self, numbers: list[int]) -> None:
        if not self._ownership.check_assigned().issuperset(numbers):
            raise NotReady("it does not have these partitions; if this lasts, check `advertise`")

    def _ready_partition(self, name: str, allow_halted: bool = False) -> Partition:
        """The partition that holds a stream. Raises `NotReady` unless it can answer now."""
        partition = self._ownership.partition(self._ownership.partition_of(name))
        topic = partition.cursor.setup.topic_of(name)
        if not (halted := partition.cursor.halted(topic, self.wall())):
            partition.check_inputs_read(topic)
        elif not allow_halted:
            raise NotReady(halted)
        return partition

    async def _wait_for_partition(self, name: str) -> Partition:
        """For what can be done even while the stream's input is halted."""

        async def attempt() -> Partition:
            return self._ready_partition(name, allow_halted=True)

        return await retry_until_ready(attempt)

    # Reading a stream.

    async def ask[Result](self, name: str, question: Callable[[Stream], Result]) -> Result:
        """The question runs on the stream's thread, with the stream whole and at the present."""

        async def attempt() -> Result:
            partition = self._ready_partition(name)
            partition.check_current(name)
            return await self._pipeline.on_stream(
                partition, name, lambda it: it.ask(name, question)
            )

        return await retry_until_ready(attempt)

    async def answer(self, name: str) -> tuple[Answer, bool]:
        """With whether it is an earlier one, as it may be by a moment while ingest is busy."""
        started = time.perf_counter()

        def ingesting() -> bool:
            with contextlib.suppress(NotReady):
                self._ready_partition(name).check_current(name)
                return bool(self._pipeline.applying)
            return False

        answer, earlier = await self._recent.answer(name, partial(self.ask, name), ingesting)
        self.proofs.watch(name)
        if (stream := self.glance(name)) is not None and stream.metrics is not None:
            stream.metrics.queried(time.perf_counter() - started)
        return answer, earlier

    def for_client(self, name: str, answer: Answer, is_earlier: bool = False) -> Centers:
        """The answer as a client gets it, with how far it is behind the stream's input."""
        router = self._routers.get(self._ownership.setup.topic_of(name) or "")
        has_unread = router is not None and is_behind(answer.offsets, router.end_offsets)
        catching_up = is_earlier or has_unread or self.input_problem(name) is not None
        lag = 0.0 if router is None else router.input.lag_s(answer.offsets)
        return answer.describe(catching_up, round(lag, 1))

    def input_problem(self, name: str) -> str | None:
        """Why the stream's new events cannot be read, if they cannot."""
        if not self._pipeline.log.reachable:
            return "the broker does not answer"
        topic = self._ownership.setup.topic_of(name) or ""
        stuck = self._routers[topic].problems if topic in self._routers else {}
        causes = (f"partition {n} of {topic} is stuck: {why}" for n, why in stuck.items())
        return next(causes, None)

    def glance(self, name: str) -> Stream | None:
        """The stream as it is, if it is here. Another thread may be changing it."""
        partition = self._pipeline.partitions.get(self._ownership.partition_of(name))
        return partition.find(name) if partition is not None and self.owns(name) else None

    async def describe(self, name: str) -> StreamInfo:
        """It does not wait for a stream that is busy or suspended."""
        partition = await self._wait_for_partition(name)
        return await self._pipeline.on_writer(_info_of, partition, name)

    async def places(self, name: str) -> StreamPlaces:
        """It does not wait for a stream that is busy or suspended."""
        await self.describe(name)  # which raises if there is no such stream
        partition = await self._wait_for_partition(name)
        stream = await self._pipeline.on_writer(partition.find, name)
        return {} if stream is None else stream.places

    async def rejections(self, name: str) -> list[Rejection]:
        partition = await self._wait_for_partition(name)
        if not (rejections := await self._pipeline.on_writer(partition.rejections.of, name)):
            await self.describe(name)  # which raises if there is no such stream
        return rejections

    # Writing.

    async def configure(self, name: str, update: dict[str, Any], reset: bool = False) -> bool:
        """True if the stream is new."""
        with self._recent.writing():
            partition = await self._wait_for_partition(name)
            return await self._writes.configure(partition, name, update, reset)

    async def place(self, name: str, places: PlaceChanges) -> bool:
        """True if the stream is new."""
        with self._recent.writing():
            return await self._writes.place(await self._wait_for_partition(name), name, places)

    async def delete(self, name: str) -> None:
        with self._recent.writing():
            await self._writes.delete(await self._wait_for_partition(name), name)

    async def _events_topic_ends(self) -> dict[int, int]:
        router = self._routers.get(self._ownership.setup.topic or "")
        return {} if router is None else await router.input.survey()

    async def write(self, events: EventTable) -> Counter[str]:
        """Write all the events or, if one is bad, none. Returns how many had each outcome."""
        bad_names = [code for code, name in enumerate(events.streams) if not is_stream_name(name)]
        if bad_names and events:
            raise BadEvent(int(np.isin(events["stream"], bad_names).argmax()), *BAD_STREAM_NAME)
        if len(events) > 1:
            events["row"] = np.arange(len(events), dtype=np.int32)
        shares = await retry_until_ready(partial(self._by_owner, events))
        if len(shares) > 1:  # each owner checks its share before any of them writes
            await _earliest_bad_event([self._send(*share, "check") for share in shares.items()])
        outcomes = [await self._send(*share, "write") for share in shares.items()]
        return sum(map(Counter, outcomes), Counter())

    async def _by_owner(self, events: EventTable) -> dict[str | None, EventTable]:
        codes = defaultdict(list)
        for code, name in enumerate(events.streams if events else ()):
            codes[await self.owner_of(name)].append(code)
        if len(codes) == 1:
            return dict.fromkeys(codes, events)
        return {
            url: events.take(np.isin(events["stream"], c)).trimmed() for url, c in codes.items()
        }

    async def _send(self, url: str | None, events: EventTable, route: str) -> dict[str, int]:
        if url is not None:
            return await self.peers.call(url, route, events, dict[str, int])
        return await (self.check_here if route == "check" else self.write_here)(events)

    async def check_here(self, events: EventTable) -> dict[str, int]:
        """Returns the bytes that each stream will need for them."""

        async def check(name: str, own: EventTable) -> tuple[str, int]:
            partition = await self._wait_for_partition(name)
            return name, await self._writes.check(partition, name, own)

        return dict(await _earliest_bad_event([check(*share) for share in events.by_stream()]))

    async def write_here(self, events: EventTable) -> dict[str, int]:
        if is_small(events):
            return dict(await self._small_writes.write(events))
        applied = await self._write_checked(events, await self.check_here(events))
        return dict(applied.counts())

    async def _write_checked(self, events: EventTable, needed: dict[str, int]) -> Applied:
        numbers = np.array([self._ownership.partition_of(name) for name in events.streams])
        parts = []
        with self._memory.reserving(needed), self._recent.writing():
            for number in sorted(set(numbers.tolist())):
                share = (
                    events
                    if len(numbers) == 1
                    else events.take(numbers[events["stream"]] == number)
                )
                if share:
                    parts.append(await self._writes.write(self._ownership.partition(number), share))
        return Applied.concat(parts)

    # Every replica.

    async def from_every_owner[Result](
        self,
        route: str,
        here: Callable[[list[int]], Awaitable[list[Result]]],
        kind: type[Result],
        **query: str | int,
    ) -> list[Result]:
        """What `here` gives for this replica's partitions, and a peer route for each other's."""
        owned = self._ownership.check_assigned()
        items = await here(sorted(owned))
        for url, numbers in (await self.peers.owners_beside(owned)).items():
            items += await self.peers.call(url, route, numbers, list[kind], query)  # type: ignore[valid-type]
        return items

    async def list_streams(self) -> list[StreamInfo]:
        gather = partial(self.from_every_owner, "streams", self.streams_here, StreamInfo)
        return sorted(await retry_until_ready(gather), key=lambda info: info["name"])

    async def streams_here(self, numbers: list[int]) -> list[StreamInfo]:
        infos: list[StreamInfo] = []
        for partition in map(self._ownership.partition, numbers):
            names = list({*partition.streams.copy(), *partition.detached.copy()})
            for start in range(0, len(names), _LISTED_AT_A_TIME):
                some = names[start : start + _LISTED_AT_A_TIME]
                infos += await self._pipeline.on_writer(_infos_of, partition, some)
        return infos

    async def latest_rejections(self) -> list[Rejection]:
        """One for each name that has any, whether or not it is a stream's. The newest first."""
        gather = partial(self.from_every_owner, "rejections", self.rejections_here, Rejection)
        return sorted(await retry_until_ready(gather), key=lambda rejection: -rejection.time)

    async def rejections_here(self, numbers: list[int]) -> list[Rejection]:
        latest: list[Rejection] = []
        for partition in map(self._ownership.partition, numbers):
            latest += await self._pipeline.on_writer(partition.rejections.latest_of_each)
        return latest

    async def marks(self, topic: str, generation: str, number: int) -> list[Mark]:
        """How far each partition of the stream log has one partition of an input."""
        here = partial(self.marks_here, topic, generation, number)
        query: dict[str, Any] = {"topic": topic, "generation": generation, "number": number}
        return await self.from_every_owner("marks", here, Mark, **query)

    async def marks_here(
        self, topic: str, generation: str, number: int, numbers: list[int]
    ) -> list[Mark]:
        marks = []
        for partition in map(self._ownership.partition, numbers):
            if (known := partition.cursor.marks_of(topic, generation)) is None:
                raise NotReady("the replicas' bindings differ; give them all the same config file")
            marks.append(known.get(number, Mark()))
        return marks

    # Health.

    def check_ready(self) -> None:
        """Raises unless this replica can answer for its partitions, with all their inputs."""
        for number in self._ownership.check_assigned():
            partition = self._ownership.partition(number)
            for topic in self._routers:
                if not (halted := partition.cursor.halted(topic, self.wall())):
                    partition.check_inputs_read(topic)
                elif topic == partition.cursor.setup.topic:  # a bound one only degrades it
                    raise NotReady(halted)
        if not self._pipeline.log.reachable:
            raise NotReady("the broker has not answered for some seconds, so answers may be stale")

    def problems(self) -> list[str]:
        """What is wrong, although the rest of this replica works."""
        problems: list[str] = []
        for partition in list(self._pipeline.partitions.values()):
            problems += partition.suspensions().values()
            halts = (partition.cursor.halted(topic, self.wall()) for topic in self._routers)
            problems += (halted for halted in halts if halted and halted not in problems)
        for topic, router in self._routers.items():
            problems += (
                f"partition {n} of {topic} is stuck: {why}" for n, why in router.problems.items()
            )
        if self._centers_topic is not None:
            problems += dict.fromkeys(self._centers_topic.problems.values())
        problems += self.peers.problems
        return problems + list(filter(None, [self._pipeline.rejected.problem]))


def _info_of(partition: Partition, name: str) -> StreamInfo:
    def info(stream: Stream) -> StreamInfo:
        detached = partition.detached.get(name)
        suspended = None if detached is None else detached.suspension
        own = {"name": name, "live_points": stream.live_points, "suspended": suspended}
        counts = {kind: each.count for kind, each in stream.places.items()}
        own |= {"site_count": counts.get("sites", 0), "fixed_count": counts.get("fixed", 0)}
        return stream.settings.model_dump() | own

    if name in partition.detached:
        return info(partition.find(name) or partition.new_stream(name))
    return partition.ask(name, info)


def _infos_of(partition: Partition, names: list[str]) -> list[StreamInfo]:
    return [
        _info_of(partition, name)
        for name in names
        if name in partition.streams or name in partition.detached
    ]


async def _earliest_bad_event[Result](checks: list[Awaitable[Result]]) -> list[Result]:
    """Their results. If some find bad events, the one in the earliest row is raised."""
    if len(checks) == 1:
        return [await checks[0]]
    results = await asyncio.gather(*checks, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise min(errors, key=lambda error: error.row if isinstance(error, BadEvent) else -1)
    return [result for result in results if not isinstance(result, BaseException)]
