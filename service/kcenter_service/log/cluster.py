"""A Kafka cluster: creating and inspecting its topics, producing, and reading at any offset."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal, NamedTuple, Self

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    GroupCoordinatorNotAvailableError,
    KafkaError,
    MessageSizeTooLargeError,
    TopicAlreadyExistsError,
    for_code,
)

from kcenter_service.config.server import Settings
from kcenter_service.log.base import Batch, LogBroken, LogUnavailable, Outgoing
from kcenter_service.log.unpacking import Unpacker

TIMEOUT_S = 15
_NEVER_MS = 10**12
_MOST_RECORD_BYTES = 900_000  # under the producer's default limit of 1 MiB, and the broker's
_FRAMING_BYTES = 512  # around a value: the headers of its record and of their batch
_SAFE_COPIES = 3
# One clock must time the records, and compaction would take an insert from before its renewal.
LOG_CONFIG = {"message.timestamp.type": "LogAppendTime", "cleanup.policy": "delete"}
# Safe wherever the checkpoints are. An operator who keeps them durably may shorten it.
KEEP_FOR_EVER = {"retention.ms": "-1"}

Isolation = Literal["read_committed", "read_uncommitted"]


class Commit(NamedTuple):
    """What a consumer group has committed for a partition."""

    offset: int
    metadata: str


class Cluster:
    """The connection to Kafka, as a context manager. Its errors become `LogUnavailable`."""

    def __init__(self, settings: Settings) -> None:
        self.servers = settings.kafka
        self._security = settings.kafka_security()
        self._copies = settings.replication_factor
        self._topics: dict[str, Topic] = {}
        self._resources = contextlib.AsyncExitStack()

    def options(self, **own: Any) -> dict[str, Any]:
        """For any aiokafka client."""
        shared = {"bootstrap_servers": self.servers, "metadata_max_age_ms": 5000}
        return shared | self._security | own

    @contextlib.asynccontextmanager
    async def reaching(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(TIMEOUT_S):
                yield
        except (KafkaError, TimeoutError, OSError, ValueError) as error:
            cause = str(error) or "no answer in time"
            raise LogUnavailable(f"Kafka at {self.servers} is not available ({cause})") from None

    async def __aenter__(self) -> Self:
        # A client that follows no topic would fetch the metadata of all, whenever it is due.
        self._admin = AIOKafkaAdminClient(**self.options(metadata_max_age_ms=_NEVER_MS))
        async with contextlib.AsyncExitStack() as resources:
            resources.push_async_callback(self._admin.close)
            async with self.reaching():
                await self._admin.start()
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def consumer(self, **options: Any) -> AIOKafkaConsumer:
        """One that starts nowhere by itself, and is stopped with the cluster."""
        careful = {"enable_auto_commit": False, "auto_offset_reset": "none"}
        consumer = AIOKafkaConsumer(**self.options(**careful | options))
        try:
            async with self.reaching():
                await consumer.start()
        except BaseException:
            await stop_client(consumer)
            raise
        self._resources.push_async_callback(stop_client, consumer)
        return consumer

    async def producer(self, topic: str) -> Producer:
        producer = Producer(self, topic)
        if limit := (await self.config(topic)).get("max.message.bytes"):
            producer.size_limit = min(_MOST_RECORD_BYTES, int(limit) - _FRAMING_BYTES)
        self._resources.push_async_callback(producer.close)
        return producer

    def topic(self, name: str) -> Topic:
        return self._topics.setdefault(name, Topic(self, name))

    async def topic_names(self) -> list[str]:
        """Asking for a topic by name could create it."""
        async with self.reaching():
            return list(await self._admin.list_topics())

    async def check_exists(self, topic: str) -> None:
        if topic not in await self.topic_names():
            raise LogBroken(f"there is no topic {topic}, or this user may not see it")

    def new_topic(
        self, name: str, partitions: int, config: dict[str, str], brokers: int
    ) -> NewTopic:
        """With three copies and two in sync, as far as there are brokers."""
        copies = self._copies or min(_SAFE_COPIES, brokers)
        in_sync = {"min.insync.replicas": "2" if copies >= _SAFE_COPIES else "1"}
        return NewTopic(name, partitions, copies, topic_configs=config | in_sync)

    async def ensure_topic(self, name: str, partitions: int, config: dict[str, str]) -> None:
        """Create it if it is missing."""
        if name in await self.topic_names():
            return
        async with self.reaching():
            brokers = (await self._admin.describe_cluster())["brokers"]
            topic = self.new_topic(name, partitions, config, len(brokers))
            response = await self._admin.create_topics([topic])
        for _, code, message in response.topic_errors:
            if code not in (0, TopicAlreadyExistsError.errno):
                cause = message or for_code(code).__name__
                raise LogBroken(f"cannot create the topic {name}: {cause}")

    async def partition_count(self, topic: str) -> int:
        """As the broker has it now, which a client's own metadata may be seconds behind."""
        async with self.reaching():
            # One that has just been created takes a moment to show.
            while not (described := (await self._admin.describe_topics([topic]))[0])["partitions"]:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        return len(described["partitions"])

    async def config(self, topic: str) -> dict[str, str]:
        """Empty if the broker tells nothing, for want of a permission."""
        asked = dict.fromkeys([*LOG_CONFIG, "max.message.bytes"])
        async with self.reaching():
            resource = ConfigResource(ConfigResourceType.TOPIC, topic, asked)
            (response,) = await self._admin.describe_configs([resource])
        return {name: value for name, value, *_ in response.resources[0][-1]}

    async def _coordinator(self, group: str) -> int:
        """A new cluster has none until it has made its topic for offsets."""
        while True:
            with contextlib.suppress(GroupCoordinatorNotAvailableError):
                return int(await self._admin.find_coordinator(group))
            await asyncio.sleep(0.1)

    async def committed(self, group: str, topic: str) -> dict[int, Commit]:
        async with self.reaching():
            coordinator = await self._coordinator(group)
            commits = await self._admin.list_consumer_group_offsets(group, coordinator)
        return {p.partition: Commit(*commit) for p, commit in commits.items() if p.topic == topic}

    async def group_protocol(self, group: str) -> str | None:
        """How the group's members share out partitions. None if it has no members."""
        async with self.reaching():
            (response,) = await self._admin.describe_consumer_groups(
                [group], await self._coordinator(group)
            )
        _, _, _, _, protocol, members, *_ = response.groups[0]
        return protocol if members else None

    async def delete_records(self, topic: str, partition: int, before: int) -> None:
        async with self.reaching():
            place = TopicPartition(topic, partition)
            await self._admin.delete_records({place: RecordsToDelete(before)})


