"""The service against a real broker and other people's clients."""

import csv
import gzip
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from kcenter_service.cli import main
from kcenter_service.log import unpacking
from kcenter_service.owner import recent
from kcenter_service.streams.partition import Partition
from tests import oracle
from tests.broker.topic import Topic, order
from tests.conftest import need
from tests.harness import eventually, running_service


@pytest.mark.parametrize(("mode", "factor"), [("full", 2.1), ("compact", 7)])
@pytest.mark.parametrize("name", ["us_floods_tornadoes_2010", "nyc_flights_2013"])
def test_answers_over_four_partitions_are_certified_throughout_a_real_stream(
    kafka, data, name, mode, factor
):
    with gzip.open(data / "streams" / f"{name}.csv.gz", "rt") as file:
        columns = ("timestamp", "expires_at", "lon", "lat")
        rows = np.array([[float(row[c]) for c in columns] for row in csv.DictReader(file)])
    topic, k, proven = Topic(kafka), 5, 0
    with running_service(**kafka) as service:
        service.ok("PUT", name, {"k": k, "clock": "event", "mode": mode})
        for ids in np.array_split(np.arange(len(rows)), 60):
            events = zip(ids.tolist(), rows[ids].tolist(), strict=True)
            topic.send(
                *(
                    {"stream": name, "id": id, **dict(zip(columns, row, strict=True))}
                    for id, row in events
                )
            )
            answer = topic.answer(service, name)
            sent = rows[: ids[-1] + 1]
            live = np.flatnonzero(sent[:, 1] > sent[:, 0].max())
            assert answer["as_of"] == sent[:, 0].max()
            assert answer["live_points"] == (len(live) if mode == "full" else None)
            assert len(answer["offsets"]) == len(topic.ends) == 4
            centers = [center["id"] for center in answer["centers"]]
            assert len(centers) <= k
            assert set(centers) <= set(live.tolist())
            assert [center["coords"] for center in answer["centers"]] == rows[centers, 2:].tolist()
            points = np.unique(rows[live, 2:], axis=0)
            assert oracle.true_radius("haversine", points, rows[centers, 2:]) <= answer["radius"]
            assert answer["radius"] <= factor * answer["lower_bound"]
            if answer["radius"]:
                assert not oracle.can_cover("haversine", points, k, answer["lower_bound"])
                proven += 1
    assert proven >= 50


def test_kcat_and_every_compression_are_read(kafka):
    need(shutil.which("kcat"), "needs kcat")
    with running_service(**kafka) as service:
        command = ["kcat", "-P", "-b", kafka["kafka"], "-t", kafka["topic"]]
        subprocess.run(command, input=json.dumps(order(0)), text=True, check=True)
        for id, codec in enumerate(["zstd", "lz4", "snappy", "gzip"], 1):
            # librdkafka compresses only what it can shrink.
            Topic(kafka, **{"compression.type": codec}).send(order(id, payload="x" * 5000))
        eventually(lambda: service.get("orders/centers").json().get("live_points") == 5)
        assert service.live_ids("orders") == set(range(5))


def test_rejected_events_are_counted_listed_and_copied_once(kafka):
    topic = Topic(kafka)
    with running_service(**kafka) as service:
        topic.send(order(1), order(2, lat=99), b"not json", order(3), partition=0)
        topic.wait_for(service)
        assert service.live_ids("orders") == {1, 3}
        assert service.metric("kcenter_events_total", outcome="rejected") == 2
        (listed,) = service.ok("GET", "orders/rejected")["rejected"]
        assert (listed["field"], json.loads(listed["event"])) == ("lat", order(2, lat=99))
        eventually(lambda: len(topic.rejected()) == 2)
    topic.send(b"while down", partition=0)
    with running_service(**kafka):
        eventually(lambda: len(topic.rejected()) >= 3)
    copies = {message.value(): dict(message.headers()) for message in topic.rejected()}
    assert len(topic.rejected()) == len(copies) == 3
    assert b"not a JSON event" in copies[b"while down"]["kcenter-reason"]


