"""Arrow batches through Kafka, against the library on the same points in the same batches."""

import time

import numpy as np
import pyarrow as pa

from kcenter import DynamicKCenter
from kcenter_service.formats.arrow_ipc import as_arrow_stream
from loadtest.backlog import reading_seconds, storm_columns
from loadtest.report import row, table, thousands
from loadtest.service import serving_kafka
from tests.broker.kafka import running_broker

POINTS = 10_000_000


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
    records = (
        {"value": as_arrow_stream(events.slice(start, rows))} for start in range(0, POINTS, rows)
    )
    with serving_kafka(servers, topic, "--partitions", "1") as server:
        client = server[1]
        settings = {"k": k, "clock": "event", "metric": "haversine", "dimension": 2}
        client.put("default", json=settings).raise_for_status()
        client.post("warm/points", content=as_arrow_stream(events.slice(0, 1)))
        seconds = reading_seconds(server, "default", servers, topic, records)
        live = np.count_nonzero(given["expires_at"] > POINTS - 1)
        assert client.get("default/centers").json()["live_points"] == live
    return seconds


def main() -> None:
    title = "Thousands of points per CPU-second, with ten queries a second"
    table(title, "k", "Rows per record", "Library", "Through Kafka", "Share")
    given = storm_columns(POINTS)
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
