"""Data stored by any release opens whole. The samples are never made again."""

import shutil
from pathlib import Path

from tests.harness import running_service

SAMPLES = Path(__file__).with_name("formats")


def test_version_1_of_the_embedded_log_and_of_control_records(tmp_path):
    shutil.copy(SAMPLES / "log-1.sqlite", tmp_path / "log.sqlite")
    with running_service(data_dir=tmp_path) as service:
        streams = service.ok("GET", f"{service.url}/v1/streams")["streams"]
        assert [(s["name"], s["k"], s["metric"], s["clock"]) for s in streams] == [
            ("orders", 3, "haversine", "wall"),
            ("replay", 3, "manhattan", "event"),
        ]
        assert service.live_ids("orders") == {"a", "b", "@0:4:2"}
        assert service.live_ids("replay") == {2, 4}
        point = service.ok("GET", "orders/points/a")
        assert (point["coords"], point["group"], point["payload"]) == ([1, 2], "g", {"n": 1})
