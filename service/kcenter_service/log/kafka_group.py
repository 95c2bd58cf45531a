"""Membership of the consumer group: who owns which partition, and for how long that is sure.

Each owner keeps committing its partitions with its URL as the metadata. That tells the others
where to ask, and it is the fence: the broker refuses a member that has lost its place, and nobody
else can have a partition within a session's timeout of a commit that it accepted.
"""

import asyncio
import contextlib
import math
import time
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from kcenter_service.log.base import LogUnavailable
from kcenter_service.log.kafka_writer import KafkaWriter

_RETRY_S = 0.1


class Membership(NamedTuple):
    group: str
    topic: str
    url: str
    session_s: float


class Group:
    def __init__(
        self, consumer: AIOKafkaConsumer, writer: KafkaWriter, membership: Membership
    ) -> None:
        self._consumer, self._writer = consumer, writer
        self._name, self._topic, self._url, self._session_s = membership
        self._assigned: set[int] = set()
        self._reassigned = asyncio.Event()
        self._confirmed_at = -math.inf
        self._broker_down = False
        self.confirmed = asyncio.Event()
        # What is committed: how far each partition's rejected events have been copied.
        self.offsets: dict[int, int] = {}

    def assign(self, partitions: set[int]) -> None:
        self._assigned, self.offsets = partitions, {}
        self._confirmed_at, self._broker_down = -math.inf, False
        self.confirmed.clear()
        self._reassigned.set()

    @property
    def current(self) -> bool:
        return not self._assigned or time.monotonic() - self._confirmed_at < self._session_s

    def alone_in_an_outage(self, partitions: list[int]) -> bool:
        """It had every partition, and the broker has not refused it but fallen silent."""
        return self._broker_down and self._assigned >= set(partitions)

    async def committed(self) -> dict[int, tuple[int, str]]:
        return await self._writer.committed(self._name, self._topic)

    async def keep_confirming(self) -> None:
        while True:
            self._reassigned.clear()
            pause = self._session_s / 8 if await self.commit() else _RETRY_S
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._reassigned.wait(), pause)

    async def commit(self) -> bool:
        assigned, started, patience = self._assigned, time.monotonic(), self._session_s / 3
        try:
            async with asyncio.timeout(patience):
                if assigned and not self.offsets:
                    committed = await self.committed()
                    if assigned is self._assigned:
                        self.offsets = {p: max(0, committed.get(p, (0, ""))[0]) for p in assigned}
                if offsets := {
                    TopicPartition(self._topic, partition): (offset, self._url)
                    for partition, offset in self.offsets.items()
                }:
                    await self._consumer.commit(offsets)
        except TimeoutError:
            # A process that was frozen also finds its time up, but by far more.
            self._broker_down = time.monotonic() - started < 1.5 * patience
            return False
        except (KafkaError, LogUnavailable):
            self._broker_down = False
            return False
        if assigned is self._assigned:
            self._confirmed_at, self._broker_down = started, False
            self.confirmed.set()
        return True
