"""The faults that need no broker, and those that both logs must survive."""

import contextlib
import json
import random
import resource
import shutil
import sqlite3
import threading
import time

import httpx
import pytest

from kcenter_service.log.base import LogBroken
from kcenter_service.storage import Folder, StorageUnavailable
from kcenter_service.streams.partition import Partition
from tests.harness import eventually, running_service
from tests.processes import running_process
from tests.traffic import Traffic

POINT = {"id": "a", "coords": [1, 2], "ttl": 600}


def checkpoints(folder):
    return sorted(folder.glob("checkpoints/*/*/*.checkpoint"))


def offset_of(checkpoint):
    return int(checkpoint.stem.partition("-")[0])


def fill(folder, runs=4):
    """Each run ends with a checkpoint."""
    traffic = Traffic(1)
    for _ in range(runs):
        with running_service(data_dir=folder) as service:
            service.ok("PUT", "s", {"clock": "event"})
            service.publish("s", *traffic.events(300))
    return traffic


def test_a_restart_resumes_from_the_checkpoint_with_the_same_centres(log):
    progress = {"offsets": None, "lag": None}  # which a restart need not keep
    traffic = Traffic(0)
    with running_service(**log) as service:
        service.ok("PUT", "s", {"clock": "event", "k": 7})
        service.ok("PUT", "sketch", {"clock": "event", "mode": "compact"})
        service.publish("s", *traffic.events(2000))
        service.publish("sketch", *(e for e in Traffic(1).events(9000) if "op" not in e))
        eventually(lambda: not service.centers("s")["catching_up"])
        before = [service.centers(name) | progress for name in ("s", "sketch")]
    with running_service(**log) as service:
        after = [service.centers(name) | progress for name in ("s", "sketch")]
        assert service.metric("kcenter_events_total") == 0
        bound = {"lower_bound": before[0]["lower_bound"], "catching_up": False}
        assert [after[0] | bound, after[1] | {"catching_up": False}] == before
        service.publish("s", *traffic.events(500))
        traffic.check(service, "s")


def test_kill_9_even_during_checkpoints_equals_an_uninterrupted_run(log):
    traffic, pauses = Traffic(2), random.Random(0)
    with running_process(**log | {"checkpoint_interval": 0.001, "session_timeout": 2}) as service:
        service.ok("PUT", "s", {"clock": "event"})
        for _ in range(3):
            for _ in range(5):
                service.publish("s", *traffic.events(200))
            time.sleep(pauses.uniform(0, 0.01))
            service.kill()
            service.start()
            service.wait_until_ready()
            traffic.check(service, "s")
        assert service.metric("kcenter_checkpoints_total", outcome="restored") > 0
        assert service.metric("kcenter_checkpoints_total", outcome="corrupt") == 0
        assert service.terminate() == 0


def test_a_crash_before_the_first_checkpoint_loses_nothing(log):
    traffic = Traffic(3)
    with running_process(**log | {"session_timeout": 2}) as service:
        service.ok("PUT", "s", {"clock": "event"})
        service.publish("s", *traffic.events(500))
        time.sleep(1)  # the group's offsets move on, and must not be resumed from
    assert not checkpoints(log["data_dir"])
    with running_service(**log) as service:
        traffic.check(service, "s")


def test_a_half_written_file_is_no_checkpoint(tmp_path):
    traffic = fill(tmp_path, runs=1)
    (latest,) = checkpoints(tmp_path)
    latest.with_name(".unfinished-x").write_bytes(latest.read_bytes()[:100])
    with running_service(data_dir=tmp_path) as service:
        traffic.check(service, "s")
        assert service.metric("kcenter_checkpoints_total", outcome="corrupt") == 0


def test_three_checkpoints_are_kept_and_the_embedded_log_is_trimmed_behind_them(tmp_path):
    traffic = fill(tmp_path, runs=5)
    oldest, *others = checkpoints(tmp_path)
    with contextlib.closing(sqlite3.connect(tmp_path / "log.sqlite")) as db:
        assert db.execute("SELECT min(offset) FROM records").fetchone() == (offset_of(oldest) - 1,)
    assert len(others) == 2
    assert offset_of(oldest) > 5
    with running_service(data_dir=tmp_path) as service:
        traffic.check(service, "s")


