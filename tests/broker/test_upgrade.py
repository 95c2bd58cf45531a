"""What releases 0.1 to 0.3 left in Kafka and in the store opens whole.

Each sample was taken from the release itself, which was stopped, started, killed, and then sent
more events. It has the topics' records, the group's commits, and what the release then answered.
"""

import json
import shutil
import time
from base64 import b64decode
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition

from kcenter_service.config.server import Settings
from kcenter_service.recovery.store import CheckpointStore
from tests.broker.topic import Topic, create_topic, delete_records, order
from tests.harness import eventually, replicas, running_service
from tests.processes import Process

SAMPLES = Path(__file__).parents[1] / "service" / "formats"
NEW_FIELDS = {
    "precision": "float64",
    "publish": False,
    "suspended": None,
    "placement": "points",
    "slack": 0,
    "bounds": None,
}
NEW_FIELDS |= {"site_count": 0, "fixed_count": 0}


def lay_out(release, kafka, broker, checkpoints=True):
    """Returns the old release's answers."""
    folder, topic = SAMPLES / f"kafka-{release}", kafka["topic"]
    sample = json.loads((folder / "kafka.json").read_text())
    for name, partitions in sample["topics"].items():
        name = topic if name == "old" else name
        if name not in broker.admin.list_topics().topics:
            create_topic(broker, name, len(partitions), retention_ms=-1)
            producer = Topic(kafka | {"topic": name}).producer
            for partition, records in enumerate(partitions):
                for record in records:
                    headers = list(map(tuple, record["headers"]))
                    producer.produce(name, partition=partition, **record | {"headers": headers})
            assert producer.flush(30) == 0
    consumer = Consumer({"bootstrap.servers": kafka["kafka"], "group.id": topic})
    commits = [TopicPartition(topic, *commit) for commit in enumerate(sample["commits"])]
    consumer.commit(offsets=commits, asynchronous=False)
    consumer.close()
    if (folder / "bindings.toml").exists():
        kafka["bindings"] = Settings.load(folder / "bindings.toml", {"kafka": "any"}).bindings
    for old in (folder / "checkpoints").glob("*") if checkpoints else ():
        shutil.copytree(old, kafka["data_dir"] / "checkpoints" / old.name.replace("old", topic))
    return sample["answers"]


def check(service, answers):
    """The old release had the id `twice` on three partitions, as three points."""
    listed = {s["name"]: s for s in service.ok("GET", f"{service.url}/v1/streams")["streams"]}
    assert listed.keys() == {stream["name"] for stream in answers["streams"]}
    for stream in answers["streams"]:
        fewer = {"live_points": stream["live_points"] - 2} if stream["name"] == "orders" else {}
        bound = {"precision": "auto"} if stream["name"] == "bound" else {}  # as its binding says
        assert listed[stream["name"]] == stream | fewer | NEW_FIELDS | bound
    for name, points in answers["points"].items():
        expected = {p["id"]: p for p in points if p["id"] != "twice"}
        found = {id: p for id, p in service.members(name).items() if p.pop("distance") >= 0}
        assert {id: p for id, p in found.items() if id != "twice"} == expected
    assert service.ok("GET", "orders/points/twice")["coords"] == [2, 50]
    sketch = service.centers("sketch")
    assert [center.pop("moved") for center in sketch["centers"]] == [None] * len(sketch["centers"])
    assert answers["sketch"].items() <= sketch.items()


@pytest.mark.parametrize(
    ("release", "checkpoints"), [("0.1", False), ("0.2", False), ("0.2", True)]
)
def test_the_old_data_opens_whole_and_new_events_follow_it(kafka, broker, release, checkpoints):
    answers, topic = lay_out(release, kafka, broker, checkpoints), Topic(kafka)
    old_files = {path: path.read_bytes() for path in kafka["data_dir"].rglob("*.npz")}
    with replicas(2, **kafka) as (first, second):
        eventually(lambda: first.get(f"{first.url}/v1/streams").is_success)
        check(first, answers)
        assert (second.centers("replay")["epoch"] == answers["epoch"]) == checkpoints
        assert len(first.ok("GET", "orders/rejected")["rejected"]) == 3
    assert [json.loads(copy.value())["id"] for copy in topic.rejected()] == ["bad2"]
    shutil.rmtree(kafka["data_dir"] / "checkpoints" / f"{topic.name}.streams")
    topic.send(
        {"stream": "orders", "op": "delete", "id": "twice"}, order("new", lon=1), partition=1
    )
    with running_service(**kafka) as service:
        ids = service.live_ids("orders")
        assert ("twice" in ids, "new" in ids, "a" in ids) == (False, True, True)
    assert {path: path.read_bytes() for path in kafka["data_dir"].rglob("*.npz")} == old_files


