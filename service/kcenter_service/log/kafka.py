"""The stream log as a Kafka topic, whose partitions the replicas share through a consumer group.

Each owner keeps committing its partitions, with its URL as the metadata. That tells the others
where to ask, and it is also the owner's lease: the broker refuses a member that has lost its place,
and nobody else can have a partition within a session's timeout of a commit that it accepted.
"""

import asyncio
import logging
import math
import time
from collections.abc import Sequence

from aiokafka.errors import KafkaError

from kcenter_service.log.base import Batch, Listener, LogUnavailable, Outgoing
from kcenter_service.log.cluster import KEEP_FOR_EVER, LOG_CONFIG, Cluster, Commit, Topic
from kcenter_service.log.reader import GroupReader
from kcenter_service.waiting import wait_for_event

_RETRY_S = 0.1

logger = logging.getLogger(__name__)


def stream_log_name(events_topic: str) -> str:
    return f"{events_topic}.streams"


async def ensure_log_topic(cluster: Cluster, name: str, partitions: int) -> None:
    """Create the events topic or the stream log, or warn if it is there with unsafe settings."""
    await cluster.ensure_topic(name, partitions, LOG_CONFIG | KEEP_FOR_EVER)
    config = await cluster.config(name)
    for setting, wanted in LOG_CONFIG.items():
        if (value := config.get(setting, wanted)) != wanted:
            logger.warning("topic %s has %s=%s; set it to %s", name, setting, value, wanted)


class KafkaLog(Topic):
    """The `StreamLog` on Kafka. Its group is `<topic>:owners`."""

    shared = True
    first_offset = 0

    def __init__(self, cluster: Cluster, events_topic: str, url: str, session_s: float) -> None:
        super().__init__(cluster, stream_log_name(events_topic))
        self.copied: dict[int, int] = {}
        self._url = url
        self._session_s = session_s
        self._reader = GroupReader(cluster, self.name, f"{events_topic}:owners", session_s)
        self._assigned: set[int] = set()
        self._reassigned = asyncio.Event()
        self._confirmed = asyncio.Event()
        self._confirmed_at = -math.inf
        self._broker_silent = False

    async def open(self) -> None:
        self._producer = await self._cluster.producer(self.name)
        await self._reader.open()

    async def close(self) -> None:
        await self._renew_lease()

    @property
    def max_record_bytes(self) -> int:
        return self._producer.size_limit

    # The group and the lease.

    async def serve(self, listener: Listener) -> None:
        self._listener = listener
        with self._reader.joined(self):
            while True:
                self._reassigned.clear()
                renewed = await self._renew_lease()
                await wait_for_event(self._reassigned, self._session_s / 8 if renewed else _RETRY_S)

    def assigned(self, partitions: set[int]) -> None:
        self._begin_lease(partitions)
        self._listener.assigned(partitions)

    async def revoked(self) -> None:
        await self._listener.revoked()
        await self._renew_lease()
        self._begin_lease(set())

    def lost_place(self, partition: int) -> None:
        self._listener.lost_place(partition)

    def _begin_lease(self, partitions: set[int]) -> None:
        self._assigned = partitions
        self.copied = {}
        self._confirmed_at = -math.inf
        self._broker_silent = False
        self._confirmed.clear()
        self._reassigned.set()

    async def _renew_lease(self) -> bool:
        assigned = self._assigned
        started = time.monotonic()
        patience = self._session_s / 3
        try:
            async with asyncio.timeout(patience):
                if assigned and not self.copied:
                    commits = await self._cluster.committed(self._reader.group, self.name)
                    if assigned is self._assigned:
                        self.copied = {p: max(0, commits.get(p, (0,))[0]) for p in assigned}
                await self._reader.commit(
                    {p: Commit(at, self._url) for p, at in self.copied.items()}
                )
        except TimeoutError:
            # A process that was frozen also finds its time up, but by far more.
            self._broker_silent = time.monotonic() - started < 1.5 * patience
            return False
        except KafkaError, LogUnavailable:
            self._broker_silent = False
            return False
        if assigned is self._assigned:
            self._confirmed_at = max(self._confirmed_at, started)
            self._broker_silent = False
            self._confirmed.set()
        return True

    async def confirmed(self) -> None:
        await self._confirmed.wait()

    async def confirm_again(self, partition: int) -> None:
        """Raises unless the broker accepts a commit of the partition that is sent from now on."""
        asked_at = time.monotonic()
        await self._renew_lease()
        if partition not in self._assigned or self._confirmed_at < asked_at:
            raise LogUnavailable("the broker has not confirmed that this replica is the owner")

    @property
    def reachable(self) -> bool:
        return not self._assigned or time.monotonic() - self._confirmed_at < self._session_s

    @property
    def may_answer(self) -> bool:
        """Also if it had every partition, and the broker has not refused it but fallen silent."""
        alone = len(self._assigned) >= self._reader.partition_count
        return self.reachable or (alone and self._broker_silent)

    async def owners(self) -> dict[int, str]:
        commits = await self._cluster.committed(self._reader.group, self.name)
        return {partition: commit.metadata for partition, commit in commits.items()}

    # Records.

    @property
    def end_offsets(self) -> dict[int, int]:
        return self._reader.end_offsets

    def resume(self, partition: int, offset: int) -> None:
        self._reader.resume(partition, offset)

    def pause(self, partition: int) -> None:
        self._reader.pause(partition)

    async def read(self) -> list[Batch]:
        return await self._reader.read(wait_s=1)

    async def append(self, records: Sequence[Outgoing]) -> dict[int, int]:
        return await self._producer.send(records)

    async def trim(self, partition: int, before: int) -> None:
        await self._cluster.delete_records(self.name, partition, before)
