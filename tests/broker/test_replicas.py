"""Several replicas of one service."""

import gzip
import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from confluent_kafka.admin import NewPartitions

from kcenter_service.events.records import partition_of
from tests import oracle
from tests.broker.kafka import write_certificates
from tests.broker.topic import Topic, order
from tests.harness import eventually, replicas, running_service, settled
from tests.processes import running_process
from tests.traffic import Traffic

TOKEN, READ_TOKEN = "w" * 20, "r" * 20
# One on each of the stream log's four partitions.
NAMES = [next(f"s{n}" for n in count() if partition_of(f"s{n}", 4) == p) for p in range(4)]


def test_any_replica_gives_the_certified_answer_for_a_stream_on_all_partitions(kafka):
    topic, traffics = Topic(kafka), {name: Traffic(seed) for seed, name in enumerate(NAMES)}
    with replicas(3, **kafka) as services:
        for name in NAMES:
            services[0].ok("PUT", name, {"clock": "event", "k": 4})
        for _ in range(4):
            for name, traffic in traffics.items():
                topic.send(*traffic.events(500, stream=name))
                eventually(lambda name=name: topic.is_covered(services[1], name))
                first, *others = [service.centers(name) for service in services]
                assert [o["centers"] for o in others] == [first["centers"]] * 2
                points = np.array([point["coords"] for point in traffic.live.values()])
                centers = np.array([center["coords"] for center in first["centers"]])
                radius = oracle.true_radius("euclidean", points, centers)
                assert radius == pytest.approx(first["radius"])
                assert radius <= 2.1 * first["lower_bound"]
                assert not oracle.can_cover("euclidean", points, 4, first["lower_bound"])
                traffic.check(services[2], name)
        listed = services[2].ok("GET", f"{services[2].url}/v1/streams")["streams"]
        assert {s["name"]: s["live_points"] for s in listed} == {
            name: len(traffic.live) for name, traffic in traffics.items()
        }
        assert sum(service.metric("kcenter_events_total") for service in services) == 8000
        owners = [[s.server.service.glance(name) is not None for s in services] for name in NAMES]
        assert list(map(sum, owners)) == [1] * 4  # so each point is held once
        live = sum(len(traffic.live) for traffic in traffics.values())
        eventually(lambda: sum(s.metric("kcenter_live_points") for s in services) == live)


def test_a_compact_stream_has_one_answer_whatever_the_number_of_replicas(kafka):
    events = [event for event in Traffic(0).events(20_000) if "op" not in event]
    with replicas(2, **kafka) as (first, second):
        first.ok("PUT", "s", {"clock": "event", "mode": "compact"})
        for start in range(0, len(events), 3000):
            second.publish("s", *events[start : start + 3000])
        shared = first.centers("s")
    with running_service(**kafka) as alone:
        fields = "centers", "radius", "lower_bound"
        assert [alone.centers("s")[field] for field in fields] == [shared[f] for f in fields]


def test_every_route_works_through_every_replica_with_tokens_and_tls(kafka, tmp_path):
    ca, certificate = write_certificates(tmp_path)
    kafka |= {"token": TOKEN, "read_token": READ_TOKEN, "tls_cert": certificate, "tls_ca": ca}
    client = {
        "headers": {"authorization": f"Bearer {TOKEN}"},
        "verify": ssl.create_default_context(cafile=ca),
    }
    reader = {"authorization": f"Bearer {READ_TOKEN}"}
    with replicas(2, client=client, **kafka) as (first, second):
        for name in NAMES:
            # Where a producer with another partitioner would have put it.
            topic = Topic(kafka)
            topic.send(order(1, stream=name), b'{"stream": "%s"}' % name.encode(), partition=1)
            eventually(lambda name=name, topic=topic: topic.is_covered(first, name))
        moves = [order(1, stream=name, lat=7) for name in NAMES]
        bad = first.post("other/points", json=[*moves, order(2, stream=NAMES[2], lat=99)])
        assert (bad.status_code, bad.json()["row"]) == (422, 4)
        first.publish("other", *moves)
        for name in NAMES:
            assert [c["coords"] for c in second.centers(name)["centers"]] == [[1, 7]]
            assert len(second.ok("GET", f"{name}/rejected")["rejected"]) == 1
            body = gzip.compress(json.dumps(order(2, stream=name) | {"id": ".."}).encode())
            zipped = {"content-encoding": "gzip"}
            assert first.post(f"{name}/points", content=body, headers=zipped).is_success
            assert second.ok("GET", f"{name}/points/%2E%2E")["id"] == ".."
            assert first.post(f"{name}/assign", json=[[1, 7]], headers=reader).is_success
            assert first.delete(f"{name}/points/1", headers=reader).status_code == 403
            assert [first.delete(f"{name}/points/1").status_code for _ in range(2)] == [204, 404]
            assert second.put(name, json={"metric": "cosine"}).status_code == 409
            with first.stream("GET", f"{name}/changes") as feed:
                lines = feed.iter_lines()
                assert next(lines) == "event: snapshot"
                second.ok("DELETE", name)
                assert "event: end" in lines
        assert first.post(f"{first.url}/peer/v2/write", headers=reader).status_code == 403
        assert first.ok("GET", f"{first.url}/v1/streams") == {"streams": []}


