"""Reads the partitions that have been resumed, and never loses its place in one.

An error in aiokafka's `getmany` drops records whose positions have already moved. So the positions
are kept here, and every partition is sought back to its own after anything unusual.
"""

from collections.abc import Callable

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError, OffsetOutOfRangeError

from kcenter_service.log.base import Batch, LogBroken

_BATCH_RECORDS = 4_000  # unpacking them holds up the event loop
_CREATE_TIME = 0  # a record's `timestamp_type`

Fetched = dict[TopicPartition, list[ConsumerRecord]]


class Fetcher:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self._positions: dict[TopicPartition, int] = {}

    def stop_all(self) -> None:
        """Also gives each a position: without one, even a paused partition raises."""
        self._positions = {}
        for partition in self._consumer.assignment():
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)

    def resume(self, number: int, offset: int) -> None:
        partition = TopicPartition(self._topic, number)
        self._positions[partition] = offset
        self._consumer.seek(partition, offset)
        self._consumer.resume(partition)

    def stop(self, number: int) -> None:
        self._positions.pop(partition := TopicPartition(self._topic, number), None)
        self._consumer.pause(partition)

    def known_ends(self) -> dict[int, int]:
        return {
            partition.partition: max(self._consumer.last_stable_offset(partition) or 0, position)
            for partition, position in self._positions.items()
        }

    def _seek_back(self) -> None:
        for partition, position in self._positions.items():
            self._consumer.seek(partition, position)

    async def read(self, lost: Callable[[int], None]) -> list[Batch]:
        """`lost` hears of a partition whose next record the broker no longer has."""
        positions = self._positions
        try:
            fetched = await self._fetch()
        except OffsetOutOfRangeError as error:
            self._seek_back()
            for partition in self._positions.keys() & error.args[0].keys():
                self.stop(partition.partition)
                lost(partition.partition)
            return []
        except KafkaError as error:
            if positions is self._positions or not isinstance(error, IllegalStateError):
                raise LogBroken(f"cannot read {self._topic} any further: {error!r}") from error
        if positions is not self._positions:  # the group has rebalanced meanwhile
            self._seek_back()
            return []
        batches = []
        for partition, before in positions.items():
            if (position := await self._consumer.position(partition)) != before:
                positions[partition], records = position, fetched.get(partition, [])
                producer_timed = bool(records) and records[-1].timestamp_type == _CREATE_TIME
                batches.append(Batch(partition.partition, records, position, producer_timed))
        return batches

    async def _fetch(self) -> Fetched:
        try:
            return dict(await self._consumer.getmany(timeout_ms=250, max_records=_BATCH_RECORDS))
        except UnicodeDecodeError:
            self._seek_back()
            ends = self.known_ends()
            return {
                p: await self._fetch_singly(p, ends[p.partition]) for p in list(self._positions)
            }

    async def _fetch_singly(self, partition: TopicPartition, end: int) -> list[ConsumerRecord]:
        """Step over records with a header name that is not UTF-8, which the broker lets in.

        aiokafka cannot unpack one, nor those after it in the same producer's batch. Each becomes
        a note that is no event, so it is rejected like any other bad record.
        """
        records: list[ConsumerRecord] = []
        while (
            len(records) < _BATCH_RECORDS and (at := await self._consumer.position(partition)) < end
        ):
            try:
                fetched = await self._consumer.getmany(partition, timeout_ms=500, max_records=1)
            except UnicodeDecodeError:
                records.append(unreadable(partition, at))
                self._consumer.seek(partition, at + 1)
                continue
            if not fetched:
                break
            records += fetched[partition]
        return records


def unreadable(partition: TopicPartition, offset: int) -> ConsumerRecord:
    note = b"unreadable: a header name in this record's batch is not UTF-8"
    return ConsumerRecord(*partition, offset, 0, _CREATE_TIME, None, note, 0, 0, 0, ())
