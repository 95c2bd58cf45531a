"""How time and memory grow with the input, and what many small streams cost."""

import sys
import time

import msgspec
import numpy as np

from kcenter_service.events.schema import Event
from loadtest.backlog import produce
from loadtest.baselines import scipy_farthest_first
from loadtest.cases import Case
from loadtest.matrix import ours
from loadtest.report import row, table, thousands
from loadtest.service import cpu_seconds, frozen, serving_kafka, wait_for_offsets
from tests.broker.kafka import running_broker

STREAMS, EVENTS, LIVE_EACH = 1_000, 1_000_000, 100


def growth() -> None:
    table("Ten times the input, at d=2 and k=100", "From", "To", "Time", "Memory")
    ours(Case(2, 10, 1_000))  # loads the kernels
    sizes = 10_000, 100_000, 1_000_000
    measured = [ours(Case(2, 100, live)) for live in sizes]
    for live, small, large in zip(sizes, measured, measured[1:], strict=False):
        factors = 10 * small.rate / large.rate, 10 * large.bytes_per_point / small.bytes_per_point
        row(f"{live:,} live", f"{10 * live:,}", *(f"{factor:.1f}x" for factor in factors))


def _small_streams() -> list[bytes]:
    rng = np.random.default_rng(0)
    names, points = rng.integers(STREAMS, size=EVENTS).tolist(), rng.random((EVENTS, 2)).tolist()
    ttl = LIVE_EACH * STREAMS
    events = (
        Event(stream=f"s{name}", id=n, coords=point, timestamp=n, ttl=ttl)
        for n, (name, point) in enumerate(zip(names, points, strict=True))
    )
    return list(map(msgspec.json.encode, events))


def recomputing(records: list[bytes], answers: int) -> float:
    """CPU seconds to decode, keep a dict per stream, and answer for each so many times."""
    decode, streams, started = msgspec.json.Decoder(Event).decode, {}, time.process_time()
    for number, record in enumerate(records, 1):
        event = decode(record)
        streams.setdefault(event.stream, {})[event.id] = *event.coords, event.timestamp + event.ttl
        if number % (len(records) // answers) == 0:
            for name, points in streams.items():
                live = streams[name] = {id: p for id, p in points.items() if p[2] > event.timestamp}
                scipy_farthest_first(np.array(list(live.values()))[:, :2], 10)
    return time.process_time() - started


def many_streams() -> None:
    records = _small_streams()
    spread = ({"value": record, "partition": n % 4} for n, record in enumerate(records))
    settings = {"clock": "event", "metric": "euclidean", "dimension": 2}
    with running_broker() as broker, serving_kafka(broker.servers, "many") as (process, client):
        for name in range(STREAMS):
            client.put(f"s{name}", json=settings).raise_for_status()
        end = sum(client.get("s0/centers").json()["offsets"].values())
        with frozen(process):
            end += produce(broker.servers, "many", spread)
            cpu, wall = cpu_seconds(process), time.perf_counter()
        wait_for_offsets(client, "s0", end)
        cpu, wall = cpu_seconds(process) - cpu, time.perf_counter() - wall
    title = f"{STREAMS:,} streams of {LIVE_EACH} live points, each answered once a second"
    table(title, "Thousands of events per CPU-second", "Recomputing, without Kafka")
    row(thousands(EVENTS / cpu), thousands(EVENTS / recomputing(records, max(1, round(wall)))))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("growth", "many_streams"):
        {"growth": growth, "many_streams": many_streams}[part]()
