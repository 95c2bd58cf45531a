"""Batch jobs over HTTP, in real worker processes."""

import csv
import gzip
import os
from collections import Counter

import numpy as np
import psutil
import pytest
from sklearn.datasets import make_circles

from kcenter_service.jobs import runner
from tests import oracle
from tests.broker.topic import Topic
from tests.harness import eventually, replicas, running_service
from tests.processes import running_process

POINTS = np.random.default_rng(0).random((300, 2))
FAIR = {"kind": "fair", "k": 5, "points": POINTS.tolist(), "groups": list("aab") * 100}
QUICK, ENDLESS = FAIR | {"time_limit": 0}, FAIR | {"k": 40, "time_limit": 600}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running_service(data_dir=tmp_path_factory.mktemp("data")) as service:
        yield service


def workers(pid):
    children = psutil.Process(pid).children()
    return [c for c in children if c.status() != "zombie" and "jobs.worker" in str(c.cmdline())]


def has_begun(service, job):
    return service.get(job).json().get("progress", 0) > 0


def test_supplied_points_get_centres_within_their_quotas(service):
    ids = [f"p{n}" for n in range(300)]
    job = service.submit(**FAIR, ids=ids, quotas={"a": 1, "b": [2, None]}, time_limit=0.05)
    result = service.result(job)
    assert result["counts"] == Counter(c["group"] for c in result["centers"]) == {"a": 1, "b": 4}
    centers = POINTS[[ids.index(center["id"]) for center in result["centers"]]]
    distances = np.linalg.norm(POINTS - centers[result["labels"]], axis=1)
    assert result["ids"] == ids
    assert result["lower_bound"] <= distances.max() == pytest.approx(result["radius"])
    assert service.ok("GET", f"{service.url}/v1/jobs")["jobs"][0]["progress"] == 1
    service.ok("DELETE", job)
    assert service.get(job).status_code == 404


def test_rankings_with_distances(service):
    table = np.linalg.norm(POINTS[:30, None] - POINTS[:30], axis=2)
    given = {"rankings": table.argsort().tolist(), "distances": table.tolist()}
    job = service.submit(kind="fair", k=3, groups=list("abc") * 10, distortion=3, **given)
    result = service.result(job)
    assert result["counts"] == {"a": 1, "b": 1, "c": 1}
    assert 0 < result["queries"] <= 18
    assert result["radius"] == table[[c["id"] for c in result["centers"]]].min(axis=0).max()


def test_a_kernel_job_has_the_points_that_were_live_when_it_was_submitted(service):
    points, ring = make_circles(400, noise=0.04, factor=0.5, random_state=0)
    events = [{"id": n, "coords": point, "ttl": 600} for n, point in enumerate(points.tolist())]
    service.publish("rings", *events, {"id": "expired", "coords": [9, 9], "ttl": 0})
    job = service.submit(kind="kernel", stream="rings", n_clusters=2)
    service.ok("DELETE", "rings")
    result = service.result(job)
    assert sorted(result["ids"]) == list(range(400))
    assert len(set(zip(result["labels"], ring[result["ids"]], strict=True))) == 2
    assert sum(result["kernel_weights"].values()) == pytest.approx(1)
    assert [result["balls"][b]["label"] for b in result["ball_membership"]] == result["labels"]


@pytest.mark.parametrize(
    ("job", "status", "cause"),
    [
        (FAIR | {"quotas": {"b": 101}, "k": 200}, 422, "group 'b' needs 101"),
        (FAIR | {"quota": 1}, 422, "unknown field `quota`"),
        (FAIR | {"groups": ["a"]}, 422, "300 points but 1 groups"),
        (FAIR | {"ids": [7, "7"] * 150}, 422, "distinct"),
        (FAIR | {"points": [[1], [1, 2]]}, 422, "one length"),
        (FAIR | {"stream": "plain"}, 422, "`stream` alone"),
        ({"kind": "other"}, 422, "kind"),
        ({"kind": "fair", "k": 1, "stream": "plain"}, 422, "1 of the 1 points have no group"),
        ({"kind": "fair", "k": 1, "stream": "sketch"}, 409, "keeps no live points"),
        ({"kind": "fair", "k": 1, "stream": "none"}, 404, "no stream"),
        ({"kind": "kernel", "n_clusters": 2, "stream": "plain"}, 422, "there are 1 points"),
    ],
)
def test_a_job_that_cannot_work_is_refused_at_once(service, job, status, cause):
    service.publish("plain", {"id": 1, "coords": [1], "ttl": 600})
    service.ok("PUT", "sketch", {"mode": "compact"})
    response = service.post(f"{service.url}/v1/jobs", json=job)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True), (
        response.text
    )


