"""Backlogs on Kafka: what goes into them, and what reading one costs the service."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from confluent_kafka import Producer

from loadtest.service import Server, cpu_seconds, frozen, wait_for_offsets
from loadtest.workloads import storm_sites

Record = dict[str, Any]  # a `value`, and perhaps a `key` or a `partition`


def storm_columns(count: int) -> dict[str, np.ndarray]:
    """The storm sites over and over, with about 60,000 live."""
    workload, ticks = storm_sites(), np.arange(count)
    sites = ticks % len(workload.points)
    lon, lat = workload.points[sites].T
    expiries = workload.expires_at[sites] - sites + ticks
    return {"id": ticks, "lon": lon, "lat": lat, "timestamp": ticks * 1.0, "expires_at": expiries}


def produce(servers: str, topic: str, records: Iterable[Record]) -> int:
    """Returns how many there were. The producer is closed by then."""
    config = {"bootstrap.servers": servers, "linger.ms": 20}
    count = 0
    with Producer(config) as producer:
        for count, record in enumerate(records, 1):
            producer.produce(topic, **record)
            if count % 50_000 == 0:
                producer.flush()
        producer.flush()
    return count


def reading_seconds(
    server: Server,
    stream: str,
    servers: str,
    topic: str,
    records: Iterable[Record],
) -> float:
    """The service's CPU seconds for records that were written while it was frozen."""
    process, client = server
    end = sum(client.get(f"{stream}/centers").raise_for_status().json()["offsets"].values())
    with frozen(process):
        end += produce(servers, topic, records)
        before = cpu_seconds(process)
    wait_for_offsets(client, stream, end)
    return cpu_seconds(process) - before
