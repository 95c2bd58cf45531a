"""Packs events into records, keeping each id on one partition."""

import random
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from aiokafka.partitioner import murmur2

from kcenter_service.events.schema import Event
from kcenter_service.log.base import Outgoing

STREAM_HEADER = "stream"  # names the stream of a record's events that name none


def pack(events: Sequence[Event], max_bytes: int) -> Iterator[bytes]:
    """JSON arrays of the events, in order, each within the limit unless it holds only one."""
    value = msgspec.json.encode(events)
    if len(value) <= max_bytes or len(events) == 1:
        yield value
        return
    size = max(1, int(0.9 * len(events) * max_bytes / len(value)))
    for start in range(0, len(events), size):
        yield from pack(events[start : start + size], max_bytes)


def route(
    events: Sequence[Event],
    partitions: Sequence[int],
    holders: Mapping[tuple[str | None, str], int],
) -> dict[int, Sequence[Event]]:
    """Which partition gets which events.

    An insert goes to the partition that holds its stream and id, else where Kafka's Java client
    would put that key. A delete or renewal goes everywhere, since a producer with another
    partitioner may have written the point anywhere.
    """
    if len(partitions) == 1:
        return {partitions[0]: events}
    routed: dict[int, list[Event]] = {partition: [] for partition in partitions}
    unnamed = routed[random.choice(partitions)]
    for event in events:
        if event.id is None:
            unnamed.append(event)
        elif event.op != "insert":
            for share in routed.values():
                share.append(event)
        else:
            id = str(event.id)
            partition = holders.get((event.stream, id))
            if partition is None:
                partition = partitions[(murmur2(id.encode()) & 0x7FFFFFFF) % len(partitions)]
            routed[partition].append(event)
    return {partition: share for partition, share in routed.items() if share}


def to_records(
    routed: Mapping[int, Sequence[Event]], stream: str, max_bytes: int
) -> list[Outgoing]:
    return [
        Outgoing(partition, value, [(STREAM_HEADER, stream.encode())])
        for partition, events in routed.items()
        for value in pack(events, max_bytes)
    ]
