"""Creates the service's topics and produces to them."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from kcenter_service.log.base import LogBroken, LogUnavailable, Outgoing

MAX_RECORD_BYTES = 900_000  # leaves room for headers under Kafka's default limit of 1 MiB
_TIMEOUT_S = 15
# State is rebuilt from the whole topic, and one clock must time its records.
_EVENTS_CONFIG = {"message.timestamp.type": "LogAppendTime", "retention.ms": "-1"}

logger = logging.getLogger(__name__)


@contextmanager
def reaching(servers: str) -> Iterator[None]:
    try:
        yield
    except (KafkaError, TimeoutError, OSError, ValueError) as error:
        cause = str(error) or "no answer in time"
        raise LogUnavailable(f"Kafka at {servers} is not available ({cause})") from None


async def stop_client(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """With the broker down, a producer would flush for ever and a consumer leaks a cancellation.

    Nothing is lost by giving up: every write that was acknowledged has been flushed already.
    """
    stopping = asyncio.create_task(client.stop())
    await asyncio.wait([stopping], timeout=2)
    stopping.cancel()


class KafkaWriter:
    def __init__(self, servers: str, topic: str, partitions: int) -> None:
        self.servers = servers
        self.topic = topic
        self.rejected_topic = f"{topic}.rejected"
        self._new_partitions = partitions
        self._resources = AsyncExitStack()

    async def open(self) -> None:
        with reaching(self.servers):
            async with asyncio.timeout(2 * _TIMEOUT_S), AsyncExitStack() as resources:
                await self._create_topics()
                self._producer = AIOKafkaProducer(
                    bootstrap_servers=self.servers,
                    enable_idempotence=True,
                    metadata_max_age_ms=5000,
                )
                resources.push_async_callback(stop_client, self._producer)
                await self._producer.start()
                await self.partitions()
                self._resources = resources.pop_all()

    async def close(self) -> None:
        await self._resources.aclose()

    async def _create_topics(self) -> None:
        admin = AIOKafkaAdminClient(bootstrap_servers=self.servers)
        try:
            await admin.start()
            existing = await admin.list_topics()
            # -1 asks for the broker's replication factor; aiokafka then wants an assignment.
            wanted = [
                NewTopic(self.topic, self._new_partitions, -1, {}, _EVENTS_CONFIG),
                NewTopic(self.rejected_topic, 1, -1, {}),
            ]
            if missing := [topic for topic in wanted if topic.name not in existing]:
                for name, code, message in (await admin.create_topics(missing)).topic_errors:
                    if code not in (0, TopicAlreadyExistsError.errno):
                        cause = message or for_code(code).__name__
                        raise LogBroken(f"cannot create the topic {name}: {cause}")
            if self.topic in existing:
                await self._warn_of_config(admin)
        finally:
            await admin.close()

    async def _warn_of_config(self, admin: AIOKafkaAdminClient) -> None:
        resource = ConfigResource(ConfigResourceType.TOPIC, self.topic, _EVENTS_CONFIG)
        (response,) = await admin.describe_configs([resource])
        for name, value, *_ in response.resources[0][-1]:
            if value != (wanted := _EVENTS_CONFIG.get(name, value)):
                logger.warning("topic %s has %s=%s; set it to %s", self.topic, name, value, wanted)

    async def partitions(self) -> list[int]:
        return sorted(await self._producer.partitions_for(self.topic))

    async def send(self, topic: str, records: Sequence[Outgoing]) -> dict[int, int]:
        with reaching(self.servers):
            async with asyncio.timeout(_TIMEOUT_S):
                sent = [
                    await self._producer.send(topic, value, key, partition, headers=list(headers))
                    for partition, value, headers, key in records
                ]
                return {ack.partition: ack.offset + 1 for ack in await asyncio.gather(*sent)}