def test_corrupt_checkpoints_are_passed_over_and_counted(tmp_path):
    traffic = fill(tmp_path)
    _, middle, latest = checkpoints(tmp_path)
    middle.write_bytes(middle.read_bytes()[:-40])
    data = bytearray(latest.read_bytes())
    data[len(data) // 2] ^= 1
    latest.write_bytes(data)
    with running_service(data_dir=tmp_path) as service:
        traffic.check(service, "s")
        assert service.metric("kcenter_checkpoints_total", outcome="corrupt") == 2


def test_a_trimmed_log_without_its_checkpoints_is_refused_unless_waived(tmp_path):
    fill(tmp_path)
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(LogBroken, match="no checkpoint covers"), running_service(data_dir=tmp_path):
        pass
    with running_service(data_dir=tmp_path, skip_lost_records=True) as service:
        assert service.metric("kcenter_skipped_records_total") > 0


@pytest.mark.parametrize("records", [0, 20])
def test_the_checkpoints_of_another_log_are_refused(tmp_path, records):
    fill(tmp_path, runs=1)
    with running_service(data_dir=tmp_path / "other") as service:
        for _ in range(records):
            service.publish("s", POINT)
    shutil.copy(tmp_path / "other" / "log.sqlite", tmp_path)
    with pytest.raises(LogBroken, match="or replaced"), running_service(data_dir=tmp_path):
        pass


def test_a_slow_or_failing_restore_applies_nothing_and_shows(log, monkeypatch):
    with running_service(**log) as service:
        service.publish("s", POINT)
    get, allowed = Folder.get, threading.Event()

    async def failing(self, key):
        if not allowed.is_set():
            raise StorageUnavailable("the store is away")
        return await get(self, key)

    monkeypatch.setattr(Folder, "get", failing)
    with running_service(ready=False, **log) as service:
        eventually(lambda: "the store is away" in service.problem("s/centers"))
        assert service.get(f"{service.url}/readyz").status_code == 503
        assert service.post("s/points", json=POINT).headers["retry-after"] == "1"
        assert service.metric("kcenter_partition_halted") >= 1
        assert not service.server.pipeline.partitions
        allowed.set()
        eventually(lambda: service.get("s/centers").is_success)
        assert (service.live_ids("s"), service.metric("kcenter_partition_halted")) == ({"a"}, 0)


def test_points_on_an_idle_log_expire_after_a_restart_too(log, clock):
    with running_service(clock, **log) as service:
        service.publish("s", POINT, POINT | {"id": "b", "coords": [5, 5], "ttl": 9000})
    with running_service(clock, **log) as service:
        assert service.live_ids("s") == {"a", "b"}
        clock.skipped = 700
        eventually(lambda: service.metric("kcenter_live_points") == 1)


def test_a_full_disk_refuses_writes_and_keeps_the_old_checkpoints(tmp_path):
    traffic = fill(tmp_path)
    kept = {path: path.read_bytes() for path in checkpoints(tmp_path)}
    with running_process(data_dir=tmp_path, checkpoint_interval=2) as service:
        service.publish("s", *traffic.events(100))
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
        assert service.post("s/points", json=POINT | {"timestamp": 1}).status_code == 503
        eventually(lambda: service.metric("kcenter_checkpoints_total", outcome="failed"))
        assert {path: path.read_bytes() for path in checkpoints(tmp_path)} == kept
        traffic.check(service, "s")
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        service.publish("s", *traffic.events(100))
        traffic.check(service, "s")


def test_a_dead_consumer_ends_the_service_and_saves_nothing(log, monkeypatch):
    def crash():
        with running_service(**log) as service:
            monkeypatch.setattr(Partition, "apply", lambda *_: 1 / 0)
            with contextlib.suppress(httpx.TransportError):
                assert not service.post("s/points", json=POINT).is_success
            with pytest.raises(httpx.TransportError):
                service.get(f"{service.url}/healthz")

    with pytest.raises(ZeroDivisionError):
        crash()
    monkeypatch.undo()
    assert not checkpoints(log["data_dir"])
    with running_service(**log) as service:
        assert service.live_ids("s") == {"a"}


def test_sigterm_checkpoints_and_the_log_lines_are_json(tmp_path):
    with running_process(data_dir=tmp_path, log_format="json") as service:
        service.publish("s", POINT)
        assert service.terminate() == 0
        service.start()
        service.wait_until_ready()
        lines = list(map(json.loads, service.output.splitlines()))
    (restored,) = [line for line in lines if line["message"] == "restored a checkpoint"]
    assert (restored["level"], restored["partition"], restored["offset"]) == ("info", 0, 3)
