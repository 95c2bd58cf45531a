"""The service on a real broker, one JSON event per record, against three consumers.

One only decodes, one keeps arrays and recomputes lazily, and one is a Quix Streams application.
All read the same backlog of one topic. The service is frozen while the backlog is written, so
that its start-up is not counted and it does not share the cores with the producer.
"""

import asyncio
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from kcenter.metrics import Metric
from loadtest.backlog import Record, reading_seconds, storm_columns
from loadtest.report import row, table, thousands
from loadtest.rivals import LazyRecomputing, usual_recomputing
from loadtest.service import serving_kafka
from tests.broker.kafka import running_broker

EVENTS = 2_000_000
PARTITIONS = 4
IDS = {"integers": int, "strings": "order-{}".format}
GLOBE = Metric("haversine")

Fetch = dict[TopicPartition, list[ConsumerRecord]]


class BareEvent(msgspec.Struct, gc=False):
    stream: str
    id: int | str
    lon: float
    lat: float
    timestamp: float
    expires_at: float


decode = msgspec.json.Decoder(BareEvent).decode


def storm_records(count: int, name: Callable[[int], int | str]) -> Iterator[Record]:
    columns = (column.tolist() for column in storm_columns(count).values())
    for number, lon, lat, _, expiry in zip(*columns, strict=True):
        event = BareEvent("s", name(number), lon, lat, number, expiry)
        yield {"value": msgspec.json.encode(event), "key": str(event.id)}


def only_decode(fetch: Fetch) -> None:
    for records in fetch.values():
        [decode(record.value) for record in records]


class LazyConsumer:
    """Turns each fetch into columns for lazy recomputing, and answers ten times a second.

    Its clock is that of the slowest partition, as the service's is. It has no ids and no log.
    """

    def __init__(self, k: int) -> None:
        self._model = LazyRecomputing(usual_recomputing(k))
        self._clocks = [0.0] * PARTITIONS
        self._answer_at = 0.0

    def take(self, fetch: Fetch) -> None:
        events = []
        for source, records in fetch.items():
            events += [decode(record.value) for record in records]
            self._clocks[source.partition] = events[-1].timestamp
        points = np.column_stack(([event.lon for event in events], [event.lat for event in events]))
        self._model.insert(GLOBE.vectors(points), np.array([event.expires_at for event in events]))
        if time.monotonic() >= self._answer_at:
            self._model.solution(min(self._clocks))
            self._answer_at = time.monotonic() + 0.1


async def consume(
    servers: str, topic: str, offsets: dict[str, int], take: Callable[[Fetch], None]
) -> float:
    """Events per CPU-second."""
    count = 0
    async with AIOKafkaConsumer(bootstrap_servers=servers) as consumer:
        consumer.assign([TopicPartition(topic, int(partition)) for partition in offsets])
        for partition, offset in offsets.items():
            consumer.seek(TopicPartition(topic, int(partition)), offset)
        cpu = time.process_time()
        while count < EVENTS:
            if fetch := await consumer.getmany(timeout_ms=250, max_records=2000):
                take(fetch)
                count += sum(map(len, fetch.values()))
        return EVENTS / (time.process_time() - cpu)


def quix_rate(servers: str, topic: str, k: int) -> float:
    """0 unless `QUIX_PYTHON` names an interpreter that has quixstreams, numpy and fpsample."""
    if not (python := os.environ.get("QUIX_PYTHON")):
        return 0.0
    script, count = Path(__file__).with_name("quix_application.py"), EVENTS // 4
    command = [python, "-P", script, servers, topic, str(k), str(count)]
    return count / float(subprocess.run(command, check=True, capture_output=True).stdout)


def measure(servers: str, topic: str, k: int, name: Callable[[int], int | str]) -> list[str]:
    with serving_kafka(servers, topic, "--partitions", str(PARTITIONS)) as server:
        client = server[1]
        settings = {"k": k, "clock": "event", "metric": "haversine", "dimension": 2}
        client.put("s", json=settings).raise_for_status()
        offsets = client.get("s/centers").json()["offsets"]
        ours = EVENTS / reading_seconds(server, "s", servers, topic, storm_records(EVENTS, name))

    def best_of_two(make: Callable[[], Callable[[Fetch], None]]) -> float:
        return max(asyncio.run(consume(servers, topic, offsets, make())) for _ in range(2))

    rivals = (
        best_of_two(lambda: only_decode),
        best_of_two(lambda: LazyConsumer(k).take),
        quix_rate(servers, topic, k),
    )
    cells = (f"{thousands(rate)} ({ours / rate:.2f}x)" if rate else "n/a" for rate in rivals)
    return [thousands(ours), *cells]


def main() -> None:
    title = "Thousands of events per CPU-second with ten answers a second, and our rate over each"
    table(title, "Ids", "k", "kcenter", "Bare loop", "aiokafka, arrays, lazy recomputing", "Quix")
    with running_broker() as broker:
        for ids, name in IDS.items():
            for k in (10, 100):
                row(ids, k, *measure(broker.servers, f"{ids}-{k}", k, name))


if __name__ == "__main__":
    main()
