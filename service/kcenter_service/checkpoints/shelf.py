"""The checkpoints of one log in a store, named by partition and next offset.

They need no lock. An owner that has lost its partition can only add a true image of an earlier
offset, which displaces none that is later.
"""

import re

from kcenter_service.storage import Storage, StorageUnavailable

KEPT = 3
_NAME = re.compile(r"[0-9]{20}(?=\.npz$)")


class Shelf:
    def __init__(self, storage: Storage, log_name: str) -> None:
        self._storage = storage
        self.folder = f"checkpoints/{log_name}"
        self._corrupt: set[tuple[int, int]] = set()

    def key(self, partition: int, offset: int) -> str:
        return f"{self.folder}/{partition}/{offset:020}.npz"

    async def offsets(self, partition: int) -> list[int]:
        """The highest first."""
        keys = await self._storage.keys(f"{self.folder}/{partition}")
        names = (_NAME.match(key.rpartition("/")[2]) for key in keys)
        return sorted((int(name[0]) for name in names if name), reverse=True)

    async def get(self, partition: int, offset: int) -> bytes:
        if (data := await self._storage.get(self.key(partition, offset))) is None:
            raise StorageUnavailable(f"{self.key(partition, offset)} has just been removed")
        return data

    def note_corrupt(self, partition: int, offset: int) -> None:
        """It stays for inspection, but no longer takes the place of a good one."""
        self._corrupt.add((partition, offset))

    async def put(self, partition: int, offset: int, data: bytes) -> int | None:
        """Returns the oldest offset that is kept, once there are enough to fall back on."""
        await self._storage.put(self.key(partition, offset), data)
        self._corrupt.discard((partition, offset))
        offsets = await self.offsets(partition)
        kept = [at for at in offsets if (partition, at) not in self._corrupt][:KEPT]
        if len(kept) < KEPT:
            return None
        for older in (at for at in offsets if at < kept[-1]):
            await self._storage.delete(self.key(partition, older))
        return kept[-1]
