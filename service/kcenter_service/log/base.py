"""What the pipeline needs from a log."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

Headers = Sequence[tuple[str, bytes | None]]
HANDOVER_S = 20.0


class LogUnavailable(Exception):
    """The log cannot be reached now. A failed append may have written some of its records."""


class LogBroken(Exception):
    """Going on would give wrong answers. The message says what an operator can do."""


class Record(Protocol):
    """Named as in aiokafka, so that its records pass through without a copy."""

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
    partition: int
    records: Sequence[Record]
    next_offset: int  # may be past the last record: transaction markers take offsets too
    producer_timed: bool = False  # the records' times come from many clocks, not the log's own
    checked: bool = False  # only this service can have written them
    next_timestamp: int | None = None  # of the record at `next_offset`, if it has been seen


class Outgoing(NamedTuple):
    partition: int | None  # None leaves the choice to the log
    value: bytes | None
    headers: Headers = ()
    key: bytes | None = None


class Mark(NamedTuple):
    """Recognises a record again, so that a log that was replaced cannot pass for the old one."""

    offset: int
    digest: str

    @classmethod
    def of(cls, record: Record) -> "Mark":
        content = b"%d %b %b" % (record.timestamp, record.key or b"", (record.value or b"")[:4096])
        return cls(record.offset, hashlib.sha256(content).hexdigest()[:32])


class Owner(Protocol):
    """Hears which partitions are this replica's. None is read until it is resumed."""

    def assigned(self, partitions: set[int]) -> None: ...

    async def revoked(self) -> None:
        """All of them, before each new assignment. Must return within `HANDOVER_S`."""

    def lost_place(self, partition: int) -> None:
        """The log no longer has the partition's next record, and has paused it."""


class Log(Protocol):
    name: str  # in the store, and among replicas
    topic: str
    max_record_bytes: int
    shared: bool  # with other replicas, and with producers that are not this service

    @property
    def partitions(self) -> list[int]:
        """All of them, whoever owns them."""

    @property
    def end_offsets(self) -> dict[int, int]:
        """For this replica's partitions, the offset after the last record known to be there."""

    @property
    def reachable(self) -> bool:
        """Whether the log has been heard from lately, so that `end_offsets` can be trusted."""

    @property
    def may_answer(self) -> bool:
        """False if the partitions may have passed to another replica unannounced."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def serve(self, owner: Owner) -> None:
        """Take part in sharing out the partitions, until cancelled."""

    async def owners(self) -> dict[int, str]:
        """The URL of each partition's latest known owner."""

    async def extent(self, partition: int, /) -> range:
        """The offsets that the log still holds."""

    def was_read(self, partition: int) -> bool:
        """By any replica, ever. Known once the extent is."""

    async def record_at(self, partition: int, offset: int, /) -> Record:
        """The first record from an offset within the extent."""

    def resume(self, partition: int, offset: int) -> None: ...

    def pause(self, partition: int) -> None: ...

    async def read(self) -> list[Batch]:
        """The next records of the partitions that are resumed. Waits briefly if there are none."""

    async def append(self, records: Sequence[Outgoing]) -> dict[int, int]:
        """Returns once they are durable, with the offset after them in each partition."""

    async def set_aside(self, batch: Batch, rejected: Sequence[tuple[int, Outgoing]]) -> None:
        """Called for every applied batch, with the offset and a copy of each rejected event."""

    async def flush_rejected(self) -> None:
        """Returns once all that were set aside are durable."""

    async def trim(self, partition: int, before: int) -> None:
        """No checkpoint needs the records before this offset."""
