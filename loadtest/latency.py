"""Queries and freshness with a million live points, while Kafka brings a steady load."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import msgspec
import numpy as np
from confluent_kafka import Producer

from kcenter_service.events.schema import Event
from loadtest.cases import BATCH, Arrivals, Case
from loadtest.report import row, table, thousands
from loadtest.service import wait_for_offsets
from tests.broker.kafka import running_broker
from tests.processes import running_process

CASE = Case(dimension=2, k=100, live=1_000_000)
BACKLOG, PACED = 1_000, 3_000  # batches


def _records(arrivals: Arrivals) -> list[bytes]:
    rows = zip(
        arrivals.ids.tolist(), arrivals.points.tolist(), arrivals.expires_at.tolist(), strict=True
    )
    return [
        msgspec.json.encode(Event(id=id, coords=coords, timestamp=arrivals.now, expires_at=expiry))
        for id, coords, expiry in rows
    ]


def send(servers: str, topic: str, batches: list[list[bytes]], rate: float) -> list[float]:
    """One event per record. Returns when each batch had been handed to the producer."""
    producer, times, started = Producer({"bootstrap.servers": servers}), [], time.time()
    for number, records in enumerate(batches):
        time.sleep(max(0, started + number * BATCH / rate - time.time()))
        for record in records:
            producer.produce(topic, record, partition=number % 4)
        times.append(time.time())
        while producer.poll(0) or len(producer) > 50_000:
            pass
    producer.flush()
    return times


def send_paced(servers: str, topic: str, rate: float) -> list[float]:
    batches = islice(CASE.arrivals(), BACKLOG, BACKLOG + PACED)
    return send(servers, topic, list(map(_records, batches)), rate)


def peak_rate(servers: str, topic: str, service) -> float:
    start = _records(CASE.start())
    end = sum(service.centers("default")["offsets"].values()) + len(start)
    send(servers, topic, [start[i : i + BATCH] for i in range(0, len(start), BATCH)], np.inf)
    wait_for_offsets(service, "default", end)
    service.freeze()
    send(servers, topic, list(map(_records, islice(CASE.arrivals(), BACKLOG))), np.inf)
    started = time.perf_counter()
    service.thaw()
    wait_for_offsets(service, "default", end + BACKLOG * BATCH)
    return BACKLOG * BATCH / (time.perf_counter() - started)


def measure(servers: str, topic: str, rate: float | None) -> None:
    """Without a rate, at half of the peak."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"kafka": servers, "topic": topic, "session_timeout": 300}
        with running_process(data_dir=folder, **settings) as service:
            shape = {"k": CASE.k, "clock": "event", "metric": "euclidean", "dimension": 2}
            service.ok("PUT", "default", shape)
            peak = peak_rate(servers, topic, service)
            rate = rate or peak / 2
            before, probes = sum(service.centers("default")["offsets"].values()), []
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                sending = pool.submit(send_paced, servers, topic, rate)
                while not (probes and probes[-1][2] >= PACED * BATCH and sending.done()):
                    asked, response = time.time(), service.get("default/centers")
                    probes.append(
                        (asked, time.time(), sum(response.json()["offsets"].values()) - before)
                    )
                    time.sleep(0.015)
    sent, (asked, answered, covered) = np.array(sending.result()), np.array(probes).T
    during = (asked > sent[0]) & (asked < sent[-1])
    visible = answered[covered.searchsorted(BATCH * np.arange(1, PACED + 1))] - sent
    figures = [np.percentile(each, [50, 99, 100]) for each in ((answered - asked)[during], visible)]
    row(thousands(rate), *(f"{1000 * seconds:.0f}" for seconds in np.concatenate(figures)))


def main() -> None:
    columns = "Query, median", "p99", "Longest", "Until an event shows, median", "p99", "Longest"
    table("Milliseconds", "Thousand events a second", *columns)
    with running_broker() as broker:
        measure(broker.servers, "steady", 100_000)
        measure(broker.servers, "busy", None)


if __name__ == "__main__":
    main()
