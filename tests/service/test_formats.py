"""Data stored by any release opens whole. The samples are never made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.harness import eventually, running_service
from tests.processes import Process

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


@pytest.mark.parametrize("killed_after", [None, "upgrading the data", "ready at"])
def test_version_2_of_the_embedded_log_and_version_1_of_checkpoints(tmp_path, killed_after):
    shutil.copy(SAMPLES / "log-2.sqlite", tmp_path / "log.sqlite")
    (folder := tmp_path / "checkpoints/embedded/0").mkdir(parents=True)
    shutil.copy(SAMPLES / "checkpoint-1.npz", folder / f"{9:020}.npz")
    if killed_after:
        with Process(data_dir=tmp_path) as process:
            process.start()
            eventually(lambda: killed_after in process.output, seconds=120)
            process.kill()
    with running_service(data_dir=tmp_path) as service:
        orders, sketch = service.centers("orders"), service.centers("sketch")
        assert [center["id"] for center in orders["centers"]] == ["a", 10**30, 7, "8"]
        assert orders["epoch"] == "902e7563194c"
        point = service.ok("GET", "orders/points/a")
        assert (point["coords"], point["group"], point["payload"]) == ([1, 2], "g", {"n": 1})
        assert service.ok("GET", "orders/points/7")["group"] == 5
        assert [(c["id"], c["payload"]) for c in sketch["centers"]] == [
            ("s1027", 1027),
            ("s1029", 1029),
        ]
        assert (round(sketch["radius"]), sketch["as_of"]) == (47, 1029)
        assert service.live_ids("replay") == {3, 4}
        assert service.ok("GET", "empty")["ttl"] == 6  # from the log, after the checkpoint


@pytest.mark.parametrize("checkpoint", [True, False])
def test_version_3_of_the_embedded_log_with_its_records_checkpoint_and_setup(tmp_path, checkpoint):
    shutil.copytree(SAMPLES / "embedded-0.3", tmp_path, dirs_exist_ok=True)
    if not checkpoint:
        shutil.rmtree(tmp_path / "checkpoints/embedded.streams/0")
    with running_service(data_dir=tmp_path) as service:
        streams = service.ok("GET", f"{service.url}/v1/streams")["streams"]
        assert [stream["name"] for stream in streams] == ["empty", "orders", "sketch"]
        assert service.members("orders").keys() == {"a", 10**30, 7, "8", "late"}
        assert (service.centers("orders")["epoch"] == "dad8e112d8fe") == checkpoint
        point = service.ok("GET", "orders/points/a")
        assert (point["coords"], point["group"], point["payload"]) == ([1, 2], "g", {"n": 1})
        assert service.ok("GET", "orders/points/7")["expires_at"] == 4102444801
        sketch = service.centers("sketch")
        assert [(c["id"], c["payload"]) for c in sketch["centers"]] == [("s43", 43), ("s49", 49)]
        assert service.ok("GET", "empty")["ttl"] == 6


def test_version_1_of_jobs(tmp_path):
    shutil.copytree(SAMPLES / "jobs-1", tmp_path / "jobs/embedded")
    with running_service(data_dir=tmp_path, job_ttl=1e12) as service:
        jobs = f"{service.url}/v1/jobs"
        fair, kernel = (
            service.result(f"{jobs}/{j['id']}") for j in service.ok("GET", jobs)["jobs"]
        )
    assert ([center["id"] for center in fair["centers"]], fair["radius"]) == ([7, "d"], 1)
    assert sorted(kernel["sizes"]) == [1, 2]


def test_version_3_of_jobs(tmp_path):
    shutil.copytree(SAMPLES / "jobs-3", tmp_path / "jobs/embedded")
    with running_service(data_dir=tmp_path) as service:
        (job,) = service.ok("GET", f"{service.url}/v1/jobs")["jobs"]
        result = service.result(f"{service.url}/v1/jobs/{job['id']}")
    assert result["radius"] == pytest.approx(np.pi / 2 + 1.2e-7, abs=1e-10)


def test_version_2_of_records_and_the_setup_and_version_3_of_checkpoints(tmp_path):
    shutil.copytree(SAMPLES / "embedded-places", tmp_path, dirs_exist_ok=True)
    with running_service(data_dir=tmp_path) as service:
        answer = service.centers("vans")
        assert [(c["id"], c["payload"]) for c in answer["centers"]] == [("east", {"bays": 2})]
        assert answer["travel"] == answer["centers"][0]["moved"] == 4
        assert [center["id"] for center in answer["fixed"]] == [10**30]  # from the log
        assert service.ok("GET", "vans")["bounds"] == [0, 0, 50, 50]


@pytest.mark.parametrize("checkpoint", [True, False])
@pytest.mark.parametrize(("release", "number"), [("0.4", float), ("0.5", np.float32)])
def test_a_cosine_stream_keeps_the_precision_that_it_began_with(
    tmp_path, release, number, checkpoint
):
    shutil.copytree(SAMPLES / f"cosine-{release}", tmp_path, dirs_exist_ok=True)
    if not checkpoint:
        shutil.rmtree(tmp_path / "checkpoints/embedded.streams/0")
    with running_service(data_dir=tmp_path) as service:
        service.publish("tickets", {"id": 2, "coords": [2.1] + [1] * 31, "ttl": 600})
        firsts = {id: point["coords"][0] for id, point in service.members("tickets").items()}
    assert firsts == {id: float(number(id + 0.1)) for id in range(3)}