def test_jobs_queue_up_to_a_limit_and_can_be_cancelled(service, monkeypatch):
    monkeypatch.setattr(runner, "MAX_UNFINISHED", 2)
    first, second = service.submit(**ENDLESS), service.submit(**QUICK)
    eventually(lambda: has_begun(service, first), seconds=120)
    assert [service.ok("GET", job)["status"] for job in (first, second)] == ["running", "queued"]
    assert service.get(f"{first}/result").status_code == 409
    assert service.post(f"{service.url}/v1/jobs", json=QUICK).status_code == 429
    (worker,) = workers(os.getpid())
    service.ok("DELETE", first)
    assert not worker.is_running()
    assert [service.ended(job)["status"] for job in (first, second)] == ["cancelled", "succeeded"]


@pytest.mark.parametrize("limit", [{"job_timeout": 0.5}, {"job_memory": "20MiB"}])
def test_a_job_past_its_time_or_memory_fails_and_is_cleared_later(tmp_path, clock, limit):
    with running_service(clock, data_dir=tmp_path, job_ttl=100, **limit) as service:
        job = service.submit(**ENDLESS)
        assert next(iter(limit)) in service.ended(job)["error"]
        assert service.metric("kcenter_jobs_finished_total", status="failed") == 1
        clock.skipped = 101
        eventually(lambda: service.get(job).status_code == 404)
        eventually(lambda: not list(tmp_path.glob("jobs/*/*")))


def test_a_job_whose_worker_keeps_dying_fails_after_three_attempts(service):
    job = service.submit(**ENDLESS)
    for _ in range(3):
        (worker,) = eventually(lambda: workers(os.getpid()))
        worker.kill()
        eventually(lambda worker=worker: not worker.is_running())
    info = service.ended(job)
    assert (info["status"], info["attempts"]) == ("failed", 3)


def test_any_replica_reads_a_job_and_another_finishes_it(kafka, bucket):
    kafka["store"] = bucket
    with running_service(**kafka) as survivor:
        with replicas(1, **kafka, alongside=[survivor]) as (leaver,):
            survivor.publish("s", {"coords": [1], "group": 5, "ttl": 600})
            on_stream = [s.submit(kind="fair", stream="s", k=1) for s in (survivor, leaver)]
            for job in on_stream:
                assert survivor.result(job)["counts"] == {"5": 1}
            path = leaver.submit(**ENDLESS | {"time_limit": 1}).removeprefix(leaver.url)
            assert survivor.ok("GET", survivor.url + path)["status"] in ("queued", "running")
            assert len(survivor.ok("GET", f"{survivor.url}/v1/jobs")["jobs"]) == 3
        assert len(survivor.result(survivor.url + path)["centers"]) == 40
        assert survivor.ok("GET", survivor.url + path)["attempts"] == 1


def test_a_fair_job_on_flights_from_kafka_survives_its_worker_and_the_service(kafka, data):
    with gzip.open(data / "streams" / "nyc_flights_2013.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))[:3000]
    numbers = "timestamp", "expires_at", "lon", "lat"
    flights = {
        row["id"]: {n: float(row[n]) for n in numbers} | {"group": row["group"]} for row in rows
    }
    now = max(flight["timestamp"] for flight in flights.values())
    live = {id: flight for id, flight in flights.items() if flight["expires_at"] > now}
    quotas = {
        carrier: 2 for carrier, _ in Counter(f["group"] for f in live.values()).most_common(4)
    }
    with running_process(**kafka | {"session_timeout": 2}) as service:
        service.ok("PUT", "flights", {"clock": "event"})
        Topic(kafka).send(*({"stream": "flights", "id": id} | f for id, f in flights.items()))
        eventually(lambda: service.metric("kcenter_events_total") == len(flights))
        job = service.submit(kind="fair", stream="flights", k=8, quotas=quotas, time_limit=1)
        (worker,) = eventually(lambda: workers(service.process.pid))
        worker.suspend()
        assert service.centers("flights")["live_points"] == len(live)
        worker.kill()
        (worker,) = eventually(lambda: [w for w in workers(service.process.pid) if w != worker])
        service.kill()
        eventually(lambda: not worker.is_running() or worker.status() == "zombie")
        service.start()
        service.wait_until_ready()
        result = service.result(job)
        assert service.ok("GET", job)["attempts"] == 3
    assert Counter(live[center["id"]]["group"] for center in result["centers"]) == quotas
    points = np.array([[flight["lon"], flight["lat"]] for flight in live.values()])
    centers = np.array([center["coords"] for center in result["centers"]])
    assert oracle.true_radius("haversine", points, centers) == pytest.approx(result["radius"])
