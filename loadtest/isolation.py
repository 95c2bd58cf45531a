"""What one stream can do to another, how true the memory budget is, and what idle streams cost."""

import contextlib
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import httpx
import msgspec
import numpy as np
import psutil
import pyarrow as pa

from loadtest.report import row, table
from loadtest.service import cpu_seconds
from tests.broker.kafka import running_broker
from tests.broker.topic import Topic, order
from tests.harness import eventually
from tests.processes import Process, running_process
from tests.service.test_arrow import ipc
from tests.service.test_isolation import SLOW, burst, vectors

MB = 1 << 20


@contextlib.contextmanager
def fresh_service(servers: str | None, **settings) -> Iterator[tuple[Process, Topic | None]]:
    """With one partition, so that all streams share its log and its cursor."""
    with tempfile.TemporaryDirectory() as folder:
        kafka = (
            {"kafka": servers, "topic": f"t{time.time_ns()}", "partitions": 1} if servers else {}
        )
        with running_process(data_dir=folder, **kafka, **settings) as service:
            service.post("warm/points", content=vectors(3, 2)).raise_for_status()
            yield service, Topic(kafka, **{"message.max.bytes": 10**9}) if servers else None


def long_answer(service: Process, _: Topic) -> None:
    service.ok("PUT", "heavy", SLOW)
    service.post("heavy/points", content=vectors(30_000, 128)).raise_for_status()
    with contextlib.suppress(httpx.TimeoutException):
        service.get("heavy/centers", timeout=10)


def extreme_sketch(service: Process, _: Topic) -> None:
    settings = {"mode": "compact", "k": 10_000, "epsilon": 0.1, "metric": "manhattan"}
    service.ok("PUT", "heavy", settings)
    service.publish(
        "heavy", *({"coords": [x], "ttl": 600} for x in [0, 1e-300, 1e150, *range(1021)])
    )
    service.centers("heavy")


def burst_past_the_budget(service: Process, topic: Topic) -> None:
    topic.send(*burst(30_000, ttl=10))
    eventually(lambda: topic.is_covered(service, "orders"), seconds=60)


