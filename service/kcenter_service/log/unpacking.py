"""Takes records from an aiokafka consumer, and steps over those that it cannot unpack.

An error in `getmany` drops records whose positions have already moved. So callers keep their own
positions, and after an error every partition is sought back to its own.
"""

from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords

from kcenter_service.log.base import Batch
from kcenter_service.log.decompression import (
    BatchTooLarge,
    EnoughUnpacked,
    allowance_used,
    new_allowance,
)

BATCH_RECORDS = 4_000  # unpacking them holds up the event loop
_CREATE_TIME = 0  # a record's `timestamp_type`

Positions = dict[TopicPartition, int]
Fetched = dict[TopicPartition, list[ConsumerRecord]]


def as_parsed(key: bytes | None) -> bytes | None:
    """The `key_deserializer` of a consumer that wants its records straight from the parser.

    aiokafka copies each record into a `ConsumerRecord`, which is a seventh of all that the service
    spends on a JSON event. The parser's own record has every field that we read.
    """
    return key


def _consumer_record(records: PartitionRecords, partition: TopicPartition, parsed: Any) -> Any:
    if records._key_deserializer is as_parsed:
        return parsed
    return _copy_record(records, partition, parsed)


_copy_record = PartitionRecords._consumer_record
PartitionRecords._consumer_record = _consumer_record


class Unpacker:
    """Takes batches from one consumer: fewer records at a time, if they inflate to a lot."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer
        self._most_records = BATCH_RECORDS

    async def next_batches(self, positions: Positions, wait_s: float) -> list[Batch]:
        """For each partition that has moved on, its records from its position."""
        fetched = await self._fetch(positions, wait_s)
        batches = []
        for partition, start in positions.items():
            if (stop := await self._consumer.position(partition)) != start:
                records = fetched.get(partition, [])
                producer_timed = bool(records) and records[-1].timestamp_type == _CREATE_TIME
                batches.append(Batch(partition.partition, records, start, stop, producer_timed))
        return batches

    async def _fetch(self, positions: Positions, wait_s: float) -> Fetched:
        new_allowance()
        try:
            fetched: Fetched = await self._consumer.getmany(
                timeout_ms=1000 * wait_s, max_records=self._most_records
            )
        except EnoughUnpacked:
            self.seek_back(positions)
            self._most_records = max(1, self._most_records // 4)
            return {}
        except UnicodeDecodeError, BatchTooLarge:
            self.seek_back(positions)
            new_allowance()
            return {p: await _one_by_one(self._consumer, p) for p in positions}
        if allowance_used() < 0.25:
            self._most_records = min(BATCH_RECORDS, 2 * self._most_records)
        return fetched

    def seek_back(self, positions: Positions) -> None:
        for partition, position in positions.items():
            self._consumer.seek(partition, position)


async def _one_by_one(
    consumer: AIOKafkaConsumer, partition: TopicPartition
) -> list[ConsumerRecord]:
    """A record that cannot be unpacked becomes a note, which is rejected like any bad record.

    So do the records after it in the same producer's batch.
    """
    records: list[ConsumerRecord] = []
    end = consumer.last_stable_offset(partition) or 0
    while len(records) < BATCH_RECORDS and (offset := await consumer.position(partition)) < end:
        try:
            fetched = await consumer.getmany(partition, timeout_ms=500, max_records=1)
        except EnoughUnpacked:
            consumer.seek(partition, offset)
            break
        except (UnicodeDecodeError, BatchTooLarge) as error:
            bad_header = "a header name in this record's batch is not UTF-8"
            note = f"unreadable: {error if isinstance(error, BatchTooLarge) else bad_header}"
            fields = offset, 0, _CREATE_TIME, None, note.encode(), 0, 0, 0, ()
            records.append(ConsumerRecord(*partition, *fields))
            consumer.seek(partition, offset + 1)
            continue
        if not fetched:
            break
        records += fetched[partition]
    return records
