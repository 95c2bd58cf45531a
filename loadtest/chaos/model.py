"""What the topic says that every stream held, at any offsets. It follows docs/events.md."""

import json
import math
from collections import defaultdict

import numpy as np
from confluent_kafka import Consumer, KafkaError, TopicPartition
from scipy.spatial import KDTree

from loadtest.chaos.traffic import PARTITIONS, STREAMS

# A row for each point that was ever stored: from which offset and until which, and what it was.
SINCE, UNTIL, EXPIRES_AT, NUMBER, X, Y, TIMESTAMP = range(7)


def number_of(id: int | str) -> int:
    return int(str(id).removeprefix("order-"))


class _Part:
    def __init__(self) -> None:
        self.rows: list[list[float]] = []
        self.clocks: list[tuple[int, float]] = [(-1, -math.inf)]
        self._latest: dict[int, list[float]] = {}

    def apply(self, offset: int, written_at: float, event: dict) -> None:
        timestamp, now = event.get("timestamp", written_at), written_at
        if STREAMS[event["stream"]] == "event":
            now = max(timestamp, self.clocks[-1][1])
            self.clocks.append((offset, now))
        number, op = number_of(event["id"]), event.get("op", "insert")
        expiry = math.inf if event["expires_at"] == "never" else event["expires_at"]
        old = self._latest.get(number)
        live = old is not None and old[EXPIRES_AT] > now
        if (op == "renew" and not live) or (op == "insert" and live and timestamp < old[TIMESTAMP]):
            return
        if old is not None:
            self._latest.pop(number)[UNTIL] = offset
        if op != "delete":
            rest = old[X:] if op == "renew" else [*event["coords"], timestamp]
            self.rows.append(row := [offset, math.inf, expiry, number, *rest])
            self._latest[number] = row


class Model:
    def __init__(self, servers: str, topic: str, partitions: int) -> None:
        self.events = 0
        self.ends: dict[str, int] = {}
        self._rows: dict[tuple[str, str], np.ndarray] = {}
        self._clocks: dict[tuple[str, str], np.ndarray] = {}
        config = {"bootstrap.servers": servers, "group.id": "model", "enable.partition.eof": True}
        consumer = Consumer(config)
        for partition in range(partitions):
            consumer.assign([TopicPartition(topic, partition, 0)])
            for name, part in self._read(consumer, str(partition)).items():
                self._rows[name, str(partition)] = np.array(part.rows)
                self._clocks[name, str(partition)] = np.array(part.clocks)
        consumer.close()

    def _read(self, consumer: Consumer, partition: str) -> dict[str, _Part]:
        parts: dict[str, _Part] = defaultdict(_Part)
        while not (record := consumer.poll()).error():
            event, written_at = json.loads(record.value()), record.timestamp()[1] / 1000
            if event["stream"] in STREAMS:
                parts[event["stream"]].apply(record.offset(), written_at, event)
                self.events += 1
        assert record.error().code() == KafkaError._PARTITION_EOF
        self.ends[partition] = record.offset()
        return parts

    def live(self, name: str, offsets: dict[str, int], as_of: float) -> np.ndarray:
        shares = []
        for partition, offset in offsets.items():
            rows = self._rows.get((name, partition), np.empty((0, 7)))
            rows = rows[: rows[:, SINCE].searchsorted(offset)]
            shares.append(rows[(rows[:, UNTIL] >= offset) & (rows[:, EXPIRES_AT] > as_of)])
        return np.concatenate(shares)

    def _event_time(self, name: str, offsets: dict[str, int]) -> float:
        clocks = (
            (self._clocks[name, partition], at)
            for partition, at in offsets.items()
            if int(partition) < PARTITIONS
        )
        return max(times[times[:, 0].searchsorted(at) - 1, 1] for times, at in clocks)

    def check(self, name: str, answer: dict) -> None:
        """That it is whole, and true for the offsets that it names."""
        offsets, as_of = answer["offsets"], answer["as_of"]
        assert offsets.keys() >= set(map(str, range(PARTITIONS))), "a partial answer"
        if as_of is None:
            return
        if STREAMS[name] == "event":
            assert as_of == self._event_time(name, offsets), "another time"
        live = self.live(name, offsets, as_of)
        check_centers(answer, live[:, NUMBER], live[:, [X, Y]])


def check_centers(answer: dict, numbers: np.ndarray, points: np.ndarray) -> None:
    assert answer["live_points"] == len(points), "another number of live points"
    if not len(points):
        return
    for center in answer["centers"]:
        (point,) = points[numbers == number_of(center["id"])]
        assert center["coords"] == point.tolist(), "a centre in another place"
    distances, _ = KDTree([center["coords"] for center in answer["centers"]]).query(points)
    assert math.isclose(distances.max(), answer["radius"], rel_tol=1e-9), "another radius"
    assert answer["lower_bound"] <= answer["radius"] <= 2.1 * answer["lower_bound"]
