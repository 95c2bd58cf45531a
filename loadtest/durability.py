"""What checkpoints and a second replica cost."""

import asyncio
import contextlib
import json
import tempfile
import time

import msgspec
import numpy as np
import psutil

from kcenter_service.events.schema import Event
from loadtest.backlog import produce
from loadtest.kafka import IDS, storm_records
from loadtest.report import row, table
from loadtest.service import cpu_seconds, wait_for_offsets
from tests.broker.kafka import running_broker
from tests.harness import eventually, running_service
from tests.processes import running_process

LIVE = 1_000_000
EVENTS = 1_000_000
KINDS = {
    "Integer ids": lambda n: {"id": n},
    "String ids": lambda n: {"id": f"order-{n}"},
    "… with a group and a payload": lambda n: {
        "id": f"order-{n}",
        "group": f"g{n % 7}",
        "payload": msgspec.Raw(b'{"customer": %d, "seats": 2}' % n),
    },
}


def longest_stall_ms(service) -> float:
    """While a checkpoint is made and stored, the longest that the writer thread takes no job."""
    server, longest = service.server, 0.0
    saving = server.ownership.checkpointer.save_all()
    saved = asyncio.run_coroutine_threadsafe(saving, server._http.servers[0].get_loop())
    while not saved.done():
        started = time.perf_counter()
        time.sleep(0.001)
        server.pipeline._writer.submit(int).result()
        longest = max(longest, time.perf_counter() - started)
    return 1000 * longest


def checkpoint_figures(fields) -> list[str]:
    points, stalls = np.random.default_rng(0).uniform(-80, 80, (LIVE, 2)).tolist(), []
    with tempfile.TemporaryDirectory() as folder:
        with running_service(data_dir=folder, checkpoint_interval=1e6) as service:
            service.ok("PUT", "s", {"k": 100, "ttl": 1e6})
            for start in range(0, LIVE, 50_000):
                numbers = range(start, start + 50_000)
                events = [Event(lon=points[n][0], lat=points[n][1], **fields(n)) for n in numbers]
                service.post("s/points", content=msgspec.json.encode(events)).raise_for_status()
            for n in range(5):
                service.publish("s", {"id": fields(n)["id"], "lon": 0, "lat": n})
                service.centers("s")
                stalls.append(longest_stall_ms(service))
            size = service.metric("kcenter_checkpoint_bytes")
        with running_process(data_dir=folder, log_format="json") as process:
            started = time.perf_counter()
            assert process.centers("s")["live_points"] == LIVE
            first = time.perf_counter() - started
            lines = map(json.loads, process.output.splitlines())
            (restore,) = (line["seconds"] for line in lines if "seconds" in line)
    return [f"{size / 1e6:.0f}", f"{max(stalls):.0f}", f"{restore:.2f}", f"{first:.2f}"]


def cpu_per_event(servers: str, topic: str, count: int, name) -> float:
    """Of all replicas together, on a backlog that was written while they were frozen."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        settings = {"kafka": servers, "topic": topic, "data_dir": folder, "session_timeout": 120}
        replicas = [stack.enter_context(running_process(**settings)) for _ in range(count)]
        client, processes = replicas[0], [psutil.Process(r.process.pid) for r in replicas]
        shape = {"clock": "event", "metric": "haversine", "dimension": 2}
        eventually(lambda: client.put("s", json=shape).is_success)
        offsets = client.centers("s")["offsets"]
        for replica in replicas:
            replica.freeze()
        produce(servers, topic, storm_records(EVENTS, name))
        before = sum(map(cpu_seconds, processes))
        for replica in replicas:
            replica.thaw()
        wait_for_offsets(client, "s", sum(offsets.values()) + EVENTS)
        return 1e6 * (sum(map(cpu_seconds, processes)) - before) / EVENTS


def main() -> None:
    columns = "File, MB", "Longest stall, ms", "Restore, s", "Then the first answer, s"
    table("A million live points on one partition, k=100", "Points", *columns)
    for kind, fields in KINDS.items():
        row(kind, *checkpoint_figures(fields))
    table("CPU µs per event; the median of three", "Ids", "One replica", "Two", "Ratio")
    with running_broker() as broker:
        for ids, name in IDS.items():
            runs = [
                [cpu_per_event(broker.servers, f"{ids}-{run}-{n}", n, name) for n in (1, 2)]
                for run in range(3)
            ]
            one, two = np.median(runs, axis=0)
            row(ids, f"{one:.2f}", f"{two:.2f}", f"{two / one:.2f}")


if __name__ == "__main__":
    main()
