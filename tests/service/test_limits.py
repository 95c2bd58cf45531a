"""Each stated limit gives a clear refusal."""

import gzip
import json
import tracemalloc

import pytest

from kcenter_service.config.limits import MAX_BODY_BYTES
from tests.broker.topic import Topic, order
from tests.harness import running_service

POINT = {"coords": [1, 2], "ttl": 600}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running_service(data_dir=tmp_path_factory.mktemp("data")) as service:
        yield service


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"coords": [1] * 16_385}, "16384"),
        ({"id": "x" * 1_025}, "1024"),
        ({"payload": "x" * (256 << 10)}, "262144"),
        ({"payload": json.loads("[" * 101 + "]" * 101)}, "100 deep"),
    ],
)
def test_an_event_past_a_limit_is_refused(service, fields, cause):
    response = service.post("new/points", json=POINT | fields)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize("setting", [{"k": 10_001}, {"epsilon": 1e-4}, {"outliers": 1_001}])
def test_a_setting_past_a_limit_is_refused(service, setting):
    response = service.put("new", json=setting)
    assert (response.status_code, next(iter(setting)) in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize("path", ["s/points", "s/assign", "s"])
def test_endless_nesting_is_refused(service, path):
    service.publish("s", POINT)
    body = b'{"payload":' + b"[" * 1_000_000
    assert service.request("PUT" if path == "s" else "POST", path, content=body).status_code == 422


def test_gzip_is_read_up_to_the_limit(service):
    def post(body):
        return service.post("s/points", content=body, headers={"content-encoding": "gzip"})

    event = json.dumps(POINT).encode()
    assert post(gzip.compress(event)).json()["accepted"] == 1
    assert post(gzip.compress(event + b" " * MAX_BODY_BYTES)).status_code == 413
    assert post(gzip.compress(event)[:-9]).status_code == 400


def test_short_events_on_a_wide_stream_take_no_row_each(service):
    service.ok("PUT", "wide", {"metric": "euclidean", "dimension": 16_384})
    tracemalloc.start()
    try:
        assert service.post("wide/points", json=[{}] * 20_000).status_code == 422
        assert tracemalloc.get_traced_memory()[1] < 200 << 20  # all their rows would be 2.6 GB
    finally:
        tracemalloc.stop()


def test_streams_past_the_limit_are_refused_and_a_replay_agrees(kafka):
    kafka["partitions"], topic = 1, Topic(kafka)
    with running_service(max_streams=2, **kafka) as service:
        topic.send(*(order(1, stream=name) for name in "abc"))
        topic.wait_for(service)
        assert "max_streams" in service.ok("GET", "c/rejected")["rejected"][0]["reason"]
        assert (
            service.put("d").status_code == service.post("d/points", json=POINT).status_code == 409
        )
        service.publish("a", order(2, stream="a"))
    for checkpoint in kafka["data_dir"].rglob("*.checkpoint"):
        checkpoint.unlink()
    with running_service(**kafka) as service:
        assert [service.get(name).status_code for name in "abc"] == [200, 200, 404]