def test_a_header_name_that_is_not_utf_8_stops_nothing(kafka):
    need(shutil.which("kcat"), "needs kcat")
    topic, command = Topic(kafka), ["kcat", "-P", "-b", kafka["kafka"], "-t", kafka["topic"]]
    with running_service(**kafka):
        pass
    for partition in range(4):
        topic.send(order(partition), partition=partition)
    subprocess.run([*command, "-p", "2", "-H", b"r\xe9gion=x"], input=b"{}\n{}", check=True)
    topic.send(order(4), partition=2)
    with running_service(**kafka) as service:
        assert service.live_ids("orders") == set(range(5))
        rejected = service.ok("GET", "default/rejected")["rejected"]
        assert ["header name" in rejection["event"] for rejection in rejected] == [True, True]


def test_a_producer_cannot_change_the_shape_of_a_stream_with_points(kafka, tmp_path):
    (file := tmp_path / "old.csv").write_text("timestamp,ttl,lon,lat\n5,5,1,1")
    target = ["--kafka", kafka["kafka"], "--topic", kafka["topic"], "--clock", "event"]
    with running_service(**kafka) as service:
        service.publish("orders", order(1))
        assert main(["publish", str(file), "--stream", "orders", *target]) == 0
        eventually(lambda: len(service.ok("GET", "orders/rejected")["rejected"]) == 1)
        assert (service.live_ids("orders"), service.ok("GET", "orders")["clock"]) == ({1}, "wall")


def test_http_and_tombstones_reach_a_point_wherever_a_producer_put_it(kafka):
    topic = Topic(kafka)
    with running_service(**kafka) as service:
        topic.send(*map(order, range(9)), partition=3)
        topic.send(None, key="8", headers={"stream": "orders"}, partition=3)
        topic.wait_for(service)
        service.publish("orders", *(order(id, lat=50) for id in range(4)))
        service.publish("orders", {"op": "renew", "id": 4, "expires_at": "never"})
        for id in (5, 6, 7):
            service.ok("DELETE", f"orders/points/{id}")
        assert service.live_ids("orders") == set(range(5))
        assert service.ok("GET", "orders/points/4")["expires_at"] == "never"


def test_aborted_transactions_are_skipped_and_their_markers_delay_nothing(kafka):
    with running_service(**kafka):
        topic = Topic(kafka, **{"transactional.id": kafka["topic"]})
        topic.producer.init_transactions(30)
        for id, end in (
            (1, topic.producer.commit_transaction),
            (2, topic.producer.abort_transaction),
        ):
            topic.producer.begin_transaction()
            topic.send(order(id), partition=0)
            end(30)
    with running_service(**kafka) as service:
        assert service.live_ids("orders") == {1}
        eventually(lambda: not service.centers("orders")["catching_up"])


def test_a_pause_in_ingest_gives_the_last_answer_but_never_one_from_before_a_write(
    kafka, monkeypatch
):
    monkeypatch.setattr(recent, "_FRESH_S", 60)
    topic, release = Topic(kafka), threading.Event()
    with running_service(**kafka) as service, ThreadPoolExecutor(1) as pool:
        ingest, apply = service.server.pipeline, Partition.apply

        def stall(id):
            release.clear()
            monkeypatch.setattr(Partition, "apply", lambda *a: release.wait() and apply(*a))
            topic.send(order(id))
            eventually(lambda: ingest.applying)

        try:
            service.publish("orders", order(1))
            assert service.live_ids("orders") == {1}
            stall(2)
            answer = service.centers("orders")
            assert (answer["live_points"], answer["catching_up"]) == (1, True)
            release.set()
            service.publish("orders", order(3))
            stall(4)
            asking = pool.submit(service.live_ids, "orders")
            assert not wait([asking], 0.2).done
        finally:
            release.set()
        assert {1, 3} <= asking.result()


def test_a_backlog_of_many_streams_is_read_in_larger_batches_and_whole(kafka, monkeypatch):
    monkeypatch.setattr(unpacking, "BATCH_RECORDS", 50)
    with running_service(**kafka):
        pass
    Topic(kafka).send(*(order(n // 20, stream=f"s{n % 20}") for n in range(3000)))
    with running_service(**kafka) as service:
        assert {service.centers(f"s{n}")["live_points"] for n in range(20)} == {150}
        assert service.metric("kcenter_events_total", outcome="inserted") == 3000
        assert sum(each.changes for each in service.server.pipeline.partitions.values()) < 600
