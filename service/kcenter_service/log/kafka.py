"""A Kafka topic as the log, shared with other replicas through the consumer group.

The group's committed offsets never decide where to read: a partition stays paused until its owner
has a state for it, and resumes where that state ends.
"""

import asyncio
import contextlib
from collections.abc import Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from kcenter_service.log.base import (
    HANDOVER_S,
    Batch,
    LogUnavailable,
    Outgoing,
    Owner,
    Record,
)
from kcenter_service.log.kafka_access import stop_client
from kcenter_service.log.kafka_fetch import Fetcher, unreadable
from kcenter_service.log.kafka_group import Group, Membership
from kcenter_service.log.kafka_rejected import RejectedCopies
from kcenter_service.log.kafka_writer import KafkaWriter

_PROBE_TIMEOUT_S = 10
_SURVEY_INTERVAL_S = 1


class KafkaLog(ConsumerRebalanceListener):  # type: ignore[misc]
    shared = True

    def __init__(self, writer: KafkaWriter, membership: Membership, name: str) -> None:
        self.name, self.topic = name, membership.topic
        self._writer, self._membership = writer, membership
        self._resources = contextlib.AsyncExitStack()
        self._probing = asyncio.Lock()
        self.partitions: list[int] = []
        self.end_offsets: dict[int, int] = {}

    async def open(self) -> None:
        access, session_s = self._writer.access, self._membership.session_s
        options = access.options | {
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "isolation_level": "read_committed",
            # A fetch that waits on idle partitions holds up the next one for the busy.
            "fetch_max_wait_ms": 100,
        }
        async with contextlib.AsyncExitStack() as resources:
            await self._writer.open()
            resources.push_async_callback(self._writer.close)
            if self.topic != self._writer.topic:
                await self._writer.check_exists(self.topic)
            self._consumer = AIOKafkaConsumer(
                group_id=self._membership.group,
                session_timeout_ms=int(session_s * 1000),
                heartbeat_interval_ms=int(session_s * 100),
                rebalance_timeout_ms=int((HANDOVER_S + session_s) * 1000),
                max_partition_fetch_bytes=4 << 20,  # several Arrow records at a time
                **options,
            )
            # It looks at single records. The broker sends a first batch whole, whatever the limit.
            self._probe = AIOKafkaConsumer(max_partition_fetch_bytes=1024, **options)
            for client in (self._probe, self._consumer):
                resources.push_async_callback(stop_client, client)
                with access.reaching():
                    await client.start()
            self.max_record_bytes = self._writer.max_record_bytes
            self._fetcher = Fetcher(self._consumer, self.topic)
            self._group = Group(self._consumer, self._writer, self._membership)
            self._rejected = RejectedCopies(self._writer, self._group)
            self.partitions = await self._writer.partitions(self.topic)
            resources.push_async_callback(self._group.commit)
            self._resources = resources.pop_all()

    async def close(self) -> None:
        await self._resources.aclose()

    async def serve(self, owner: Owner) -> None:
        self._owner = owner
        self._consumer.subscribe([self.topic], listener=self)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._group.keep_confirming())
            tasks.create_task(self._rejected.keep_flushing())
            tasks.create_task(self._keep_surveying())

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._fetcher.stop_all()
        await self._owner.revoked()
        await self._group.commit()
        self._group.assign(set())

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        """It must not await: records would flow meanwhile, and heartbeats would not."""
        numbers = {partition.partition for partition in assigned}
        self._fetcher.stop_all()
        self._group.assign(numbers)
        self._learn_of(*numbers, *self._consumer.partitions_for_topic(self.topic) or ())
        self.end_offsets = {}
        self._owner.assigned(numbers)

    def _learn_of(self, *partitions: int) -> None:
        self.partitions = list(range(max([*self.partitions, *partitions]) + 1))

    async def _keep_surveying(self) -> None:
        """Fetches say nothing of added partitions, nor of how far a paused one has grown."""
        while True:
            await asyncio.sleep(_SURVEY_INTERVAL_S)
            with contextlib.suppress(LogUnavailable), self._writer.access.reaching():
                async with asyncio.timeout(_PROBE_TIMEOUT_S):
                    self._learn_of(*await self._writer.partitions(self.topic))
                    owned = [TopicPartition(self.topic, number) for number in self.end_offsets]
                    ends = await self._probe.end_offsets(owned)
                self._note_ends({partition.partition: end for partition, end in ends.items()})

    def _note_ends(self, ends: dict[int, int]) -> None:
        for number in ends.keys() & self.end_offsets.keys():
            self.end_offsets[number] = max(self.end_offsets[number], ends[number])

    @property
    def reachable(self) -> bool:
        return self._group.current

    @property
    def may_answer(self) -> bool:
        return self._group.current or self._group.alone_in_an_outage(self.partitions)

    async def owners(self) -> dict[int, str]:
        return {partition: url for partition, (_, url) in (await self._group.committed()).items()}

    async def extent(self, number: int) -> range:
        await self._group.confirmed.wait()
        partition = TopicPartition(self.topic, number)
        with self._writer.access.reaching():
            async with asyncio.timeout(_PROBE_TIMEOUT_S):
                start = (await self._probe.beginning_offsets([partition]))[partition]
                end = (await self._probe.end_offsets([partition]))[partition]
        self.end_offsets[number] = end
        self._group.offsets[number] = min(self._group.offsets.get(number, 0), end)
        return range(start, end)

    def was_read(self, partition: int) -> bool:
        return self._group.offsets[partition] > 0

    async def record_at(self, number: int, offset: int) -> Record:
        partition = TopicPartition(self.topic, number)
        async with self._probing:
            self._probe.assign([partition])
            self._probe.seek(partition, offset)
            try:
                with self._writer.access.reaching():
                    async with asyncio.timeout(_PROBE_TIMEOUT_S):
                        try:
                            record: Record = await self._probe.getone(partition)
                        except UnicodeDecodeError:
                            record = unreadable(partition, offset)
            finally:
                self._probe.pause(partition)
        return record

    def resume(self, partition: int, offset: int) -> None:
        self._fetcher.resume(partition, offset)

    def pause(self, partition: int) -> None:
        self._fetcher.stop(partition)

    async def read(self) -> list[Batch]:
        batches = await self._fetcher.read(self._owner.lost_place)
        self._note_ends(self._fetcher.known_ends())
        return batches

    async def append(self, records: Sequence[Outgoing]) -> dict[int, int]:
        return await self._writer.send(self.topic, records)

    async def set_aside(self, batch: Batch, rejected: Sequence[tuple[int, Outgoing]]) -> None:
        await self._rejected.add(batch, rejected)

    async def flush_rejected(self) -> None:
        await self._rejected.flush()

    async def trim(self, partition: int, before: int) -> None:
        """The topic's retention is the operator's to set."""
