"""What the service needs from the stream log, whether that is a Kafka topic or a SQLite file."""

import contextlib
import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

Headers = Sequence[tuple[str, bytes | None]]
HANDOVER_S = 20.0
WATCH_INTERVAL_S = 2


class LogUnavailable(Exception):
    """The log cannot be reached now. A failed append may have written some of its records."""


class LogBroken(Exception):
    """Going on would give wrong answers. The message says what an operator can do."""


class Record(Protocol):
    """A record that was read. Named as in aiokafka, so that its records need no copy."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int:
        """In epoch milliseconds."""

    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...


class Batch(NamedTuple):
    """All the records of one partition from the offset `start` up to `stop`.

    There may be fewer records than offsets, since transaction markers take offsets too.
    """

    partition: int
    records: Sequence[Record]
    start: int
    stop: int
    producer_timed: bool = False  # the records' times come from many clocks, not the broker's


class Outgoing(NamedTuple):
    """A record to append. With no partition, Kafka chooses one by the key."""

    partition: int | None
    value: bytes | None
    headers: Headers = ()
    key: bytes | None = None

    @property
    def size(self) -> int:
        return len(self.value or b"")


class Digest(NamedTuple):
    """Recognises a record again, so that a log that was replaced cannot pass for the old one."""

    offset: int
    hash: str

    @classmethod
    def of(cls, record: Record) -> Digest:
        content = b"%d %b %b" % (record.timestamp, record.key or b"", (record.value or b"")[:4096])
        return cls(record.offset, hashlib.sha256(content).hexdigest()[:32])


class Readable(Protocol):
    """A log that can be read at any offset, apart from its usual reader."""

    async def extent(self, partition: int, /) -> range:
        """The offsets that the log still holds."""

    async def fetch(self, partition: int, offset: int, /) -> Batch:
        """Some records from an offset within the extent. It always moves on."""


async def is_same_log(
    log: Readable, partition: int, offset: int, last: Digest | None, compacted: bool = False
) -> bool:
    """Whether the log is the one that was read up to `offset`, as far as it can still show.

    A topic that is made again gives its reader no error once it has regrown, so we look for a
    record that we know. In a topic that may be `compacted`, that one need not be there any more.
    """
    extent = await log.extent(partition)
    if offset > extent.stop:
        return False
    if last is None or last.offset not in extent:
        return True
    found = (await log.fetch(partition, last.offset)).records
    if not found or found[0].offset > last.offset:
        return compacted
    return Digest.of(found[0]) == last


class LogWatch:
    """Notices if a partition is replaced while it is being read."""

    def __init__(self, verified: Digest | None = None) -> None:
        self.verified = verified  # the latest record that is known to be from the same log
        self._latest = verified

    def note(self, batch: Batch) -> None:
        if batch.records:
            self._latest = Digest.of(batch.records[-1])
            self.verified = self.verified or self._latest

    async def finds_replaced(
        self, log: Readable, partition: int, offset: int, compacted: bool = False
    ) -> bool:
        """If the verified record is still there, the latest becomes the verified one."""
        if (latest := self._latest) != self.verified:
            with contextlib.suppress(LogUnavailable):
                if not await is_same_log(log, partition, offset, self.verified, compacted):
                    return True
                self.verified = latest
        return False


class Listener(Protocol):
    """Hears which partitions are this replica's. None is read until it is resumed."""

    def assigned(self, partitions: set[int]) -> None: ...

    async def revoked(self) -> None:
        """All of them, before each new assignment. Must return within `HANDOVER_S`."""

    def lost_place(self, partition: int) -> None:
        """The log no longer has the partition's next record, and has paused it."""


class StreamLog(Readable, Protocol):
    """The log of all changes to streams, partitioned by stream name and shared out to owners."""

    name: str  # in the store and in metrics
    shared: bool  # with other replicas
    first_offset: int  # any records before it were written by a release before 0.3
    # For this replica's partitions, how far their rejected events have been copied.
    copied: dict[int, int]

    @property
    def max_record_bytes(self) -> int: ...

    @property
    def end_offsets(self) -> dict[int, int]:
        """For this replica's partitions, the offset after the last record known to be there."""

    @property
    def reachable(self) -> bool:
        """Whether the log has been heard from lately."""

    @property
    def may_answer(self) -> bool:
        """False if the partitions may have passed to another replica unannounced."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def partition_count(self) -> int: ...

    async def serve(self, listener: Listener) -> None:
        """Take part in sharing out the partitions, until cancelled."""

    async def confirmed(self) -> None:
        """Returns once the latest assignment is known to be this replica's."""

    async def owners(self) -> dict[int, str]:
        """The URL of each partition's latest known owner."""

    def resume(self, partition: int, offset: int) -> None: ...

    def pause(self, partition: int) -> None: ...

    async def read(self) -> list[Batch]:
        """The next records of the partitions that are resumed. Waits briefly if there are none."""

    async def append(self, records: Sequence[Outgoing]) -> dict[int, int]:
        """Returns once they are durable, with the offset after them in each partition."""

    async def trim(self, partition: int, before: int) -> None:
        """No checkpoint needs the records before this offset."""
