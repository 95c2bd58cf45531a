"""A Kafka topic as the log: every partition, from its first offset.

The group's committed offsets never decide where to read. They show lag to Kafka's tools, and mark
how far rejected events have been copied, so that a rebuild does not copy them all again.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from kcenter_service.log.base import Batch, LogBroken, LogUnavailable, Outgoing
from kcenter_service.log.kafka_writer import MAX_RECORD_BYTES, KafkaWriter, reaching, stop_client

_BATCH_RECORDS = 10_000
_COMMIT_INTERVAL_S = 2
_SILENCE_S = 10
_CREATE_TIME = 0  # a record's `timestamp_type`

logger = logging.getLogger(__name__)


class KafkaLog:
    max_record_bytes = MAX_RECORD_BYTES

    def __init__(self, writer: KafkaWriter, skip_lost_records: bool) -> None:
        self._writer = writer
        self._skip_lost_records = skip_lost_records
        self._resources = contextlib.AsyncExitStack()
        self._positions: dict[TopicPartition, int] = {}
        self._copied: dict[int, int] = {}
        self._copy_failed: set[int] = set()
        self._unreported: list[Batch] = []
        self.end_offsets: dict[int, int] = {}

    async def open(self) -> None:
        async with contextlib.AsyncExitStack() as resources:
            await self._writer.open()
            resources.push_async_callback(self._writer.close)
            self._consumer = AIOKafkaConsumer(
                bootstrap_servers=self._writer.servers,
                group_id=self._writer.topic,
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed",
                metadata_max_age_ms=5000,
                # A fetch that waits on idle partitions holds up the next one for the busy.
                fetch_max_wait_ms=100,
            )
            resources.push_async_callback(stop_client, self._consumer)
            with reaching(self._writer.servers):
                await self._consumer.start()
                await self._add_partitions()
            resources.push_async_callback(self._commit)
            resources.callback(asyncio.create_task(self._keep_committing()).cancel)
            self._resources = resources.pop_all()

    async def close(self) -> None:
        await self._resources.aclose()

    @property
    def reachable(self) -> bool:
        heard_ms = (
            self._consumer.last_poll_timestamp(p) or self._assigned_ms for p in self._positions
        )
        return bool(time.time() - min(heard_ms) / 1000 < _SILENCE_S)

    async def _add_partitions(self) -> None:
        known = [TopicPartition(self._writer.topic, p) for p in await self._writer.partitions()]
        added = [partition for partition in known if partition not in self._positions]
        if not added:
            return
        starts = await self._consumer.beginning_offsets(added)
        ends = await self._consumer.end_offsets(added)
        for partition in added:
            self._check_start(partition, starts[partition])
            committed = await self._consumer.committed(partition) or 0
            self._copied[partition.partition] = min(committed, ends[partition])
        # Nothing awaits from here on, so no fetch can start from a position that is not ours.
        self._positions |= starts
        self.end_offsets |= {partition.partition: end for partition, end in ends.items()}
        self._assigned_ms = time.time() * 1000
        self._consumer.assign(list(self._positions))
        for partition, position in self._positions.items():
            self._consumer.seek(partition, position)
        self._unreported = [Batch(p.partition, (), start) for p, start in starts.items()]

    def _check_start(self, partition: TopicPartition, start: int) -> None:
        loss = f"{partition.topic} partition {partition.partition} lacks its first {start} records"
        if start and not self._skip_lost_records:
            raise LogBroken(
                f"{loss}, so points and stream settings may be missing. Set retention.ms=-1 on "
                "the topic; to go on without those records, pass --skip-lost-records"
            )
        if start:
            logger.warning("%s; going on without them", loss)

    async def _fetch(self) -> dict[TopicPartition, list[ConsumerRecord]]:
        """An error in `getmany` drops records whose positions have moved: seek back, or stop."""
        try:
            return dict(await self._consumer.getmany(timeout_ms=250, max_records=_BATCH_RECORDS))
        except UnicodeDecodeError:
            for partition, position in self._positions.items():
                self._consumer.seek(partition, position)
            return {partition: await self._fetch_singly(partition) for partition in self._positions}

    async def _fetch_singly(self, partition: TopicPartition) -> list[ConsumerRecord]:
        """Step over records with a header name that is not UTF-8, which the broker lets in.

        aiokafka cannot unpack one, nor those after it in the same producer's batch. Each becomes
        a note that is no event, so it is rejected like any other bad record.
        """
        records: list[ConsumerRecord] = []
        end = self._consumer.last_stable_offset(partition) or 0
        while (
            len(records) < _BATCH_RECORDS and (at := await self._consumer.position(partition)) < end
        ):
            try:
                fetched = await self._consumer.getmany(partition, timeout_ms=500, max_records=1)
            except UnicodeDecodeError:
                note = b"unreadable: a header name in this record's batch is not UTF-8"
                records.append(
                    ConsumerRecord(*partition, at, 0, _CREATE_TIME, None, note, 0, 0, 0, ())
                )
                self._consumer.seek(partition, at + 1)
                continue
            if not fetched:
                break
            records += fetched[partition]
        return records

    async def read(self) -> list[Batch]:
        try:
            with contextlib.suppress(LogUnavailable), reaching(self._writer.servers):
                await self._add_partitions()
            fetched = await self._fetch()
        except KafkaError as error:
            raise LogBroken(f"cannot read {self._writer.topic} any further: {error!r}") from error
        batches, self._unreported = self._unreported, []
        for partition, before in self._positions.items():
            number, position = partition.partition, await self._consumer.position(partition)
            stable = self._consumer.last_stable_offset(partition) or 0
            self.end_offsets[number] = max(self.end_offsets[number], stable, position)
            if position != before:
                self._positions[partition] = position
                records = fetched.get(partition, [])
                producer_timed = bool(records) and records[-1].timestamp_type == _CREATE_TIME
                batches.append(Batch(number, records, position, producer_timed))
        return batches

    async def append(self, records: Sequence[Outgoing]) -> dict[int, int]:
        return await self._writer.send(self._writer.topic, records)

    async def set_aside(self, batch: Batch, rejected: Sequence[tuple[int, Outgoing]]) -> None:
        copied = self._copied[batch.partition]
        try:
            if fresh := [copy for offset, copy in rejected if offset >= copied]:
                await self._writer.send(self._writer.rejected_topic, fresh)
        except LogUnavailable as error:
            logger.error("rejected events will be copied at the next start: %s", error)
            self._copy_failed.add(batch.partition)
        if batch.partition not in self._copy_failed:
            self._copied[batch.partition] = max(copied, batch.next_offset)

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_INTERVAL_S)
            await self._commit()

    async def _commit(self) -> None:
        offsets = {TopicPartition(self._writer.topic, p): at for p, at in self._copied.items()}
        # A missed commit only means that some rejected events may be copied twice.
        with contextlib.suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(_COMMIT_INTERVAL_S):
                await self._consumer.commit(offsets)
