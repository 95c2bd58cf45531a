"""Each placement at k = 20, beside lazy recomputing, which minds no travel.

A quarter of the points are live at a time. There is an answer per 1,000 arrivals, except through
Kafka, where there are ten a second.
"""

import tempfile
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.spatial import KDTree

from kcenter import DynamicKCenter
from kcenter.metrics import Metric
from loadtest.backlog import reading_seconds
from loadtest.features import inputs
from loadtest.features.measure import (
    Seconds,
    command,
    compare,
    empty_stream,
    heading,
    here,
    in_server,
    mean_seconds,
)
from loadtest.rivals import LazyRecomputing, usual_recomputing
from loadtest.service import Server, serving, serving_kafka
from loadtest.workloads import Workload
from tests.broker.kafka import running_broker

K = 20
SITES = inputs.places(500, seed=2)
GLOBE = Metric("haversine")
TOPIC = "placement"


def recompute(workload: Workload, placement: str) -> None:
    """On sites, each centre goes to the site that is nearest to it."""
    model = LazyRecomputing(usual_recomputing(K))
    sites = KDTree(GLOBE.vectors(SITES)) if placement == "sites" else None
    for batch in workload.batches():
        model.insert(GLOBE.vectors(workload.points[batch]), workload.expires_at[batch])
        centers = model.solution(batch.stop - 1)
        if sites is not None:
            sites.query(centers.vectors)


def stream(workload: Workload, placement: str) -> None:
    options = {"sites": SITES} if placement == "sites" else {"placement": placement}
    model = DynamicKCenter(K, metric="haversine", **options)
    for batch in workload.batches():
        model.insert(workload.points[batch], workload.expires_at[batch])
        model.advance(batch.stop - 1)
        model.solution()


def replay_seconds(rows: pa.Table, placement: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "places.csv")
        pyarrow.csv.write_csv(rows, file)
        flags = "--placement", placement
        if placement == "sites":
            flags = "--sites", Path(folder, "sites.csv")
            pyarrow.csv.write_csv(pa.table(list(SITES.T), ["lon", "lat"]), flags[1])
        return command("replay", file, "-k", K, "--every", 1000, "--times", "epoch", *flags)


def prepare(server: Server, placement: str) -> None:
    client = server[1]
    settings = {"k": K, "clock": "event", "metric": "haversine", "dimension": 2}
    if placement == "sites":
        empty_stream(client, **settings)
        client.put("s/sites", json=SITES.tolist()).raise_for_status()
    else:
        empty_stream(client, placement=placement, **settings)


def http_seconds(server: Server, bodies: list[bytes], placement: str) -> float:
    process, client = server

    def post_and_ask() -> None:
        for body in bodies:
            client.post("s/points", content=body).raise_for_status()
            assert client.get("s/centers").json()["placement"] == placement

    return in_server(process, post_and_ask, partial(prepare, server, placement))


def kafka_seconds(server: Server, servers: str, events: list[dict], placement: str) -> float:
    records = [{"value": msgspec.json.encode(event | {"stream": "s"})} for event in events]

    def run() -> float:
        prepare(server, placement)
        seconds = reading_seconds(server, "s", servers, TOPIC, records)
        assert server[1].get("s/centers").json()["live_points"]
        return seconds

    return mean_seconds(run)


def measure(
    embedded: Server, on_kafka: Server, servers: str, placement: str, count: int
) -> Seconds:
    ticks = np.arange(count)
    expires_at = ticks + np.random.default_rng(4205).uniform(1, count / 2, count).round()
    workload = Workload("roads", inputs.places(count), expires_at)
    rows = inputs.place_table(count).append_column("timestamp", [ticks])
    rows = rows.append_column("expires_at", [expires_at])
    events = rows.to_pylist()
    bodies = [msgspec.json.encode(events[batch]) for batch in workload.batches()]
    return {
        "Baseline": here(partial(recompute, workload, placement)),
        "Library": here(partial(stream, workload, placement)),
        "Command": replay_seconds(rows, placement),
        "HTTP": http_seconds(embedded, bodies, placement),
        "Kafka": kafka_seconds(on_kafka, servers, events, placement),
    }


def main() -> None:
    title = "Placement for {:,} and {:,} arrivals".format(*inputs.SIZES)
    heading(title, "Library", "`replay`", "HTTP", "Kafka")
    with (
        running_broker() as broker,
        serving() as embedded,
        serving_kafka(broker.servers, TOPIC) as on_kafka,
    ):
        for placement in ("points", "anywhere", "sites"):  # sites last, since a reset keeps them
            measured = partial(measure, embedded, on_kafka, broker.servers, placement)
            compare(f"`{placement}`", "Lazy recomputing", measured, inputs.SIZES)
