"""The records of the stream log. These names are the stored format: see `FORMAT_VERSION`.

A router writes `Routed` and `Halted`. An owner writes `Written`, `Configure`, `Delete` and
`Progress`; `kcenter publish` may write `Configure` too. Any replica writes `Setup`. A stream's
places are stored as zlib-compressed JSON.
"""

import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import msgspec

from kcenter_service.config.limits import STREAM_NAME_PATTERN
from kcenter_service.events.places import PlaceKind, PlaceList, StreamPlaces
from kcenter_service.events.table import EventTable
from kcenter_service.log.base import Digest, LogBroken, Outgoing, Record
from kcenter_service.packing import pack, unpack

FORMAT_HEADER = "kcenter-format"
FORMAT_VERSION = b"3"
_READABLE_VERSIONS = (b"1", b"2", FORMAT_VERSION)  # each only adds fields, settings and types

StreamName = Annotated[str, msgspec.Meta(pattern=rf"^{STREAM_NAME_PATTERN}\Z")]
PartitionNumber = Annotated[int, msgspec.Meta(ge=0, lt=1 << 19)]


def partition_of(name: str, partition_count: int) -> int:
    """The partition of the stream log that holds a stream, or whose owner runs a job."""
    return zlib.crc32(name.encode()) % partition_count


class InputSetup(msgspec.Struct, frozen=True):
    """How one input topic is read.

    A new `generation` begins whenever its bindings change, which `fingerprint` tells. Its streams
    are then emptied, and what routers send for another generation is dropped.
    """

    generation: str
    fingerprint: str = ""
    streams: dict[StreamName, dict[str, Any]] = {}  # the settings of those that are bound to it
    places: dict[StreamName, StreamPlaces] = {}  # of those whose bindings give any
    # Where releases before 0.3 stopped reading each partition, and how far they had copied the
    # rejected events.
    cut: dict[PartitionNumber, int] = {}
    copied: dict[PartitionNumber, int] = {}
    # The settings of streams that are named by a field, by what their names begin with.
    families: dict[StreamName, dict[str, Any]] = {}
    family_places: dict[StreamName, StreamPlaces] = {}


class BoundStream(NamedTuple):
    """A stream that a binding feeds."""

    topic: str
    generation: str
    settings: dict[str, Any]
    places: StreamPlaces


class Setup(msgspec.Struct, frozen=True, tag=True, dict=True):
    """The server's settings that decide what the log means. The highest revision is in force."""

    revision: int
    first_revision: int  # tells this stream log from an earlier one with its name
    partitions: Annotated[int, msgspec.Meta(ge=1)]  # of the stream log when it was created
    defaults: dict[str, Any]
    max_streams: int
    topic: str | None = None  # the events topic; the embedded log has none
    inputs: dict[str, InputSetup] = {}

    @cached_property
    def bound_streams(self) -> dict[str, BoundStream]:
        return {
            name: BoundStream(topic, input.generation, settings, input.places.get(name, {}))
            for topic, input in self.inputs.items()
            for name, settings in input.streams.items()
        }

    @cached_property
    def families(self) -> dict[str, BoundStream]:
        return {
            prefix: BoundStream(
                topic, input.generation, settings, input.family_places.get(prefix, {})
            )
            for topic, input in self.inputs.items()
            for prefix, settings in input.families.items()
        }

    def binding_of(self, stream: str) -> BoundStream | None:
        for prefix, family in self.families.items():
            if stream.startswith(prefix):
                return family
        return self.bound_streams.get(stream)

    def topic_of(self, stream: str) -> str | None:
        """The input that a stream's events come from."""
        return bound.topic if (bound := self.binding_of(stream)) else self.topic


class Position(NamedTuple):
    """A place in an input partition: before a record, or after some of its `rows`.

    The `epoch` rises when an operator waives lost records, so that reading can start anywhere.
    """

    epoch: int = 0
    offset: int = 0
    rows: int = 0


