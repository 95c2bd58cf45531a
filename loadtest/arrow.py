"""Arrow batches through Kafka, against the library on the same points in the same batches."""

import tempfile
import time

import numpy as np
import psutil
import pyarrow as pa
from confluent_kafka import Producer

from kcenter import DynamicKCenter
from loadtest.report import row, table, thousands
from loadtest.service import cpu_seconds, wait_for_offsets
from loadtest.workloads import as_arrow_stream, storm_sites
from tests.broker.kafka import running_broker
from tests.processes import running_process

POINTS = 10_000_000


def columns() -> dict[str, np.ndarray]:
    """The storm sites over and over, with about 60,000 live."""
    workload, ticks = storm_sites(), np.arange(POINTS)
    sites = ticks % len(workload.points)
    lon, lat = workload.points[sites].T
    expiries = workload.expires_at[sites] - sites + ticks
    return {"id": ticks, "lon": lon, "lat": lat, "timestamp": ticks * 1.0, "expires_at": expiries}


def library_seconds(given: dict[str, np.ndarray], k: int, rows: int) -> float:
    model, points = (
        DynamicKCenter(k, metric="haversine"),
        np.column_stack((given["lon"], given["lat"])),
    )
    started = time.process_time()
    for start in range(0, POINTS, rows):
        batch = slice(start, start + rows)
        model.insert(points[batch], given["expires_at"][batch], given["id"][batch])
        model.advance(start + rows - 1)
        if start % 200_000 == 0:  # about as often as the service is asked
            model.solution()
    return time.process_time() - started


def service_seconds(servers: str, given: dict[str, np.ndarray], k: int, rows: int) -> float:
    topic, events = f"arrow-{k}-{rows}", pa.table(given)
    producer = Producer({"bootstrap.servers": servers, "queue.buffering.max.kbytes": 2_000_000})
    settings = {"kafka": servers, "topic": topic, "partitions": 1, "session_timeout": 300}
    with (
        tempfile.TemporaryDirectory() as folder,
        running_process(data_dir=folder, **settings) as service,
    ):
        service.ok(
            "PUT", "default", {"k": k, "clock": "event", "metric": "haversine", "dimension": 2}
        )
        service.post("warm/points", content=as_arrow_stream(events.slice(0, 1)))
        end = service.centers("default")["offsets"]["0"] + POINTS // rows
        service.freeze()
        for start in range(0, POINTS, rows):
            producer.produce(topic, as_arrow_stream(events.slice(start, rows)))
        producer.flush()
        process = psutil.Process(service.process.pid)
        before = cpu_seconds(process)
        service.thaw()
        wait_for_offsets(service, "default", end)
        assert service.metric("kcenter_events_total", stream="default") == POINTS
        return cpu_seconds(process) - before


def main() -> None:
    title = "Thousands of points per CPU-second, with ten queries a second"
    table(title, "k", "Rows per record", "Library", "Through Kafka", "Share")
    given = columns()
    library_seconds(given, 10, 20_000)  # loads the kernels
    with running_broker() as broker:
        for k in (10, 100):
            for rows in (1_000, 20_000):
                bare, ours = (
                    library_seconds(given, k, rows),
                    service_seconds(broker.servers, given, k, rows),
                )
                row(
                    k,
                    f"{rows:,}",
                    thousands(POINTS / bare),
                    thousands(POINTS / ours),
                    f"{bare / ours:.0%}",
                )


if __name__ == "__main__":
    main()
