"""A router and an owner joined by a list, with no broker, network or real clock."""

import json
from typing import NamedTuple

from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.records import InputSetup, Position, Setup, encode
from kcenter_service.formats.decoder import Decoder
from kcenter_service.log.base import Batch, Outgoing
from kcenter_service.metrics import Metrics
from kcenter_service.owner.rejected import copies_of
from kcenter_service.router.route import Route
from kcenter_service.streams.cursor import Cursor
from kcenter_service.streams.memory import Memory
from kcenter_service.streams.partition import Partition
from kcenter_service.streams.rejections import RejectedEvents
from kcenter_service.streams.stream import Stream
from kcenter_service.streams.stream_set import Context

T0 = 1_800_000_000  # 2027-01-15T08:00:00Z
TOPIC = "events"


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple


def record(value, at=T0, key=None, headers=(), offset=0):
    if not isinstance(value, bytes | None):
        value = json.dumps(value).encode()
    return Record(offset, int(at * 1000), key, value, tuple(headers))


def event(id, x=None, **fields):
    return {"id": id, "coords": [id if x is None else x, 0], "ttl": 100} | fields


class Bench:
    def __init__(self, partitions=1, record_bytes=900_000, **defaults):
        self.wall = T0
        self.log = []
        self.inputs = [[] for _ in range(partitions)]
        self.record_bytes = record_bytes
        settings = StreamSettings(**defaults).model_dump()
        self.setup = Setup(1, 1, 1, settings, 10_000, TOPIC, {TOPIC: InputSetup("g")})
        self.context = Context(lambda: self.wall, Memory(1 << 40), Metrics())
        self.partition = self.new_partition()
        self._routes = [self.new_route(number) for number in range(partitions)]
        self._broker_time = T0

    def new_partition(self):
        return Partition(Cursor.first(0, 0, self.setup), self.context)

    def new_route(self, partition, offset=0):
        return Route(TOPIC, partition, "g", Position(0, offset), None, log_partitions=1)

    def produce(self, *records, partition=0):
        first = len(self.inputs[partition])
        for offset, item in enumerate(records, first):
            item = item if isinstance(item, Record) else record(item)
            self.inputs[partition].append(item._replace(offset=offset))
        return self.inputs[partition][first:]

    def route(self, route, records, partition=0, producer_timed=False):
        """The records for the stream log, which are not appended yet."""
        if not producer_timed:
            self._broker_time = max(self._broker_time, records[-1].timestamp / 1000)
        now = max(self.wall, self._broker_time)
        batch = Batch(partition, records, records[0].offset, records[-1].offset + 1, producer_timed)
        route.add(batch, Decoder().decode(records), now)
        return route.records(len(self.inputs), now, now, self.record_bytes, to_all=True)

    def append(self, *contents):
        start = len(self.log)
        for content in contents:
            _, value, headers, _ = content if isinstance(content, Outgoing) else encode(content, 0)
            at = max(self.wall, self._broker_time)
            self.log.append(record(value, at, headers=headers, offset=len(self.log)))
        self.partition.apply(Batch(0, self.log[start:], start, len(self.log)))
        for detached in self.partition.detached.values():
            detached.catch_up()

    def feed(self, *records, partition=0, producer_timed=False):
        """Returns what the rejected topic would get."""
        records = self.produce(*records, partition=partition)
        self.append(*self.route(self._routes[partition], records, partition, producer_timed))
        copies = []
        while self.partition.outbox:
            if isinstance(rejected := self.partition.outbox.popleft(), RejectedEvents):
                offsets = rejected.events["offset"].tolist()
                for offset in dict.fromkeys(offsets):
                    indices = [index for index, own in enumerate(offsets) if own == offset]
                    copies += copies_of(rejected, indices, self.inputs[partition][offset], 900_000)
        return copies

    def ask(self, question, stream="default"):
        return self.partition.detached.get(stream, self.partition).ask(stream, question)

    def answer(self, stream="default"):
        return self.ask(Stream.answer, stream)

    def stats(self, stream="default"):
        return self.ask(lambda it: it.model.stats(), stream)

    def point(self, id, stream="default"):
        return self.ask(lambda it: it.model and it.model.get(id), stream) or None

    def ids(self, stream="default"):
        return set(self.answer(stream).solution.ids.tolist())
