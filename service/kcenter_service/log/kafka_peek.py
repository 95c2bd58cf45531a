"""Reads a topic's latest records without joining a group, or writing anything."""

import asyncio
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from kcenter_service.log.base import Record
from kcenter_service.log.kafka_access import KafkaAccess, stop_client
from kcenter_service.log.kafka_writer import check_exists

_TIMEOUT_S = 30


async def _latest_of(
    consumer: AIOKafkaConsumer, partition: TopicPartition, count: int
) -> list[Record]:
    start = (await consumer.beginning_offsets([partition]))[partition]
    end = (await consumer.end_offsets([partition]))[partition]
    consumer.assign([partition])
    consumer.seek(partition, max(start, end - 2 * count))  # a transaction's marker takes an offset
    records: list[Record] = []
    while await consumer.position(partition) < end:
        records += (await consumer.getmany(timeout_ms=200)).get(partition, [])
    return records


async def latest_records(access: KafkaAccess, topic: str, count: int) -> list[tuple[int, Record]]:
    """Each with its partition, the oldest first."""
    with access.reaching():
        async with asyncio.timeout(_TIMEOUT_S), AsyncExitStack() as resources:
            admin = AIOKafkaAdminClient(**access.options)
            resources.push_async_callback(admin.close)
            await admin.start()
            await check_exists(admin, topic)
            (described,) = await admin.describe_topics([topic])
            consumer = AIOKafkaConsumer(isolation_level="read_committed", **access.options)
            resources.push_async_callback(stop_client, consumer)
            await consumer.start()
            found = [
                (number, record)
                for number in range(len(described["partitions"]))
                for record in await _latest_of(consumer, TopicPartition(topic, number), count)
            ]
    return sorted(found, key=lambda item: item[1].timestamp)[-count:]
