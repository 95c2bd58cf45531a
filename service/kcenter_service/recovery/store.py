"""The checkpoints of the stream log in the store, named by partition and offset.

They need no lock. An owner that has lost its partition without knowing can still store one, but it
is a true checkpoint of an earlier offset, and displaces none that is later.
"""

import asyncio
import logging
import re
from collections.abc import Callable

from kcenter_service.metrics import Metrics
from kcenter_service.recovery.checkpoint import Checkpoint, CorruptCheckpoint, Stored
from kcenter_service.storage import Storage, StorageUnavailable

KEPT = 3
_NAME = re.compile(r"([0-9]{20})-([0-9]{20})\.checkpoint")

logger = logging.getLogger(__name__)


class CheckpointStore:
    """Keeps the highest few checkpoints of each partition, and finds the highest valid one."""

    def __init__(self, storage: Storage, log_name: str, metrics: Metrics) -> None:
        self.folder = f"checkpoints/{log_name}"
        self._storage = storage
        self._metrics = metrics
        # They stay for inspection, but do not take the place of good ones.
        self._corrupt: set[str] = set()

    def _key(self, partition: int, stored: Stored) -> str:
        return f"{self.folder}/{partition}/{stored.offset:020}-{stored.least_offset:020}.checkpoint"

    async def stored(self, partition: int) -> list[Stored]:
        """The highest first."""
        keys = await self._storage.keys(f"{self.folder}/{partition}")
        names = (_NAME.fullmatch(key.rpartition("/")[2]) for key in keys)
        return sorted((Stored(int(name[1]), int(name[2])) for name in names if name), reverse=True)

    async def load[Result](
        self, partition: int, restore: Callable[[Checkpoint], Result]
    ) -> Result | None:
        """What `restore` makes of the highest valid checkpoint. It runs on another thread."""

        def read(data: bytes, offset: int) -> Result:
            checkpoint = Checkpoint.from_bytes(data)
            if (checkpoint.cursor.partition, checkpoint.cursor.offset) != (partition, offset):
                raise CorruptCheckpoint("it is of another partition or offset than its name says")
            return restore(checkpoint)

        for stored in await self.stored(partition):
            key = self._key(partition, stored)
            if (data := await self._storage.get(key)) is None:
                raise StorageUnavailable(f"{key} has just been removed")
            try:
                return await asyncio.to_thread(read, data, stored.offset)
            except CorruptCheckpoint as error:
                self._corrupt.add(key)
                self._metrics.checkpoints.labels("corrupt").inc()
                logger.error("passing over a corrupt checkpoint: %s", error, extra={"key": key})
        return None

    async def put(self, partition: int, stored: Stored, data: memoryview) -> int | None:
        """Returns the least offset that a kept one needs, once there are enough to fall back on."""
        await self._storage.put(key := self._key(partition, stored), data)
        self._corrupt.discard(key)
        every = await self.stored(partition)
        kept = [each for each in every if self._key(partition, each) not in self._corrupt][:KEPT]
        if len(kept) < KEPT:
            return None
        for older in (each for each in every if each < kept[-1]):
            await self._storage.delete(self._key(partition, older))
        return min(each.least_offset for each in kept)
