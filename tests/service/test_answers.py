"""What people act on: steady slots and their feed, members, assignments, outliers and effort."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kcenter_service.streams import feed
from tests import oracle
from tests.harness import eventually, running_service

POINTS = np.random.default_rng(0).uniform(-40, 40, (3000, 2))


@pytest.fixture
def service(tmp_path, clock):
    with running_service(clock, data_dir=tmp_path, defaults={"ttl": 600}) as service:
        yield service


@pytest.fixture
def filled(service):
    rows = enumerate(POINTS.tolist())
    service.publish("s", *({"id": id, "lon": lon, "lat": lat} for id, (lon, lat) in rows))
    return service


@contextlib.contextmanager
def following(service, stream, **options):
    """Each server-sent event as its name, id and data."""

    def messages(lines):
        fields = {}
        for line in lines:
            if line and not line.startswith(":"):
                name, value = line.split(": ", 1)
                fields[name] = value
            elif fields:
                yield fields["event"], fields["id"], json.loads(fields["data"])
                fields = {}

    with service.stream("GET", f"{stream}/changes", **options) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield messages(response.iter_lines())


def test_the_radius_is_exact_and_members_and_assignments_agree_with_it(filled):
    answer = filled.centers("s")
    table = oracle.distances(
        "haversine", POINTS, [center["coords"] for center in answer["centers"]]
    )
    assert answer["radius"] == pytest.approx(table.min(axis=1).max())
    assert answer["worst_served"]["id"] == table.min(axis=1).argmax()
    assigned = filled.ok("POST", "s/assign", POINTS.tolist())["assignments"]
    assert [item["slot"] for item in assigned] == table.argmin(axis=1).tolist()
    assert [item["distance"] for item in assigned] == pytest.approx(table.min(axis=1))
    assert (
        filled.ok("POST", "s/assign", {"lon": POINTS[0, 0], "lat": POINTS[0, 1]})["assignments"]
        == assigned[:1]
    )
    for center in answer["centers"]:
        path, ids = f"s/centers/{center['slot']}/points?limit=100", []
        page = filled.ok("GET", path)
        ids += [point["id"] for point in page["points"]]
        while page["next"]:
            page = filled.ok("GET", f"{path}&after={page['next']}")
            ids += [point["id"] for point in page["points"]]
        assert ids == np.flatnonzero(table.argmin(axis=1) == center["slot"]).tolist()
        assert len(ids) == center["size"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "detail"),
    [
        ("POST", "s/assign", [[1, 2], [3]], 422, "row 1: coords: has 1 numbers"),
        ("POST", "s/assign", [[1, 95]], 422, "latitude"),
        ("POST", "s/assign", [1, 2], 422, "an array of positions"),
        ("POST", "empty/assign", [[1, 2]], 409, "no live points"),
        ("GET", "s/centers/10/points", None, 404, "slot 10"),
        ("GET", "s/centers/0/points?after=x", None, 422, "after"),
        ("GET", "s/centers?effort=-1", None, 422, "effort"),
        ("GET", "nope/changes", None, 404, "no stream"),
        ("GET", "empty/centers?format=geojson", None, 409, "not 3 coordinates"),
        ("GET", "sketch/changes", None, 409, "compact"),
        ("GET", "sketch/centers?effort=1", None, 409, "compact"),
        ("GET", "sketch/centers/0/points", None, 409, "compact"),
        ("PUT", "sketch", {"outliers": 1}, 422, "compact"),
    ],
)
def test_a_refusal_names_its_cause(service, method, path, body, status, detail):
    service.publish("s", {"lon": 0, "lat": 0})
    service.ok("PUT", "empty", {"dimension": 3})
    service.ok("PUT", "sketch", {"mode": "compact"})
    response = service.request(method, path, json=body)
    assert response.status_code == status
    assert detail in response.json()["detail"]


def test_outliers_are_listed_and_geojson_has_every_place(filled):
    filled.ok("PUT", "s", {"outliers": 2, "k": 3})
    before = filled.centers("s")
    filled.publish("s", {"id": "stray", "lon": 170, "lat": 0})
    answer, response = filled.centers("s"), filled.get("s/centers?format=geojson")
    assert answer["outliers"][0] == {"id": "stray", "coords": [170, 0]}
    assert answer["radius"] < 1.05 * before["radius"]
    assert response.headers["content-type"] == "application/geo+json"
    features = response.json()["features"]
    roles = [feature["properties"]["role"] for feature in features]
    assert roles == ["center"] * 3 + ["worst_served", "outlier", "outlier"]
    assert features[0]["geometry"] == {
        "type": "Point",
        "coordinates": answer["centers"][0]["coords"],
    }
    assert response.json()["radius"] == answer["radius"]


def test_effort_improves_a_copy_while_writes_go_on(filled):
    before = filled.centers("s")
    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(filled.ok, "GET", "s/centers?effort=2")
        eventually(filled.server.service.searching.locked)
        assert filled.get("s/centers?effort=0.1").status_code == 429
        filled.publish("s", {"id": "new", "lon": 0, "lat": 0})
        assert not search.done()
    best = search.result()
    centers = [center["coords"] for center in best["centers"]]
    assert best["radius"] == pytest.approx(oracle.true_radius("haversine", POINTS, centers))
    assert before["lower_bound"] < best["lower_bound"] < best["radius"] < before["radius"]
    assert [c["id"] for c in filled.centers("s")["centers"]] == [c["id"] for c in before["centers"]]


def test_the_feed_explains_each_change_and_resumes(service, clock):
    service.ok("PUT", "s", {"k": 2})
    service.publish("s", {"id": "a", "coords": [0], "ttl": 100}, {"id": "b", "coords": [50]})
    with following(service, "s") as events:
        name, _, snapshot = next(events)
        slots = {center["id"]: center["slot"] for center in snapshot["centers"]}
        assert (name, len(slots)) == ("snapshot", 2)
        service.post("s/points", content='{"id": "c", "coords": [1], "payload": [1,\r\n2]}')
        clock.skipped = 200
        name, last_id, change = next(events)
    assert (name, change["slot"], change["reason"]) == ("change", slots["a"], "expired")
    assert (change["previous_id"], change["center"]["payload"]) == ("a", [1, 2])
    service.ok("DELETE", "s/points/b")
    service.centers("s")
    service.publish("s", {"id": "d", "coords": [9]})
    with following(service, "s", headers={"last-event-id": last_id}) as events:
        missed = [next(events)[2] for _ in range(2)]
        assert [(change["slot"], change["reason"]) for change in missed] == [
            (slots["b"], "removed"),
            (slots["b"], "opened"),
        ]
        service.ok("DELETE", "s")
        assert [name for name, _, _ in events] == ["end"]


def test_replaying_the_feed_gives_the_centres(service):
    service.ok("PUT", "s", {"clock": "event", "k": 6})
    with following(service, "s") as events:
        slots = {center["slot"]: center["id"] for center in next(events)[2]["centers"]}
        for start in range(0, 3000, 100):
            service.ok("PUT", "s", {"k": 6 - start // 1000})
            ids = range(start, start + 100)
            service.publish(
                "s", *({"id": i, "coords": POINTS[i].tolist(), "timestamp": i} for i in ids)
            )
            wanted = {center["slot"]: center["id"] for center in service.centers("s")["centers"]}
            while slots != wanted:
                change = next(events)[2]
                assert slots.pop(change["slot"], None) == change["previous_id"]
                if change["center"]:
                    slots[change["slot"]] = change["center"]["id"]
    assert len(slots) == 4


def test_a_client_too_far_behind_or_from_another_epoch_gets_a_snapshot(service, monkeypatch):
    monkeypatch.setattr(feed, "KEPT_CHANGES", 2)
    service.publish("s", *({"coords": [x]} for x in range(3)))
    epoch = service.centers("s")["epoch"]
    for after, first in {
        f"{epoch}:0": "snapshot",
        "old:3": "snapshot",
        f"{epoch}:1": "change",
    }.items():
        with following(service, "s", params={"after": after}) as events:
            assert next(events)[0] == first
