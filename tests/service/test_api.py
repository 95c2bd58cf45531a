"""The HTTP interface's edges, on the embedded log."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from kcenter_service.http import intake
from kcenter_service.log.base import LogBroken
from tests.harness import eventually, running_service

EVENT = {"id": "a", "coords": [1, 2], "ttl": 600}


@pytest.fixture
def service(tmp_path, clock):
    with running_service(clock, data_dir=tmp_path) as service:
        yield service


@pytest.mark.parametrize(
    ("media_type", "body"),
    [
        ("application/json", '[{"id":1,"coords":[1],"ttl":9},\n{"id":2,"coords":[2],"ttl":9}]'),
        ("text/plain", '\ufeff{"id":1,"coords":[1],"ttl":9}\r\n\r\n{"id":2,"coords":[2],"ttl":9}'),
        ("text/csv; charset=utf-8", "ID;x;TTL\n1;1,5;9\n2;2,5;9\n"),
    ],
)
def test_every_form_of_body_is_read(service, media_type, body):
    response = service.post("s/points", content=body, headers={"content-type": media_type})
    assert response.json()["accepted"] == 2
    assert service.live_ids("s") == {1, 2}


def test_an_id_may_hold_any_text(service):
    service.publish("s", EVENT | {"id": "a/b?c\né"})
    assert service.ok("GET", "s/points/a%2Fb%3Fc%0A%C3%A9")["id"] == "a/b?c\né"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "detail"),
    [
        ("GET", "nope/centers", None, 404, "no stream nope"),
        ("GET", "nope/rejected", None, 404, "no stream nope"),
        ("DELETE", "nope/points/1", None, 404, "no stream nope"),
        ("GET", "bad name", None, 422, "name"),
        ("GET", "s/elsewhere", None, 404, "/docs"),
        ("PUT", "s", '{"k": 0}', 422, "k: "),
        ("PUT", "s", '{"k": true}', 422, "k: "),
        ("PUT", "s", '{"kk": 3}', 422, "kk: "),
        ("PUT", "s", '{"timezone": "Mars/Base"}', 422, "IANA"),
        ("PUT", "s", '{"metric": "haversine", "dimension": 3}', 422, "two coordinates"),
        ("PUT", "s", "{", 422, "JSON"),
        ("POST", "s/points", "", 422, "empty"),
        ("POST", "s/points", "[" * 100_000, 422, "row 0"),
        ("POST", "s/points", json.dumps(EVENT | {"stream": "a b"}), 422, "stream: must be"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_its_cause(service, method, path, body, status, detail):
    response = service.request(method, path, content=body)
    assert (response.status_code, response.json()["status"]) == (status, status)
    assert detail in response.json()["detail"]
    assert service.ok("GET", f"{service.url}/v1/streams") == {"streams": []}


def test_an_empty_stream_has_an_empty_answer(service):
    service.ok("PUT", "s", {"clock": "event"})
    answer = service.centers("s")
    assert (answer["centers"], answer["radius"], answer["as_of"]) == ([], 0, None)


def test_an_oversized_body_is_refused(service):
    response = service.post("s/points", content=b" " * (intake.MAX_BODY_BYTES + 1))
    assert response.status_code == 413


def test_a_busy_writer_blocks_no_probe_and_a_backlog_gets_429(service, monkeypatch):
    monkeypatch.setattr(intake, "MAX_PENDING_BYTES", 60)
    release = threading.Event()
    service.server.pipeline._writer.submit(release.wait)
    with ThreadPoolExecutor(2) as pool:
        posts = [pool.submit(service.post, "s/points", json=EVENT) for _ in range(2)]
        try:
            refused = eventually(lambda: [post.result() for post in posts if post.done()])[0]
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
            assert service.get(f"{service.url}/healthz").status_code == 200
        finally:
            release.set()
    assert sorted(post.result().status_code for post in posts) == [200, 429]


@pytest.mark.parametrize("header", [{"origin": "https://site.example"}, {"host": "site.example"}])
def test_a_web_page_elsewhere_cannot_write(service, header):
    assert service.post("s/points", json=EVENT, headers=header).status_code == 403
    assert service.post("s/points", json=EVENT, headers={"origin": service.url}).status_code == 200


def test_metrics_follow_a_stream_that_nobody_queries(service, clock):
    service.publish("s", EVENT, EVENT, EVENT | {"id": "b", "coords": [5, 5], "ttl": 9000})
    eventually(lambda: service.metric("kcenter_live_points", stream="s") == 2)
    assert service.metric("kcenter_events_total", stream="s", outcome="replaced") == 1
    assert service.metric("kcenter_update_seconds_count", stream="s") == 1
    clock.skipped = 700
    eventually(lambda: service.metric("kcenter_live_points", stream="s") == 1)
    service.ok("DELETE", "s")
    assert 'stream="s"' not in service.get(f"{service.url}/metrics").text


def test_the_openapi_document_is_whole(service):
    document = httpx.get(f"{service.url}/openapi.json")
    schemas = document.json()["components"]["schemas"]
    references = {part.split('"')[0] for part in document.text.split("#/components/schemas/")[1:]}
    assert {"Event", "Centers", "Problem"} <= references <= schemas.keys()


def test_two_services_cannot_share_a_folder(service, tmp_path):
    with pytest.raises(LogBroken, match="in use"), running_service(data_dir=tmp_path):
        pass


def test_a_log_from_a_later_release_is_refused(tmp_path):
    database = sqlite3.connect(tmp_path / "log.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(LogBroken, match="format 99"), running_service(data_dir=tmp_path):
        pass
