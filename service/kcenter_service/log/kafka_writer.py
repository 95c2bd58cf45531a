"""Creates the service's topics, produces to them, and looks up the group's commits."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from kcenter_service.log.base import LogBroken, Outgoing
from kcenter_service.log.kafka_access import KafkaAccess, stop_client

_RECORD_BYTES = 900_000  # under the producer's default limit of 1 MiB, and the broker's
_FRAMING_BYTES = 512  # around a value: the headers of its record and of their batch
_TIMEOUT_S = 15
# One clock must time the records, and compaction would take an insert from before its renewal.
_EVENTS_CONFIG = {"message.timestamp.type": "LogAppendTime", "cleanup.policy": "delete"}
# Safe wherever the checkpoints are. An operator who keeps them durably may shorten it.
_RETENTION = {"retention.ms": "-1"}

logger = logging.getLogger(__name__)


async def check_exists(admin: AIOKafkaAdminClient, topic: str) -> None:
    """Asking for a topic by name could create it."""
    if topic not in await admin.list_topics():
        raise LogBroken(f"there is no topic {topic}, or this user may not see it")


class KafkaWriter:
    def __init__(self, access: KafkaAccess, topic: str, partitions: int) -> None:
        self.access = access
        self.topic = topic
        self.rejected_topic = f"{topic}.rejected"
        self.max_record_bytes = _RECORD_BYTES
        self._new_partitions = partitions
        self._resources = AsyncExitStack()

    async def open(self) -> None:
        with self.access.reaching():
            async with asyncio.timeout(2 * _TIMEOUT_S), AsyncExitStack() as resources:
                self._admin = AIOKafkaAdminClient(**self.access.options)
                resources.push_async_callback(self._admin.close)
                await self._admin.start()
                await self._create_topics()
                self._producer = AIOKafkaProducer(enable_idempotence=True, **self.access.options)
                resources.push_async_callback(stop_client, self._producer)
                await self._producer.start()
                await self.partitions()
                self._resources = resources.pop_all()

    async def close(self) -> None:
        await self._resources.aclose()

    async def _create_topics(self) -> None:
        existing = await self._admin.list_topics()
        # -1 asks for the broker's replication factor; aiokafka then wants an assignment.
        wanted = [
            NewTopic(self.topic, self._new_partitions, -1, {}, _EVENTS_CONFIG | _RETENTION),
            NewTopic(self.rejected_topic, 1, -1, {}),
        ]
        if missing := [topic for topic in wanted if topic.name not in existing]:
            for name, code, message in (await self._admin.create_topics(missing)).topic_errors:
                if code not in (0, TopicAlreadyExistsError.errno):
                    cause = message or for_code(code).__name__
                    raise LogBroken(f"cannot create the topic {name}: {cause}")
        if self.topic in existing:
            await self._read_config()

    async def _read_config(self) -> None:
        """The broker may tell nothing, for want of a permission."""
        asked = _EVENTS_CONFIG | {"max.message.bytes": None}
        resource = ConfigResource(ConfigResourceType.TOPIC, self.topic, asked)
        (response,) = await self._admin.describe_configs([resource])
        for name, value, *_ in response.resources[0][-1]:
            if name == "max.message.bytes":
                self.max_record_bytes = min(self.max_record_bytes, int(value) - _FRAMING_BYTES)
            elif value != (wanted := _EVENTS_CONFIG.get(name, value)):
                logger.warning("topic %s has %s=%s; set it to %s", self.topic, name, value, wanted)

    async def partitions(self, topic: str | None = None) -> list[int]:
        return sorted(await self._producer.partitions_for(topic or self.topic))

    async def check_exists(self, topic: str) -> None:
        with self.access.reaching():
            await check_exists(self._admin, topic)

    async def committed(self, group: str, topic: str) -> dict[int, tuple[int, str]]:
        """The offset and metadata of each partition."""
        with self.access.reaching():
            async with asyncio.timeout(_TIMEOUT_S):
                commits = await self._admin.list_consumer_group_offsets(group)
        return {p.partition: tuple(commit) for p, commit in commits.items() if p.topic == topic}

    async def send(self, topic: str, records: Sequence[Outgoing]) -> dict[int, int]:
        with self.access.reaching():
            async with asyncio.timeout(_TIMEOUT_S):
                sent = [
                    await self._producer.send(topic, value, key, partition, headers=list(headers))
                    for partition, value, headers, key in records
                ]
                return {ack.partition: ack.offset + 1 for ack in await asyncio.gather(*sent)}
