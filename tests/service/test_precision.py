"""Which streams round their points to float32, and that their proofs hold for what was sent."""

import numpy as np
import pyarrow as pa
import pytest

from kcenter import verify
from tests import oracle
from tests.harness import running_service

POINTS = np.random.default_rng(0).normal(size=(40, 32))
ROUNDED = POINTS.astype(np.float32)


def events(points):
    return [{"id": id, "coords": row, "ttl": 600} for id, row in enumerate(points.tolist())]


def held(service, stream):
    members = service.members(stream)
    return [members[id]["coords"] for id in sorted(members)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"metric": "cosine"}, ROUNDED),
        ({"metric": "cosine", "precision": "float64"}, POINTS),
        ({"metric": "euclidean"}, POINTS),
        ({"metric": "euclidean", "precision": "float32"}, ROUNDED),
    ],
)
def test_the_setting_decides_and_outlasts_a_restart(tmp_path, settings, expected):
    with running_service(data_dir=tmp_path) as service:
        service.ok("PUT", "s", settings)
        service.publish("s", {"op": "delete", "id": "early"})
        service.publish("s", *events(POINTS)[:20])
    with running_service(data_dir=tmp_path) as service:
        service.publish("s", *events(POINTS)[20:])
        assert held(service, "s") == expected.tolist()


def test_bounds_and_certificates_hold_for_the_points_as_they_were_sent(tmp_path):
    with running_service(data_dir=tmp_path) as service:
        for k in range(1, 9):
            service.ok("PUT", f"k{k}", {"metric": "cosine", "k": k})
            service.publish(f"k{k}", *events(POINTS))
            answer = service.ok("GET", f"k{k}/centers?certificate=true")
            centers = POINTS[[center["id"] for center in answer["centers"]]]
            assert 0 <= answer["radius"] - oracle.true_radius("cosine", POINTS, centers) < 1e-6
            assert verify(answer["certificate"], POINTS, metric="cosine") > 0


def test_plans_jobs_and_gauges_hold_for_the_points_as_they_were_sent(tmp_path):
    def check(result):
        centers = POINTS[[center["id"] for center in result["centers"]]]
        true_radius = oracle.true_radius("cosine", POINTS, centers)
        assert 1e-8 < result["radius"] - true_radius < 1e-6
        assert result["lower_bound"] < true_radius

    with running_service(data_dir=tmp_path) as service:
        service.ok("PUT", "s", {"metric": "cosine", "k": 3})
        service.publish("s", *(event | {"group": "all"} for event in events(POINTS)))
        options = service.ok("GET", "s/plan?k=1:4&certificate=true")["options"]
        solved = service.result(service.submit(kind="solve", stream="s", k=3, certificate=True))
        for result in [*options, solved]:
            check(result)
            assert verify(result["certificate"], POINTS, metric="cosine") > 0
        check(service.result(service.submit(kind="fair", stream="s", k=3, time_limit=0)))
        radius = service.ok("GET", "s/centers")["radius"]
        assert service.metric("kcenter_radius", stream="s") == radius


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_a_point_beyond_the_range_of_float32_is_rejected(tmp_path, scale):
    with running_service(data_dir=tmp_path) as service:
        service.ok("PUT", "s", {"metric": "cosine"})
        response = service.post("s/points", json=events(POINTS[:2] * [[1], [scale]]))
        assert (response.status_code, response.json()["row"]) == (422, 1)
        service.ok("PUT", "s", {"precision": "float64"})
        service.publish("s", *events(POINTS * scale))
        assert held(service, "s") == (POINTS * scale).tolist()


def test_rounded_points_cannot_be_declared_exact(tmp_path):
    with running_service(data_dir=tmp_path) as service:
        service.ok("PUT", "s", {"metric": "cosine"})
        service.publish("s", *events(POINTS))
        assert service.put("s", json={"precision": "float64"}).status_code == 409
        assert service.ok("PUT", "s?reset=true", {"precision": "float64"})["live_points"] == 0


def test_float32_in_arrow_arrives_unchanged_beside_json(tmp_path):
    coords = pa.FixedSizeListArray.from_arrays(ROUNDED.ravel(), 32)
    table = pa.table({"id": range(40), "coords": coords, "ttl": [600] * 40})
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    with running_service(data_dir=tmp_path) as service:
        service.post("s/points", content=sink.getvalue().to_pybytes()).raise_for_status()
        service.publish("s", *events(POINTS[:1]))
        assert held(service, "s") == [POINTS[0].tolist(), *ROUNDED[1:].tolist()]
