"""What a user sees over HTTP is the same on SQLite and on Kafka."""

import numpy as np
import pytest

from tests import oracle
from tests.harness import running_service


@pytest.fixture
def service(log, clock):
    with running_service(clock, **log) as service:
        yield service


def order(id, lon=0, **fields):
    return {"id": id, "lon": lon, "lat": 40, "ttl": 600} | fields


def test_a_write_is_visible_once_it_is_answered(service):
    payload = {"note": "é", "big": 10**30}
    counts = service.publish(
        "orders",
        order("a", 1, payload=payload, group="north"),
        order(7, 2, expires_at="never"),
        order("late", 3, expires_at=1000),
    )
    assert counts == {"accepted": 3, "expired_on_arrival": 1, "stale": 0, "unmatched": 0}
    answer = service.centers("orders")
    centers = {center["id"]: center for center in answer["centers"]}
    assert (answer["live_points"], answer["radius"], answer["catching_up"]) == (2, 0, False)
    assert (centers["a"]["coords"], centers["a"]["payload"]) == ([1, 40], payload)
    assert (centers[7]["expires_at"], centers[7]["size"]) == ("never", 1)
    assert service.ok("GET", "orders/points/a")["group"] == "north"
    assert service.ok("GET", "orders")["metric"] == "haversine"


def test_points_move_renew_and_go(service, clock):
    service.publish("orders", *(order(id, id) for id in range(4)))
    service.publish("orders", order("0", 50), {"op": "renew", "id": 1, "ttl": 5000})
    service.ok("DELETE", "orders/points/2")
    assert service.delete("orders/points/2").status_code == 404
    assert service.live_ids("orders") == {"0", 1, 3}
    assert service.ok("GET", "orders/points/0")["coords"] == [50, 40]
    clock.skipped = 700
    assert service.live_ids("orders") == {1}
    assert service.get("orders/points/3").status_code == 404


def test_a_bad_event_fails_the_whole_request(service):
    service.publish("orders", order("a"))
    response = service.post("orders/points", json=[order("b", 1), order("c", lat=91)])
    assert (response.status_code, response.json()["row"], response.json()["field"]) == (
        422,
        1,
        "lat",
    )
    assert response.headers["content-type"] == "application/problem+json"
    assert service.live_ids("orders") == {"a"}


def test_settings_change_in_place_unless_points_fix_them(service):
    assert service.put("s", json={"k": 1, "ttl": 60, "metric": "cosine"}).status_code == 201
    assert service.put("s", json={"metric": "manhattan"}).status_code == 200
    service.publish("s", *({"id": x, "coords": [x, x]} for x in range(3)))
    assert service.centers("s")["radius"] >= 2
    for _ in range(2):
        assert service.ok("PUT", "s", {"k": 3})["ttl"] == 60
    assert service.centers("s")["radius"] == 0
    refusal = service.put("s", json={"clock": "event", "k": 1})
    assert (refusal.status_code, service.ok("GET", "s")["k"]) == (409, 3)
    assert "clock is wall" in refusal.json()["detail"]


def test_a_restart_rebuilds_everything_even_under_other_defaults(log, clock):
    def snapshot(service):
        points = [service.ok("GET", f"orders/points/{id}") for id in service.live_ids("orders")]
        return sorted(points, key=str), service.ok("GET", f"{service.url}/v1/streams")

    with running_service(clock, defaults={"ttl": 900}, **log) as service:
        service.publish("orders", order("a"), order("b", 1), {"lon": 2, "lat": 2})
        service.publish("orders", {"op": "renew", "id": "a", "ttl": 2000})
        service.publish("gone", order("x"))
        service.ok("DELETE", "gone")
        clock.skipped = 700
        before = snapshot(service)
    assert len(before[0]) == 2
    with running_service(clock, defaults={"ttl": 1, "k": 2}, **log) as service:
        assert snapshot(service) == before
        service.publish("new", order("n", expires_at="never"))
        assert service.ok("GET", "new")["k"] == 2


def test_a_deleted_replay_can_start_again_earlier(log):
    with running_service(**log) as service:
        for start in (9000, 100):
            service.delete("replay")
            service.ok("PUT", "replay", {"clock": "event"})
            service.publish("replay", *(order(id, id, timestamp=start + id) for id in range(8)))
    with running_service(**log) as service:
        assert service.live_ids("replay") == set(range(8))
        assert service.centers("replay")["as_of"] == 107


def test_a_request_larger_than_a_kafka_record_is_split(service):
    events = [{"coords": [id + 0.123456789] * 64, "ttl": 60} for id in range(3000)]
    assert service.publish("wide", *events)["accepted"] == 3000
    assert service.centers("wide")["live_points"] == 3000


def test_a_replay_has_one_clock_over_http(service):
    service.ok("PUT", "s", {"clock": "event", "time_unit": "ms"})
    service.publish("s", *(order(id, id, timestamp=0) for id in range(6)))
    service.publish("s", order("z", 50, timestamp=5_000_000))
    service.publish("s", *({"op": "renew", "id": id, "ttl": 60} for id in (*range(6), "z")))
    late = service.publish("s", *(order(id, id, timestamp=1) for id in range(10, 16)))
    assert (service.live_ids("s"), late["expired_on_arrival"]) == ({"z"}, 6)
    assert service.ok("GET", "s/points/z")["expires_at"] == 5060


def test_a_compact_stream_answers_from_a_sketch_and_refuses_what_it_cannot_know(log):
    points = np.random.default_rng(0).random((20_000, 2))
    events = [
        {"id": id, "coords": xy, "timestamp": id, "payload": -id}
        for id, xy in enumerate(points.tolist())
    ]
    with running_service(**log) as service:
        settings = {"mode": "compact", "k": 4, "clock": "event", "ttl": 9000}
        assert service.ok("PUT", "s", settings)["epsilon"] == 1
        service.publish("s", *events)
        answer = service.centers("s")
        for center in answer["centers"]:
            assert (center["size"], center["payload"]) == (None, -center["id"])
        centers = points[[center["id"] for center in answer["centers"]]]
        assert oracle.true_radius("euclidean", points[11_000:], centers) <= answer["radius"]
        assert answer["radius"] <= 7 * answer["lower_bound"]
        assert answer["live_points"] is service.ok("GET", "s")["live_points"] is None
        refusals = [
            service.get("s/points/1"),
            service.delete("s/points/1"),
            service.put("s", json={"k": 5}),
            service.put("s", json={"mode": "full"}),
            service.post("s/points", json={"op": "renew", "id": 1, "ttl": 5}),
        ]
        assert [refusal.status_code for refusal in refusals] == [409, 409, 409, 409, 422]
        assert all("compact" in refusal.json()["detail"] for refusal in refusals)
        assert service.put("s", json=settings).status_code == 200
        assert 0 < service.metric("kcenter_stored_points") < 500
        assert 0 < service.metric("kcenter_memory_ratio") < 4
        assert service.metric("kcenter_disorder") == 0
    with running_service(**log) as service:
        assert service.centers("s")["centers"] == answer["centers"]
