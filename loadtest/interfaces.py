"""HTTP and the command line on the embedded log, each beside a baseline."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import httpx
import msgspec
import numpy as np
import pyarrow as pa

from kcenter_service.events.schema import Event
from loadtest.report import row, table, thousands
from loadtest.service import KCENTER, cpu_seconds, running, serving
from loadtest.workloads import DATA, as_arrow_stream, storm_sites


def best_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def ingest() -> None:
    workload = storm_sites("haversine")
    rows = np.column_stack((workload.points, workload.expires_at)).tolist()
    events = [
        Event(id=id, lon=lon, lat=lat, timestamp=id, expires_at=expiry)
        for id, (lon, lat, expiry) in enumerate(rows)
    ]
    bodies = [msgspec.json.encode(events[batch]) for batch in workload.batches()]

    columns = pa.Table.from_pylist([msgspec.to_builtins(event) for event in events])
    arrow = [as_arrow_stream(columns[batch]) for batch in workload.batches()]

    def measure(
        server: Callable[[str], AbstractContextManager], k: int, bodies: list[bytes]
    ) -> float:
        with tempfile.TemporaryDirectory() as folder, server(folder) as (process, client):
            client.put("s", json={"k": k, "clock": "event"}).raise_for_status()
            for number, body in enumerate(bodies):
                if number == 1:  # the first requests load code
                    started = cpu_seconds(process)
                client.post("s/points", content=body).raise_for_status()
                client.get("s/centers").raise_for_status()
            return (len(events) - 1000) / (cpu_seconds(process) - started)

    title = "Thousands of events per CPU-second: a POST of 1,000, then a query"
    table(title, "k", "FastAPI, SQLite and recomputing", "kcenter", "… with Arrow")
    for k in (10, 100):
        naive = measure(partial(running, sys.executable, "-m", "loadtest.naive_service"), k, bodies)
        ours = [measure(partial(serving, "--data-dir"), k, given) for given in (bodies, arrow)]
        row(k, thousands(naive), *(f"{thousands(rate)} ({rate / naive:.1f}x)" for rate in ours))


def commands() -> None:
    def run(*command: str) -> Callable[[], object]:
        return lambda: subprocess.run(command, check=True, capture_output=True)

    def start() -> None:
        with serving():
            pass

    def request(client: httpx.Client, path: str) -> Callable[[], object]:
        return lambda: client.get(path).raise_for_status()

    file = str(DATA / "streams" / "us_storm_sites_200k.csv.gz")
    table("Wall milliseconds", "Job", "kcenter", "Floor", "")
    with serving() as (_, client):
        url = str(client.base_url).removesuffix("/v1/streams/")
        jobs = {
            "`serve`, warm, until ready and stopped": (start, "import numba, fastapi"),
            "`publish`, 200,000 rows": (
                run(*KCENTER, "publish", file, "--stream", "s", "--url", url),
                "import pyarrow.csv, sys; pyarrow.csv.read_csv(sys.argv[1]).to_pylist()",
            ),
            "`--help`": (run(*KCENTER, "--help"), "import argparse"),
            "`centers`": (run(*KCENTER, "centers", "s", "--url", url), "import httpx"),
        }
        for name, (job, code) in jobs.items():
            times = best_seconds(job), best_seconds(run(sys.executable, "-c", code, file))
            row(name, *(f"{1000 * seconds:.0f}" for seconds in times), f"`{code}`")
        times = [best_seconds(request(client, p), 200) for p in ("s/centers", f"{url}/healthz")]
        row("`GET …/centers`", *(f"{1000 * seconds:.2f}" for seconds in times), "`GET /healthz`")


if __name__ == "__main__":
    ingest()
    commands()
