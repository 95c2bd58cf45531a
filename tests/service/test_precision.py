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


def test_points_beyond_the_range_of_float32_are_not_rounded(tmp_path):
    with running_service(data_dir=tmp_path) as service:
        service.ok("PUT", "s", {"metric": "cosine"})
        service.publish("s", *events(ROUNDED))
        service.publish("s", *events(POINTS[:2] * [[1e-60], [1e60]]))
        assert held(service, "s") == [
            *(POINTS[:2] * [[1e-60], [1e60]]).tolist(),
            *ROUNDED[2:].tolist(),
        ]


def test_float32_in_arrow_arrives_unchanged_beside_json(tmp_path):
    coords = pa.FixedSizeListArray.from_arrays(ROUNDED.ravel(), 32)
    table = pa.table({"id": range(40), "coords": coords, "ttl": [600] * 40})
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    with running_service(data_dir=tmp_path) as service:
        service.post("s/points", content=sink.getvalue().to_pybytes()).raise_for_status()
        service.publish("s", *events(POINTS[:1]))
        assert held(service, "s") == [POINTS[0].tolist(), *ROUNDED[1:].tolist()]
