"""A partition's state as one file. The names of the snapshots' fields are the stored format.

The file is the line `kcenter checkpoint`, the version and a CRC-32 in four bytes each, and then a
packed `Checkpoint`:

- `cursor`: the next offset, the setup, and a mark for each input partition.
- `last_record`: the offset and a digest of one of the last records, to recognise the log again.
- `streams`, by name: settings, `places`, event clocks, `arrays`, and `slot_centers` (the epoch, the
  centres' ids and positions by slot, and their travel).
- `detached`: the same for streams that have a cursor of their own. The least of all offsets is in
  the file's name.
- `rejections`: the latest, by stream.

A stream's *sources* are 0 for HTTP, and each input partition's number plus one. The arrays of one
source are named `<source>/<name>`. Every stream has `disorder_times` and `disorder_arrivals` by
source, which measure H.

A full stream has these arrays. They include expired and deleted points until the watermark has
passed them.

- `coords`, `expires_at` and `timestamps`; `payloads` and `groups`, if there are any.
- `id_keys` (the integer, or 2⁶² for an id that only its text gives), `id_text` (UTF-8, end to end),
  `id_text_ends` and `id_sent_as_text`.
- `sources`, `inserted_at` and `changed_at`, which order an id's events.
- `waiting_*`: the renewals that have found nothing.

A compact stream has these for each source:

- `coords`, `expires_at`, `payloads`, `numbers` and, if any is not an integer, `ids`.
- `k`, `flushed_at`, and `unflushed`: how many of the last rows no level has seen.
- By level: `first_guesses`, `horizons`, `attractors`, `representatives`, `orphans`,
  `attractor_counts` and `orphan_counts`.
"""

import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from kcenter.arrays import Codes
from kcenter_service.events.records import StreamName
from kcenter_service.log.base import Digest, LogBroken, LogWatch
from kcenter_service.packing import pack_in_pieces, unpack
from kcenter_service.streams.cursor import Cursor
from kcenter_service.streams.detached import DetachedStream
from kcenter_service.streams.partition import Partition
from kcenter_service.streams.rejections import Rejection
from kcenter_service.streams.snapshot import StreamSnapshot
from kcenter_service.streams.stream import Stream
from kcenter_service.streams.stream_set import Context

FORMAT_VERSION = 4
_READABLE_VERSIONS = (2, 3, FORMAT_VERSION)  # each only adds fields, settings and types
_SIGNATURE = b"kcenter checkpoint\n"
_HEADER_BYTES = len(_SIGNATURE) + 8  # then the version and the checksum, four bytes each


class CorruptCheckpoint(Exception):
    """The file is damaged. An older one may serve."""


class Stored(NamedTuple):
    """The name of a checkpoint: its offset, and the least offset that any of its streams is at."""

    offset: int
    least_offset: int


MakeFile = Callable[[], tuple[Stored, memoryview]]


class DetachedSnapshot(msgspec.Struct):
    """A detached stream, which is at a place of its own in the log."""

    cursor: Cursor
    stream: StreamSnapshot | None
    last_renewal: int
    bypassed: set[int]


class Checkpoint(msgspec.Struct):
    """All the streams of one partition, as of a cursor."""

    cursor: Cursor
    last_record: Digest | None = None  # to recognise the log again
    streams: dict[StreamName, StreamSnapshot] = {}
    detached: dict[StreamName, DetachedSnapshot] = {}
    rejections: dict[str, list[Rejection]] = {}

    @staticmethod
    def from_bytes(data: bytes) -> Checkpoint:
        header = data[len(_SIGNATURE) : _HEADER_BYTES]
        content = memoryview(data)[_HEADER_BYTES:]
        if not data.startswith(_SIGNATURE) or zlib.crc32(content).to_bytes(4) != header[4:]:
            raise CorruptCheckpoint("its checksum does not match")
        if (version := int.from_bytes(header[:4])) not in _READABLE_VERSIONS:
            raise LogBroken(f"a checkpoint has format {version}; upgrade kcenter")
        try:
            checkpoint: Checkpoint = unpack(content, Checkpoint)
        except ValueError as error:
            raise CorruptCheckpoint(str(error)) from None
        return checkpoint

    def restore_streams(self) -> Restored:
        """Uses their snapshots up, so that the arrays need not all be in memory twice."""
        streams = {name: _restored(name, self.streams.pop(name)) for name in list(self.streams)}
        for name, detached in self.detached.items():
            if detached.stream is not None:
                streams[name] = _restored(name, detached.stream)
                detached.stream = None
        return Restored(self, streams)

    def restore_stream(self, name: str) -> tuple[Cursor, Stream | None]:
        """One stream, with its place in the log."""
        detached = self.detached.get(name)
        saved = self.streams.get(name) if detached is None else detached.stream
        return (detached or self).cursor, None if saved is None else _restored(name, saved)


class Restored(NamedTuple):
    """A checkpoint whose streams have been rebuilt, which is the slow part of restoring it."""

    checkpoint: Checkpoint
    streams: dict[str, Stream]

    def as_partition(self, context: Context) -> Partition:
        checkpoint = self.checkpoint
        partition = Partition(checkpoint.cursor, context)
        partition.watch = LogWatch(checkpoint.last_record)
        for stream in self.streams.values():
            partition.add(stream)
        for name, saved in checkpoint.detached.items():
            detached = partition.detach(name, saved.cursor)
            detached.empty_inbox(checkpoint.cursor)
            detached.last_renewal = saved.last_renewal
            detached.applied_early = saved.bypassed
        for name, rejections in checkpoint.rejections.items():
            partition.rejections.add(name, rejections)
        partition.detach_large_streams()
        return partition


def _restored(name: str, snapshot: StreamSnapshot) -> Stream:
    try:
        return Stream.restored(name, snapshot)
    except ValueError as error:
        raise CorruptCheckpoint(str(error)[:300]) from None


# Freezing is quick, and is done on the thread that works on the streams. It gives a function that
# does the copying, which may be called later on any thread.


def freeze_detached(detached: DetachedStream) -> Callable[[], DetachedSnapshot]:
    stream = detached.find(detached.name)
    gather = (lambda: None) if stream is None else stream.freeze()
    cursor = detached.cursor
    bypassed = set(detached.applied_early)
    return lambda: DetachedSnapshot(cursor, gather(), detached.last_renewal, bypassed)


def freeze(
    partition: Partition, detached: Mapping[str, Callable[[], DetachedSnapshot]]
) -> MakeFile:
    """`detached` must have been frozen before, so that none is ahead of the partition."""
    streams = {name: stream.freeze() for name, stream in partition.streams.items()}
    checkpoint = Checkpoint(partition.cursor, partition.watch.verified)
    checkpoint.rejections = partition.rejections.all()

    def make_file() -> tuple[Stored, memoryview]:
        checkpoint.detached = {name: frozen() for name, frozen in detached.items()}
        offset = checkpoint.cursor.offset
        least = min([offset, *(each.cursor.offset for each in checkpoint.detached.values())])
        # Packing calls the streams' functions, and so copies one stream at a time.
        fields = msgspec.structs.asdict(checkpoint) | {"streams": streams}
        return Stored(offset, least), _with_header(pack_in_pieces(fields))

    return make_file


def _with_header(pieces: list[Codes]) -> memoryview:
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece.data, checksum)
    header = _SIGNATURE + FORMAT_VERSION.to_bytes(4) + checksum.to_bytes(4)
    # Unlike `bytes.join`, numpy lets other threads run while it copies.
    return np.concatenate([np.frombuffer(header, np.uint8), *pieces]).data
