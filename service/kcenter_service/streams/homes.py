"""Each stream has a home partition, whose owner answers for the stream."""

import zlib
from typing import Annotated

import msgspec


def home_partition(name: str, partition_count: int) -> int:
    return zlib.crc32(name.encode()) % partition_count


class Homes(msgspec.Struct, frozen=True):
    """The names that are at home on some partitions."""

    partition_count: Annotated[int, msgspec.Meta(ge=1)]
    partitions: frozenset[int]

    def __contains__(self, name: str) -> bool:
        return home_partition(name, self.partition_count) in self.partitions
