"""Packs events into records, keeping each id on one partition."""

import random
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kcenter.arrays import Ints
from kcenter.changes import Op
from kcenter_service.events.columns import Events
from kcenter_service.events.faults import Faults
from kcenter_service.log.base import Outgoing

STREAM_HEADER = "stream"  # names the stream of a record's events that name none
_EVERYWHERE = -1
_SEED, _FACTOR = 0x9747B28C, np.uint32(0x5BD1E995)


def pack(events: Events, max_bytes: int) -> Iterator[bytes]:
    """The events in order, each part within the limit unless it holds only one."""
    value = events.encode()
    if len(value) <= max_bytes or len(events) == 1:
        yield value
        return
    size = max(1, int(0.9 * len(events) * max_bytes / len(value)))
    for start in range(0, len(events), size):
        yield from pack(events.take(range(start, min(len(events), start + size))), max_bytes)


def murmur2(keys: list[bytes]) -> Ints:
    """The hash that Kafka's Java client partitions by, for all keys of one length at a time."""
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    text, starts = np.frombuffer(b"".join(keys), np.uint8), lengths.cumsum() - lengths
    hashes = np.empty(len(keys), np.int64)
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        padded = np.zeros((len(rows), length // 4 * 4 + 4), np.uint8)
        padded[:, :length] = text[starts[rows, None] + np.arange(length)]
        *blocks, tail = padded.view("<u4").T
        state = np.full(len(rows), _SEED ^ length, np.uint32)
        for block in blocks:
            mixed = block * _FACTOR
            state = state * _FACTOR ^ (mixed ^ mixed >> 24) * _FACTOR
        if length % 4:
            state = (state ^ tail) * _FACTOR
        state = (state ^ state >> 13) * _FACTOR
        hashes[rows] = (state ^ state >> 15) & 0x7FFFFFFF
    return hashes


def _partitions(events: Events, count: int, holders: Mapping[int, int]) -> Ints:
    anywhere = random.randrange(count)
    if (ids := events.labels("id")) is None:
        return np.full(len(events), anywhere)
    ids = ids if isinstance(ids, list) else ids.tolist()
    chosen = murmur2(list(map(str.encode, map(str, ids)))) % count
    chosen[list(holders)] = list(holders.values())
    chosen[events.ops(Faults()) != Op.INSERT.value] = _EVERYWHERE
    if None in ids:
        chosen[[id is None for id in ids]] = anywhere
    return chosen


def route(
    events: Events, partitions: Sequence[int], holders: Mapping[int, int]
) -> dict[int, Events]:
    """Which partition gets which events. `holders` has, by index, where a live id already is.

    An insert goes there, else where Kafka's Java client would put that key. A delete or renewal
    goes everywhere, since a producer with another partitioner may have written the point anywhere.
    """
    if len(partitions) == 1:
        return {partitions[0]: events}
    chosen = _partitions(events, len(partitions), holders)
    shares = {p: np.flatnonzero((chosen == p) | (chosen == _EVERYWHERE)) for p in partitions}
    return {p: events.take(indices.tolist()) for p, indices in shares.items() if len(indices)}


def to_records(routed: Mapping[int, Events], stream: str, max_bytes: int) -> list[Outgoing]:
    return [
        Outgoing(partition, value, [(STREAM_HEADER, stream.encode())])
        for partition, events in routed.items()
        for value in pack(events, max_bytes)
    ]