def dismiss(future: asyncio.Future[Any]) -> None:
    """Its error is reported by other means, or no longer matters, so asyncio need not log it."""
    future.add_done_callback(lambda done: done.cancelled() or done.exception())


async def stop_client(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """With the broker down, a client would try for ever, or leak a cancellation."""
    stopping = asyncio.create_task(client.stop())
    dismiss(stopping)
    await asyncio.wait([stopping], timeout=2)
    stopping.cancel()


class RecordTooLarge(LogUnavailable):
    """The broker refused a record for its size. `Producer.size_limit` is lower now."""


class Producer:
    """An idempotent producer for one topic, which is replaced after any failure.

    Once the broker has refused one of its batches, aiokafka's producer numbers all later ones
    wrongly, and so never succeeds again.
    """

    def __init__(self, cluster: Cluster, topic: str) -> None:
        # Of a record's value. If the topic's own cannot be read, refusals teach it.
        self.size_limit = _MOST_RECORD_BYTES
        self._topic = topic
        self._cluster = cluster
        self._client: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def send(self, records: Sequence[Outgoing]) -> dict[int, int]:
        """Returns once they are durable, with the offset after them in each partition."""
        client = None
        acks: list[asyncio.Future[Any]] = []
        try:
            async with self._cluster.reaching():
                client = await self._connected()
                for partition, value, headers, key in records:
                    ack = await client.send(self._topic, value, key, partition, None, [*headers])
                    acks.append(ack)
                return {ack.partition: ack.offset + 1 for ack in await asyncio.gather(*acks)}
        except LogUnavailable as error:
            failures = [ack.exception() for ack in acks if ack.done() and not ack.cancelled()]
            if client is self._client:
                await self.close()
            if any(isinstance(failure, MessageSizeTooLargeError) for failure in failures):
                largest = max(record.size for record in records)
                self.size_limit = max(_FRAMING_BYTES, largest * 3 // 4)
                raise RecordTooLarge(str(error)) from None
            raise

    async def _connected(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._client is None:
                # aiokafka joins small records into batches, which must meet the limit as well.
                batch_bytes = min(16_384, self.size_limit)
                options = self._cluster.options(enable_idempotence=True, max_batch_size=batch_bytes)
                client = AIOKafkaProducer(**options)
                try:
                    await client.start()
                except BaseException:
                    await stop_client(client)
                    raise
                self._client = client
            return self._client

    async def close(self) -> None:
        """What is still unsent is dropped, or it could land behind a later write."""
        client = self._client
        self._client = None
        if client is not None:
            client._sender.sender_task.cancel()
            await stop_client(client)


class Topic:
    """Looks into one topic without joining a group. By default it sees only what is committed."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.name = name
        self._cluster = cluster
        self._consumers: dict[str, AIOKafkaConsumer] = {}
        self._starting = asyncio.Lock()
        self._fetching = asyncio.Lock()

    async def _consumer(self, isolation: Isolation) -> AIOKafkaConsumer:
        async with self._starting:
            if isolation not in self._consumers:
                consumer = await self._cluster.consumer(
                    isolation_level=isolation, fetch_max_wait_ms=1
                )
                consumer.assign([first := TopicPartition(self.name, 0)])
                consumer.seek(first, 0)
                consumer.pause(first)
                self._consumers[isolation] = consumer
        return self._consumers[isolation]

    async def partition_count(self) -> int:
        return await self._cluster.partition_count(self.name)

    async def high_watermarks(self) -> dict[int, int]:
        """The end of each partition, records of open transactions included."""
        places = [TopicPartition(self.name, p) for p in range(await self.partition_count())]
        consumer = await self._consumer("read_uncommitted")
        async with self._cluster.reaching():
            ends = await consumer.end_offsets(places)
        return {place.partition: end for place, end in sorted(ends.items())}

    async def extent(self, partition: int, isolation: Isolation = "read_committed") -> range:
        """The offsets that can be read now. Committed ones end before any open transaction."""
        consumer = await self._consumer(isolation)
        place = TopicPartition(self.name, partition)
        async with self._cluster.reaching():
            start = (await consumer.beginning_offsets([place]))[place]
            end = (await consumer.end_offsets([place]))[place]
        return range(start, end)

    async def fetch(
        self, partition: int, offset: int, isolation: Isolation = "read_committed"
    ) -> Batch:
        consumer = await self._consumer(isolation)
        place = TopicPartition(self.name, partition)
        async with self._fetching, self._cluster.reaching():
            consumer.assign([place])
            consumer.seek(place, offset)
            unpacker = Unpacker(consumer)
            try:
                while not (batches := await unpacker.next_batches({place: offset}, wait_s=0.1)):
                    pass
            finally:
                consumer.pause(place)
        return batches[0]
