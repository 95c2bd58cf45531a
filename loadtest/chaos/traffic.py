"""Moves, renewals and deletes on three streams, one JSON event per record.

An id stays on one partition, so its events count in their order there, also the stale ones.
"""

import threading
import time
from collections.abc import Iterator

import msgspec
import numpy as np
from confluent_kafka import Producer

# They are on three different partitions of the stream log.
STREAMS = {"events-a": "event", "events-b": "event", "wall": "wall"}
LONGEST_WALL_LIFETIME_S = 20
PARTITIONS = 6
PRODUCER_CONFIG = {
    "enable.idempotence": True,
    "linger.ms": 20,
    "message.timeout.ms": 0,
    "log_level": 0,
}
_IDS = 60_000
_CHUNK = 2_000


def _events(first: int, random: np.random.Generator) -> Iterator[dict[str, object]]:
    names = random.choice(list(STREAMS), _CHUNK).tolist()
    numbers, draws = (
        random.integers(_IDS, size=_CHUNK).tolist(),
        random.random((_CHUNK, 5)).tolist(),
    )
    for tick, (name, number, draw) in enumerate(zip(names, numbers, draws, strict=True), first):
        kind, life, late, x, y = draw
        event = {"stream": name, "id": number if number % 2 else f"order-{number}"}
        if STREAMS[name] == "event":
            # A few are stamped earlier than the point that they would replace.
            event |= {"timestamp": tick - 50_000 * (late < 0.02), "expires_at": tick + life * 4e5}
        else:
            soon = time.time() + life * LONGEST_WALL_LIFETIME_S
            event["expires_at"] = "never" if late < 0.1 else soon
        if kind < 0.1:
            yield event | {"op": "delete"}
        elif kind < 0.3:
            yield event | {"op": "renew"}
        else:
            yield event | {"coords": [x * x * 100, y * 100]}


def produce(servers: str, topic: str, count: int, allowed: threading.Semaphore) -> None:
    """`allowed` is released once for every fiftieth of the events."""
    producer = Producer({"bootstrap.servers": servers, **PRODUCER_CONFIG})
    random, share = np.random.default_rng(0), count // 50
    for first in range(0, count, _CHUNK):
        if first % share < _CHUNK:
            allowed.acquire()
        for event in _events(first, random):
            partition = int(str(event["id"]).removeprefix("order-")) % PARTITIONS
            producer.produce(topic, msgspec.json.encode(event), partition=partition)
        while len(producer) > 50_000:
            producer.poll(0.1)
        time.sleep(0.08)
    producer.flush()
