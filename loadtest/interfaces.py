"""HTTP and the command line on the embedded log, each beside a baseline."""

import asyncio
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import httpx
import msgspec
import pyarrow as pa

from kcenter_service.formats.arrow_ipc import as_arrow_stream
from loadtest.backlog import storm_columns
from loadtest.report import row, table
from loadtest.service import KCENTER, Server, cpu_seconds, running, serving, url_of
from loadtest.workloads import DATA

BATCHED, BATCH = 600_000, 1_000
SINGLE, CLIENTS = 10_000, 50

Send = Callable[[httpx.Client, list[bytes]], None]


def best_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


@contextmanager
def naive_service() -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory() as folder,
        running(sys.executable, "-m", "loadtest.naive_service", folder) as server,
    ):
        yield server


def post_and_ask(client: httpx.Client, bodies: list[bytes]) -> None:
    for body in bodies:
        client.post("s/points", content=body).raise_for_status()
        client.get("s/centers").raise_for_status()


async def _post_in_turn(url: httpx.URL, bodies: Iterator[bytes]) -> None:
    """One keep-alive connection. An HTTP library would take more CPU than the server does."""
    reader, writer = await asyncio.open_connection(url.host, url.port)
    start = b"POST %ss/points HTTP/1.1\r\nhost: %s\r\n" % (url.raw_path, url.netloc)
    for body in bodies:
        writer.write(b"%scontent-length: %d\r\n\r\n%s" % (start, len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 200"), answer
    writer.close()
    await writer.wait_closed()


def post_concurrently(client: httpx.Client, bodies: list[bytes]) -> None:
    """Ends with one query, so that no work is left undone."""

    async def post() -> None:
        shared = iter(bodies)
        await asyncio.gather(*(_post_in_turn(client.base_url, shared) for _ in range(CLIENTS)))

    asyncio.run(post())
    client.get("s/centers").raise_for_status()


def requests_per_second(
    server: AbstractContextManager[Server], k: int, send: Send, bodies: list[bytes]
) -> float:
    """Per CPU-second of the server. The first fiftieth load its code, and are not counted."""
    first = max(1, len(bodies) // 50)
    with server as (process, client):
        client.put("s", json={"k": k, "clock": "event"}).raise_for_status()
        send(client, bodies[:first])
        started = cpu_seconds(process)
        send(client, bodies[first:])
        return (len(bodies) - first) / (cpu_seconds(process) - started)


def ingest() -> None:
    events = pa.table(storm_columns(BATCHED))
    batches = [events.slice(start, BATCH) for start in range(0, BATCHED, BATCH)]
    json = [msgspec.json.encode(batch.to_pylist()) for batch in batches]
    arrow = list(map(as_arrow_stream, batches))
    single = [msgspec.json.encode([event]) for event in events.slice(0, SINGLE).to_pylist()]
    cases = [
        (f"{BATCH:,} events, then a query", 10, post_and_ask, BATCH, [json, arrow]),
        (f"{BATCH:,} events, then a query", 100, post_and_ask, BATCH, [json, arrow]),
        (f"One event, from {CLIENTS} clients", 10, post_concurrently, 1, [single]),
    ]
    columns = "FastAPI, SQLite and recomputing", "kcenter", "… with Arrow"
    table("Thousands of events per CPU-second of the server", "POST", "k", *columns)
    for name, k, send, size, formats in cases:
        naive = size * requests_per_second(naive_service(), k, send, formats[0])
        ours = [size * requests_per_second(serving(), k, send, bodies) for bodies in formats]
        cells = [f"{rate / 1000:,.1f} ({rate / naive:.1f}x)" for rate in ours]
        row(name, k, f"{naive / 1000:,.1f}", *cells, *["n/a"] * (2 - len(cells)))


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
        url = url_of(client)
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
