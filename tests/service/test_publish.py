"""How `kcenter publish` times and packs what it sends."""

import json
import time

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from kcenter_service.cli import main
from kcenter_service.cli.pacing import paced
from kcenter_service.config.stream import StreamSettings
from kcenter_service.files import EventFile, FileError
from tests.harness import running_service


def released(text, speed, **settings):
    """Each event with the time of its release, on a clock that starts at 1000."""
    waits = [1000]
    with EventFile(text.encode()) as file:
        settings = StreamSettings(clock="event", **settings)
        batches = paced(file.batches(), speed, settings, lambda: sum(waits), waits.append)
        return [(sum(waits), event) for batch in batches for event in batch.events]


def test_rows_are_released_when_due_with_their_times_rescaled():
    text = """op,id,time,expires,ttl,x
        ,a,50,150,,1
        ,b,70,,40,1
        delete,a,,,,
        ,c,60,never,,1
        ,d,9000,,,1"""
    rows = released(text, speed=10, ttl=80)
    assert [(at, e.id, e.timestamp, e.expires_at, e.ttl) for at, e in rows] == [
        (1000, "a", 1000, 1010, 8),
        (1002, "b", 1002, None, 4),
        (1002, "a", None, None, 8),
        (1002, "c", 1001, "never", 8),
        (1895, "d", 1895, None, 8),
    ]


def test_pacing_needs_timestamps():
    with pytest.raises(FileError, match="--timestamp"):
        released("x,ttl\n1,1", speed=1)


def test_a_paced_history_is_live_on_the_wall_clock(tmp_path):
    (path := tmp_path / "old.csv").write_text("id,time,x\na,2001-01-01,1\nb,2001-01-01 00:05,2")
    with running_service(data_dir=tmp_path) as service:
        flags = ["--stream", "s", "--url", service.url, "--speed", "1000", "--ttl", "600000"]
        start = time.time()
        assert main(["publish", str(path), *flags]) == 0
        first, second = (service.ok("GET", f"s/points/{id}") for id in "ab")
        assert service.ok("GET", "s")["clock"] == "wall"
    assert start <= first["timestamp"] < second["timestamp"] <= time.time()
    assert second["expires_at"] - first["timestamp"] == pytest.approx(600.3)


def test_records_fit_a_topic_with_a_low_limit_and_keep_ids_together(kafka, tmp_path, capsys):
    admin = AdminClient({"bootstrap.servers": kafka["kafka"]})
    config = {"max.message.bytes": "20000", "message.timestamp.type": "LogAppendTime"}
    admin.create_topics([NewTopic(kafka["topic"], 3, config=config)])[kafka["topic"]].result()
    path = tmp_path / "points.csv"
    command = ["publish", str(path), "--stream", "s", "--ttl", "600"]
    command += ["--kafka", kafka["kafka"], "--topic", kafka["topic"]]
    path.write_text("id,x\n" + "".join(f"{row % 701},{row}\n" for row in range(9000)))
    assert main(command) == 0
    path.write_text(f"x,payload\n1,a\n2,{'a' * 30_000}")
    assert main(command) == 1
    assert "row 3: takes 30,0" in capsys.readouterr().err
    with running_service(**kafka) as service:
        assert service.centers("s")["live_points"] == 701


def test_pacing_keeps_the_year_9999_ahead():
    ((_, event),) = released("time,expires,x\n1714557600,253402300799,1", speed=1)
    assert event.expires_at == 1000 + 253_402_300_799 - 1_714_557_600


@pytest.mark.parametrize("ids", [None, [7, 8, 9], ["a", "b", "c"], ["a", 8, 10**30]])
def test_a_file_of_vectors_arrives_as_it_is_written(tmp_path, ids):
    rows = [
        {"embedding": [n + 0.1, 2, 3], "payload": [{"n": n}, "text", "12"][n]} for n in range(3)
    ]
    for row, id in zip(rows, ids or (), strict=False):
        row["id"] = id
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with running_service(data_dir=tmp_path / "data") as service:
        assert (
            main(["publish", str(path), "--stream", "s", "--ttl", "600", "--url", service.url]) == 0
        )
        points = sorted(service.members("s").values(), key=lambda point: point["coords"])
    assert [(p["coords"], p["payload"]) for p in points] == [
        (r["embedding"], r["payload"]) for r in rows
    ]
    assert ids is None or [str(point["id"]) for point in points] == list(map(str, ids))


def test_publishing_again_says_what_it_changes_and_gives_advice_that_applies(tmp_path, capsys):
    (path := tmp_path / "old.csv").write_text("id,time,x\na,2001-01-01,1\nb,2001-01-02,2")
    with running_service(data_dir=tmp_path) as service:
        command = ["publish", str(path), "--stream", "s", "--url", service.url, "--ttl", "60"]
        assert main(command) == 0
        assert "exists already" not in capsys.readouterr().err
        assert main([*command, "-k", "3"]) == 0
        notes = capsys.readouterr().err
        assert "the stream exists already, and now has k 3 (before: 10)\n" in notes
        assert "the stream's clock is past them" in notes
        assert main([*command, "--metric", "manhattan"]) != 0
        assert f"`curl -X DELETE {service.url}/v1/streams/s`" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["centers", "centres", "plan"])
def test_a_mistyped_stream_is_answered_with_those_that_exist(tmp_path, capsys, command):
    with running_service(data_dir=tmp_path) as service:
        service.ok("PUT", "history", {})
        assert main([command, "histroy", "--url", service.url]) != 0
    assert "runs without --kafka. The streams are: history" in capsys.readouterr().err
