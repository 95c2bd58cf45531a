"""A stream whose ids arrive unkeyed, keyed and over HTTP, and what it must hold at any moment.

Its events go in rounds. A round names an id at most once and is acknowledged before the next
begins, so the order of an id's records is known. Lifetimes outlast the run.
"""

import math
import random
import threading
import time

import httpx
import msgspec
import numpy as np
from confluent_kafka import Producer

from loadtest.chaos.model import check_centers
from loadtest.chaos.traffic import PRODUCER_CONFIG

NAME = "mixed"
_IDS = 3_000
_ROUND = 300
_OPS = ["insert", "renew", "delete"]
_HTTP = -1  # in place of a partition


class MixedStream:
    """Writes the stream, and remembers where and when each event went."""

    def __init__(self, servers: str, topic: str, urls: list[str]) -> None:
        config = PRODUCER_CONFIG | {"topic.metadata.refresh.interval.ms": 200, "linger.ms": 1}
        config |= {"bootstrap.servers": servers, "sticky.partitioning.linger.ms": 0}
        self._producer = Producer(config)
        self._topic = topic
        self._urls = urls
        self._http = httpx.Client()
        self._draw = random.Random(2)
        self._ids = list(range(_IDS))
        self._fresh_id = _IDS
        self._rows: list[list[float]] = []  # id, op, expiry, x, y, partition, offset, ack time
        self._requests: list[tuple[float, float]] = []  # when each was in doubt

    def write_until(self, over: threading.Event) -> None:
        while not over.wait(0.05):
            way = self._draw.choice(["unkeyed", "unkeyed", "keyed", "http"])
            places = self._draw.sample(range(_IDS), _ROUND)
            rows = [self._new_row(self._ids[place]) for place in places]
            self._rows += rows
            if way == "http":
                self._post(rows, places)
            else:
                self._produce(rows, keyed=way == "keyed")

    def _new_row(self, id: int) -> list[float]:
        (op,) = self._draw.choices(range(3), [6, 2, 2])
        place = [self._draw.uniform(0, 100) for _ in range(2)]
        return [id, op, round(time.time()) + self._draw.randrange(10**5, 10**6), *place]

    @staticmethod
    def _event(row: list[float]) -> dict[str, object]:
        id, op, expiry, x, y = row
        return {
            "stream": NAME,
            "op": _OPS[int(op)],
            "id": id,
            "expires_at": expiry,
            "coords": [x, y],
        }

    def _produce(self, rows: list[list[float]], keyed: bool) -> None:
        for row in rows:
            self._producer.produce(
                self._topic,
                msgspec.json.encode(self._event(row)),
                key=str(row[0]) if keyed else None,
                on_delivery=lambda _, sent, row=row: row.extend(
                    [sent.partition(), sent.offset(), 0]
                ),
            )
        self._producer.flush()

    def _post(self, rows: list[list[float]], places: list[int]) -> None:
        """A request that failed may yet be written, so its ids get no further events."""
        started = time.monotonic()
        body = msgspec.json.encode(list(map(self._event, rows)))
        while True:
            try:
                url = f"{self._draw.choice(self._urls)}/v1/streams/{NAME}/points"
                status = self._http.post(url, content=body, timeout=3).status_code
                assert status in (200, 503), status
            except httpx.TransportError:
                status = 503
            if status == 200:
                break
            if self._ids[places[0]] == rows[0][0]:
                for place in places:
                    self._ids[place] = self._fresh_id
                    self._fresh_id += 1
            time.sleep(0.1)
        self._requests.append((started, time.monotonic()))
        for row in rows:
            row.extend([_HTTP, 0, time.monotonic()])

    def finish(self) -> dict[str, int]:
        """How many events went each way."""
        self._table = np.array(self._rows)
        over_http = int(np.count_nonzero(self._table[:, 5] == _HTTP))
        return {"Kafka": len(self._table) - over_http, "HTTP": over_http}

    def live(self, offsets: dict[str, int], moment: float = math.inf) -> np.ndarray:
        """Rows of id, expiry, x and y: the newest insert, with any later delete or renewal."""
        ids, ops, _, _, _, partitions, own_offsets, acknowledged = self._table.T
        ends = np.array([offsets.get(str(p), 0) for p in range(int(partitions.max()) + 1)])
        known = np.where(
            partitions == _HTTP, acknowledged < moment, own_offsets < ends[partitions.astype(int)]
        )
        latest = np.full((3, self._fresh_id), -1)
        rows = np.flatnonzero(known)
        np.maximum.at(latest, (ops[rows].astype(int), ids[rows].astype(int)), rows)
        inserts, renewals, _ = latest[:, latest[0] > latest[2]]
        live = self._table[inserts][:, [0, 2, 3, 4]]
        live[:, 1] = self._table[np.maximum(inserts, renewals), 2]
        return live

    def check(self, answer: dict, asked: float, answered: float) -> bool:
        """False if a request was in doubt meanwhile, so that the answer cannot be checked."""
        if any(start < answered and asked < end + 0.01 for start, end in self._requests):
            return False
        live = self.live(answer["offsets"], asked)
        check_centers(answer, live[:, 0], live[:, 2:])
        return True
