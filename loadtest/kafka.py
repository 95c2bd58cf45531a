"""The service on a real broker, one JSON event per record, against a loop that only decodes.

Both read the same backlog of one topic. The service is frozen while the backlog is written, so
that its start-up is not counted and it does not share the cores with the producer.
"""

import asyncio
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
from aiokafka import AIOKafkaConsumer, TopicPartition
from confluent_kafka import Producer

from loadtest.report import row, table, thousands
from loadtest.service import cpu_seconds, serving, wait_for_offsets
from loadtest.workloads import storm_sites
from tests.broker.kafka import running_broker

EVENTS = 2_000_000
PARTITIONS = 4


class BareEvent(msgspec.Struct, gc=False):
    stream: str
    id: int | str
    lon: float
    lat: float
    timestamp: float
    expires_at: float


def produce(servers: str, topic: str, name: Callable[[int], int | str]) -> None:
    """The storm sites over and over, with about 60,000 live."""
    workload, producer = storm_sites(), Producer({"bootstrap.servers": servers, "linger.ms": 20})
    lifetimes = (workload.expires_at - np.arange(len(workload.points))).tolist()
    points = workload.points.tolist()
    for number in range(EVENTS):
        site = number % len(points)
        event = BareEvent("s", name(number), *points[site], number, number + lifetimes[site])
        producer.produce(topic, msgspec.json.encode(event), key=str(event.id))
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()


async def bare_loop(servers: str, topic: str, offsets: dict[str, int]) -> float:
    """CPU seconds."""
    decode, count = msgspec.json.Decoder(BareEvent).decode, 0
    async with AIOKafkaConsumer(bootstrap_servers=servers) as consumer:
        consumer.assign([TopicPartition(topic, int(partition)) for partition in offsets])
        for partition, offset in offsets.items():
            consumer.seek(TopicPartition(topic, int(partition)), offset)
        cpu = time.process_time()
        while count < EVENTS:
            for records in (await consumer.getmany(timeout_ms=250, max_records=2000)).values():
                count += len([decode(record.value) for record in records])
        return time.process_time() - cpu


def quix_rate(servers: str, topic: str, k: int) -> float:
    """0 unless `QUIX_PYTHON` names an interpreter that has quixstreams, numpy and fpsample."""
    if not (python := os.environ.get("QUIX_PYTHON")):
        return 0.0
    script, count = Path(__file__).with_name("quix_application.py"), EVENTS // 4
    command = [python, "-P", script, servers, topic, str(k), str(count)]
    return count / float(subprocess.run(command, check=True, capture_output=True).stdout)


def measure(servers: str, topic: str, k: int, name: Callable[[int], int | str]) -> list[str]:
    arguments = "--kafka", servers, "--topic", topic, "--partitions", str(PARTITIONS)
    os.environ["KCENTER_SESSION_TIMEOUT"] = "300"  # or it would lose its partitions while frozen
    with serving(*arguments) as (process, client):
        settings = {"k": k, "clock": "event", "metric": "haversine", "dimension": 2}
        client.put("s", json=settings).raise_for_status()
        offsets = client.get("s/centers").json()["offsets"]
        process.suspend()
        try:
            produce(servers, topic, name)
            bare = min(asyncio.run(bare_loop(servers, topic, offsets)) for _ in range(2))
            cpu = cpu_seconds(process)
        finally:
            process.resume()
        wait_for_offsets(client, "s", sum(offsets.values()) + EVENTS)
        ours = cpu_seconds(process) - cpu
    rates = thousands(EVENTS / bare), thousands(EVENTS / ours)
    quix = quix_rate(servers, topic, k)
    lead = f"{EVENTS / ours / quix:.1f}x" if quix else "n/a"
    return [thousands(quix), *rates, f"{bare / ours:.0%}", lead]


def main() -> None:
    title = "Thousands of events per CPU-second, with ten queries a second"
    table(title, "Ids", "k", "Quix", "Bare loop", "kcenter", "Of the bare loop", "Against Quix")
    with running_broker() as broker:
        for ids, name in {"integers": int, "strings": "order-{}".format}.items():
            for k in (10, 100):
                row(ids, k, *measure(broker.servers, f"{ids}-{k}", k, name))


if __name__ == "__main__":
    main()