class Routed(msgspec.Struct, tag=True):
    """This log partition's share of the events from `start` up to `stop` in an input partition."""

    topic: str
    partition: PartitionNumber
    generation: str
    start: Position
    stop: Position
    partition_count: PartitionNumber  # of the input, as far as the router knows
    last_record: Digest | None  # to recognise the input again
    progress: float  # no later record of the input partition was written before this time
    routed_at: float  # on the router's clock
    events: EventTable | None = None


class Halted(msgspec.Struct, tag=True):
    """The router cannot read an input partition any further without losing events."""

    topic: str
    partition: PartitionNumber
    generation: str
    epoch: int
    cause: str


class InputEnds(msgspec.Struct):
    """An input's end offsets, by partition. Its later records were written after `time`."""

    offsets: dict[PartitionNumber, int]
    time: float


class Progress(msgspec.Struct, tag=True):
    """Moves the watermark on when no events do. An owner writes it to its own partition."""

    inputs: dict[str, InputEnds]


class Written(msgspec.Struct, tag=True):
    """Events that came over HTTP. `request` lets the writer find what became of them."""

    request: str
    events: EventTable | None = None


class Configure(msgspec.Struct, tag=True):
    """Creates a stream, or changes the given settings and places and keeps the others."""

    stream: StreamName
    settings: dict[str, Any]
    request: str = ""
    if_new: dict[str, Any] = {}  # settings for a stream that this creates, and for no other
    # The shape may change if the stream, which had no live point, has still had this many events.
    empty_after: int | None = None
    # Empty the stream, and drop its events before these offsets of the events topic.
    reset_before: dict[PartitionNumber, int] | None = None
    places: dict[PlaceKind, PlaceList | None] = {}  # None removes them


class Delete(msgspec.Struct, tag=True):
    """Forgets a stream, and drops its events before these offsets of the events topic."""

    stream: StreamName
    before: dict[PartitionNumber, int]
    request: str = ""


LogRecord = Setup | Routed | Halted | Progress | Written | Configure | Delete


def encode(record: LogRecord, partition: int) -> Outgoing:
    return Outgoing(partition, pack(record), [(FORMAT_HEADER, FORMAT_VERSION)])


def decode(record: Record) -> LogRecord:
    """Raises ValueError for what the service cannot have written."""
    version = dict(record.headers).get(FORMAT_HEADER) or b""
    if version.isdigit() and version not in _READABLE_VERSIONS:
        raise LogBroken(f"a record has format {version[:9].decode()}; upgrade kcenter")
    if version not in _READABLE_VERSIONS:
        raise ValueError(f"it has no {FORMAT_HEADER} header; send events to the events topic")
    decoded: LogRecord = unpack(record.value or b"", LogRecord)
    if isinstance(decoded, Routed | Written) and decoded.events is not None:
        decoded.events.check()
    return decoded


def in_pieces(
    events: EventTable, encode_rows: Callable[[range], Outgoing], most_bytes: int
) -> Iterator[tuple[range, Outgoing]]:
    """The events in order, as records that are within the limit unless they hold only one."""
    row_bytes = sum(column.itemsize for column in events.columns.values())
    return split_to_fit(range(len(events)), encode_rows, most_bytes, len(events) * row_bytes)


def split_to_fit(
    rows: range, encode_rows: Callable[[range], Outgoing], most_bytes: int, least_bytes: int = 0
) -> Iterator[tuple[range, Outgoing]]:
    """`least_bytes`, what all the rows are known to take, may save encoding them in vain."""
    size = least_bytes
    if size <= most_bytes or len(rows) <= 1:
        record = encode_rows(rows)
        if (size := record.size) <= most_bytes or len(rows) <= 1:
            yield rows, record
            return
    step = max(1, int(0.9 * len(rows) * most_bytes / size))
    for start in range(0, len(rows), step):
        yield from split_to_fit(rows[start : start + step], encode_rows, most_bytes)