def tiny_rows(service: Process, _: Topic) -> None:
    service.post("heavy/points", content=b"[" + b"{}," * (31 * MB // 3) + b"{}]")


def short_positions(service: Process, _: Topic) -> None:
    service.post("heavy/points", content=vectors(3, 1536))
    service.post("heavy/assign", content=b"[" + b"[1,2]," * 50_000 + b"[1,2]]")


def inflating_records(service: Process, topic: Topic) -> None:
    settings = {"kafka": service.environment["KCENTER_KAFKA"], "topic": topic.name}
    bombs = Topic(settings, **{"compression.type": "zstd", "message.max.bytes": 10**9})
    for number in range(9):
        bombs.send(b" " * (450 * MB + number))
    eventually(lambda: bombs.is_covered(service, "warm"), seconds=60)


def bad_rows(service: Process, topic: Topic) -> None:
    zeros = np.zeros(2_000_000, np.float32)
    topic.send(ipc(pa.table({"lon": zeros, "lat": zeros}), compression="zstd"))
    time.sleep(12)


HEAVY_CASES = {
    "k = 10,000 with 1,000 outliers, on 30,000 128-d points": long_answer,
    "A compact stream over 450 orders of magnitude": extreme_sketch,
    "A 300 MB burst into a 128 MB budget": burst_past_the_budget,
    "A body of ten million empty events": tiny_rows,
    "50,000 short positions to assign in 1,536-d": short_positions,
    "Nine records that inflate to 450 MiB each": inflating_records,
    "A record of two million bad rows": bad_rows,
}


def neighbour(
    url: str, kafka: dict, ready: threading.Event, over: threading.Event
) -> tuple[list[float], list[float]]:
    """The seconds that its queries take, and that its events take to show."""
    queries, delays, sent = [], [], []
    topic = Topic(kafka)
    ready.set()
    with httpx.Client(base_url=url, timeout=60) as client:
        while not over.wait(0.01) or len(queries) < 200:
            topic.send(order(len(sent), stream="neighbour", lon=1))
            sent.append(time.perf_counter())
            answer = client.get("/v1/streams/neighbour/centers").json()
            now = time.perf_counter()
            queries.append(now - sent[-1])
            delays += [now - at for at in sent[len(delays) : answer.get("live_points", 0)]]
    return queries, delays


def beside(servers: str, case: Callable[[Process, Topic], None]) -> list[str]:
    """The neighbour has a process of its own, so that making the heavy input does not stall it."""
    context = multiprocessing.get_context("spawn")
    with (
        fresh_service(servers, memory_budget="128MiB") as (service, topic),
        context.Manager() as manager,
        ProcessPoolExecutor(1, context) as pool,
    ):
        ready, over = manager.Event(), manager.Event()
        kafka = {"kafka": servers, "topic": topic.name}
        watching = pool.submit(neighbour, service.url, kafka, ready, over)
        ready.wait()
        try:
            case(service, topic)
        finally:
            over.set()
        queries, delays = watching.result()
    seconds = np.percentile(queries, 99), max(queries), max(delays)
    return [f"{1000 * each:,.0f}" for each in seconds]


def fill_with_maps(service: Process) -> None:
    points = np.random.default_rng(0).uniform(-80, 80, (2, 2_000_000))
    for start in range(0, 2_000_000, 20_000):
        lon, lat = points[:, start : start + 20_000]
        columns = {"id": range(start, start + 20_000), "lon": lon, "lat": lat, "ttl": lat + 1e5}
        service.post("s/points", content=ipc(pa.table(columns))).raise_for_status()


def fill_with_embeddings(service: Process) -> None:
    for step in range(100):
        for name in range(24):
            service.post(f"s{name}/points", content=vectors(10, 1536, step)).raise_for_status()
            service.centers(f"s{name}")
    for name in range(24):
        service.post(f"s{name}/points", content=vectors(300, 1536, name)).raise_for_status()


def fill_with_payloads(service: Process) -> None:
    for first in range(0, 20_000, 100):
        events = [event | {"id": first + event["id"]} for event in burst(100)]
        service.post("s/points", content=msgspec.json.encode(events)).raise_for_status()


def fill_with_tiny_streams(service: Process) -> None:
    for first in range(0, 9_999, 99):
        names = (f"s{number}" for number in range(first, first + 99))
        service.publish(
            "s", *(order(id, stream=name, ttl=9000) for name in names for id in range(5))
        )


FILLS = {
    "Two million points on a map": fill_with_maps,
    "24 streams of 1,536-d points, replaced 100 times": fill_with_embeddings,
    "20,000 payloads of 10 kB": fill_with_payloads,
    "10,000 streams of five points": fill_with_tiny_streams,
}


def resident_and_counted(fill: Callable[[Process], None]) -> list[str]:
    with fresh_service(None, checkpoint_interval=5) as (service, _):
        process = psutil.Process(service.process.pid)
        idle = process.memory_info().rss
        fill(service)
        time.sleep(20)  # for a checkpoint to have come and gone
        resident = process.memory_info().rss - idle
        counted = service.metric("kcenter_memory_used_bytes")
    return [f"{resident / MB:,.0f}", f"{counted / MB:,.0f}", f"{resident / counted:.2f}"]


def idle_cost(servers: str | None) -> list[str]:
    with fresh_service(servers) as (service, _):
        process = psutil.Process(service.process.pid)
        idle = process.memory_info().rss
        fill_with_tiny_streams(service)
        time.sleep(45)  # until they have been checkpointed
        cpu = cpu_seconds(process)
        time.sleep(30)
        share = (cpu_seconds(process) - cpu) / 30
        resident = process.memory_info().rss - idle
        started = cpu_seconds(process)
        size = len(service.get(f"{service.url}/metrics").content)
        seconds = cpu_seconds(process) - started
    return [f"{share:.1%}", f"{resident / 1e6:.0f}", f"{size / 1e6:.2f}", f"{seconds:.2f}"]


def main() -> None:
    with running_broker() as broker:
        columns = "Query, p99", "Query, longest", "Until an event shows, longest"
        table("Another stream's milliseconds", "Beside", *columns)
        for name, case in HEAVY_CASES.items():
            row(name, *beside(broker.servers, case))
        # The rest is mostly waiting, and measures only each service's own memory and CPU time.
        with ThreadPoolExecutor(3) as pool:
            idle = pool.map(idle_cost, (None, broker.servers))
            filled = pool.map(resident_and_counted, FILLS.values())
            columns = "Of a core", "MB above the idle process", "Scrape, MB", "Scrape, CPU s"
            table("10,000 idle streams", "Log", *columns)
            for name, cells in zip(("Embedded", "Kafka"), idle, strict=True):
                row(name, *cells)
            table("MiB above the idle process", "Streams", "Resident", "Counted", "Ratio")
            for name, cells in zip(FILLS, filled, strict=True):
                row(name, *cells)


if __name__ == "__main__":
    main()