def test_handovers_keep_the_slots_and_never_give_a_partial_answer(kafka):
    traffic, statuses = Traffic(6), set()
    with running_service(**kafka) as first, ThreadPoolExecutor(1) as pool:
        for name in NAMES:
            first.ok("PUT", name, {"clock": "event"})
        events = traffic.events(1500)
        for name in NAMES:
            first.publish(name, *events)
        before = {name: first.centers(name) for name in NAMES}

        def come_and_go():
            with running_service(**kafka) as second:
                eventually(lambda: settled([first, second]))
                eventually(lambda: all(second.get(f"{n}/centers").is_success for n in NAMES))
            eventually(lambda: settled([first]))

        visit = pool.submit(come_and_go)
        while not visit.done():
            for name in NAMES:
                statuses.add((response := first.get(f"{name}/centers")).status_code)
                for field in ("centers", "live_points", "epoch") if response.is_success else ():
                    assert response.json()[field] == before[name][field]
        visit.result()
    assert {200} <= statuses <= {200, 503}


def test_a_killed_replica_gives_503_until_the_other_has_taken_over(kafka):
    traffic = Traffic(7)
    with running_service(**kafka | {"session_timeout": 8}) as survivor:
        with running_process(**kafka | {"session_timeout": 8}):
            eventually(lambda: len(survivor.server.ownership.owned or ()) == 2)
            name = next(name for name in NAMES if not survivor.server.ownership.owns(name))
            eventually(lambda: survivor.put(name, json={"clock": "event"}).is_success)
            survivor.publish(name, *traffic.events(1000))
        refusal = survivor.get(f"{name}/centers")
        assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
        eventually(lambda: survivor.get(f"{name}/centers").is_success)
        traffic.check(survivor, name)


def test_added_partitions_and_idle_replicas(kafka, broker):
    kafka["partitions"] = 1
    with replicas(2, **kafka) as services:
        for id, service in enumerate(services):
            service.ok("PUT", "orders", {"ttl": 600})
            service.publish("orders", order(id))
        broker.admin.create_partitions([NewPartitions(kafka["topic"], 3)])[kafka["topic"]].result()
        eventually(lambda: len(services[0].get("orders/centers").json().get("offsets", ())) == 3)
        Topic(kafka).send(order(2), partition=2)
        eventually(lambda: services[1].get("orders/centers").json().get("live_points") == 3)


def test_an_owner_outside_the_allowed_peers_is_never_called(kafka):
    with replicas(2, peers="10.1.0.0/16,*.kcenter.svc", **kafka) as (first, _):
        name = next(name for name in NAMES if not first.server.ownership.owns(name))
        assert "not in `peers`" in first.problem(f"{name}/centers")
        eventually(lambda: first.metric("kcenter_unreachable_peers") == 1)
        readiness = first.ok("GET", f"{first.url}/readyz")
        assert (readiness["status"], "not in `peers`" in str(readiness)) == ("degraded", True)
        assert first.get(f"{first.url}/readyz?strict=true").status_code == 503


def test_a_forwarded_feed_ends_when_its_owner_freezes(kafka):
    with running_service(**kafka) as near, running_process(**kafka) as far:
        eventually(lambda: len(near.server.ownership.owned or ()) == 2)
        name = next(name for name in NAMES if not near.server.ownership.owns(name))
        eventually(lambda: near.put(name).is_success)
        with near.stream("GET", f"{name}/changes", timeout=20) as feed:
            lines = feed.iter_lines()
            assert next(lines) == "event: snapshot"
            far.freeze()
            assert "event: change" not in list(lines)