def test_what_release_0_3_left_opens_whole_with_its_checkpoints_or_without(kafka, broker):
    folder = SAMPLES / "kafka-0.3"
    sample = json.loads((folder / "kafka.json").read_text())
    kafka |= {"topic": "release-0.3", "partitions": 2}  # its records hold the name
    producer = Topic(kafka).producer
    for name, partitions in sample["topics"].items():
        create_topic(broker, name, len(partitions), retention_ms=-1)
        for partition, records in enumerate(partitions):
            for timestamp, value, headers, key in records:
                options = {"timestamp": timestamp, "headers": list(map(tuple, headers))}
                producer.produce(name, b64decode(value), key, partition=partition, **options)
    assert producer.flush(30) == 0
    consumer = Consumer({"bootstrap.servers": kafka["kafka"], "group.id": kafka["topic"]})
    commits = [TopicPartition(kafka["topic"], *commit) for commit in sample["commits"]]
    consumer.commit(offsets=commits, asynchronous=False)
    consumer.close()
    shutil.copytree(folder / "checkpoints", kafka["data_dir"] / "checkpoints")
    for has_checkpoints in (True, False):
        with running_service(**kafka) as service:
            answer = service.centers("orders")
            found = {id: p["coords"] for id, p in service.members("orders").items()}
            assert found == sample["points"]
            assert (answer["epoch"] == sample["epoch"]) == has_checkpoints
            assert service.ok("GET", "orders") == sample["stream"] | NEW_FIELDS
        for file in kafka["data_dir"].rglob("*.checkpoint"):
            file.unlink()


def test_old_checkpoints_stand_in_for_records_that_retention_has_taken(kafka, broker):
    answers = lay_out("0.2", kafka, broker)
    for partition in range(3):
        delete_records(broker, kafka["topic"], partition, 10)
    with running_service(**kafka) as service:
        check(service, answers)


def test_an_old_log_that_has_lost_records_gives_no_partial_start(kafka, broker):
    lay_out("0.1", kafka, broker)
    delete_records(broker, kafka["topic"], 1, 10)
    with running_service(ready=False, **kafka) as service:
        eventually(lambda: "the old log lacks the 10 records" in service.problem("orders/centers"))


@pytest.mark.parametrize("after", ["upgrading the data", "ready at"])
def test_a_first_start_that_is_killed_is_repeated(kafka, broker, after):
    answers = lay_out("0.1", kafka, broker)
    with Process(**kafka) as process:
        process.start()
        eventually(lambda: after in process.output, seconds=120)
        process.kill()
    with running_service(**kafka) as service:
        check(service, answers)


def test_a_first_start_that_stored_only_some_partitions_is_completed(kafka, broker, monkeypatch):
    answers, put = lay_out("0.2", kafka, broker), CheckpointStore.put

    async def dying(self, partition, *rest):
        return await put(self, partition, *rest) if partition % 2 else 1 / 0

    def crash():
        with running_service(**kafka):
            time.sleep(30)

    monkeypatch.setattr(CheckpointStore, "put", dying)
    with pytest.raises(ZeroDivisionError):
        crash()
    monkeypatch.undo()
    with running_service(**kafka) as service:
        check(service, answers)


def test_it_waits_while_an_old_replica_is_in_the_group(kafka, broker):
    answers = lay_out("0.1", kafka, broker)
    old = Consumer({"bootstrap.servers": kafka["kafka"], "group.id": kafka["topic"]})
    old.subscribe([kafka["topic"]])
    eventually(lambda: old.poll(0.1) is None and old.assignment())
    with running_service(ready=False, **kafka) as service:
        eventually(lambda: "from before release 0.3" in service.problem("orders/centers"))
        old.close()
        eventually(service.server.is_ready)
        assert len(service.ok("GET", f"{service.url}/v1/streams")["streams"]) == len(
            answers["streams"]
        )


def test_partitions_that_disagreed_on_a_shape_become_two_streams(kafka, broker):
    lay_out("0.1", kafka, broker)
    topic = Topic(kafka)
    topic.send(order(1, stream="split"), order(2, stream="split"), partition=0)
    topic.send({"stream": "split", "id": 3, "coords": [1, 2, 3], "ttl": 600}, partition=1)
    with running_service(**kafka) as service:
        names = [s["name"] for s in service.ok("GET", f"{service.url}/v1/streams")["streams"]]
        (other,) = (name for name in names if name.startswith("split.shape-"))
        assert (service.live_ids("split"), service.live_ids(other)) == ({1, 2}, {3})
