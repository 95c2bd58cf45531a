"""What the pipeline needs from a log."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

Headers = Sequence[tuple[str, bytes | None]]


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


class Outgoing(NamedTuple):
    partition: int | None  # None leaves the choice to the log
    value: bytes | None
    headers: Headers = ()
    key: bytes | None = None


class Log(Protocol):
    max_record_bytes: int

    @property
    def end_offsets(self) -> dict[int, int]:
        """For every partition, the offset after the last record known to be there."""

    @property
    def reachable(self) -> bool:
        """Whether the log has been heard from lately, so that `end_offsets` can be trusted."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def read(self) -> list[Batch]:
        """The next records, from the start of the log on. Waits briefly if there are none."""

    async def append(self, records: Sequence[Outgoing]) -> dict[int, int]:
        """Returns once they are durable, with the offset after them in each partition."""

    async def set_aside(self, batch: Batch, rejected: Sequence[tuple[int, Outgoing]]) -> None:
        """Called for every applied batch, with the offset and a copy of each rejected event."""
