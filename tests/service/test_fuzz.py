"""Generated requests and damaged checkpoints give errors, never a crash."""

import random
import subprocess
import sys
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from kcenter_service.events.places import PlaceList
from kcenter_service.events.records import Configure
from kcenter_service.log.base import LogBroken, Outgoing
from kcenter_service.recovery.checkpoint import Checkpoint, CorruptCheckpoint, freeze
from tests.bench import Bench
from tests.harness import running_service
from tests.traffic import Traffic

ODD_VALUES = [None, -1, 0, 2**63, 1e308, "", "x", "999", [], {}, True]


def test_schemathesis_finds_no_server_error(tmp_path):
    with running_service(data_dir=tmp_path) as service:
        service.publish("orders", {"id": "a", "lon": 1, "lat": 2, "ttl": 600})
        checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
        command = [Path(sys.executable).with_name("schemathesis"), "run", "--checks", checks]
        command += ["--seed", "1", "--max-examples", "15", "--request-timeout", "30"]
        # The feed never ends, by design.
        command += ["--exclude-operation-id", "follow_changes", f"{service.url}/openapi.json"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.fixture(scope="module")
def checkpoint():
    bench, events = Bench(clock="event", k=3), Traffic(0, ids=60).events(1700)
    bench.append(Configure("sketch", {"mode": "compact"}))
    bench.feed(b"bad", events[:300])
    sites = PlaceList.of("sites", [event["coords"] for event in events[:9] if "coords" in event])
    bench.append(Configure("vans", {"metric": "euclidean"}, places={"sites": sites}))
    bench.feed([event | {"stream": "vans"} for event in events[:30]])
    bench.answer("vans")
    bench.feed([event | {"stream": "sketch"} for event in events if "op" not in event])
    _, data = freeze(bench.partition, {})()
    return bytes(data)


def damaged_bytes(data, draw):
    at, size = draw.randrange(len(data)), draw.choice([1, 1, 8, 500])
    if draw.random() < 0.5:  # where the headers are
        at = draw.choice([draw.randrange(300), len(data) - 1 - draw.randrange(1500)])
    middle = draw.choice([b"", draw.randbytes(size), b"\xff" * size, bytes(size)])
    return data[:at] + middle + draw.choice([data[at + size :]] * 5 + [b""])


def damaged_value(value, draw):
    if not isinstance(value, dict | list) or not value or draw.random() < 0.1:
        return draw.choice(ODD_VALUES)
    key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = damaged_value(value[key], draw)
    return value


def damaged_document(packed, draw):
    """With a wrong value in its manifest, or in one of its arrays."""
    end = 8 + int.from_bytes(packed[:8])
    manifest, arrays = packed[8:end], bytearray(packed[end:])
    if draw.random() < 0.6:
        manifest = msgspec.msgpack.encode(damaged_value(msgspec.msgpack.decode(manifest), draw))
    else:
        at = draw.randrange(len(arrays) - 8)
        arrays[at : at + 4] = np.int32(draw.choice([-1, 0, 5, 10**6, 2**31 - 1])).tobytes()
    return len(manifest).to_bytes(8) + manifest + arrays


def damaged_content(data, draw):
    """With a checksum that matches, as a faulty writer would leave it."""
    content = damaged_document(data[27:], draw)
    return data[:23] + zlib.crc32(content).to_bytes(4) + content


@pytest.mark.parametrize(
    ("damage", "least_refused"), [(damaged_bytes, 400), (damaged_content, 150)]
)
def test_a_damaged_checkpoint_is_refused_or_works(checkpoint, damage, least_refused):
    draw, refused, more = random.Random(0), 0, Traffic(1).events(1500, timestamp=3000)
    for _ in range(500):
        bench, damaged = Bench(), damage(checkpoint, draw)
        try:
            restored = Checkpoint.from_bytes(damaged).restore_streams()
        except CorruptCheckpoint, LogBroken:
            refused += 1
            continue
        assert damage is damaged_content or damaged == checkpoint
        for name, stream in restored.streams.items():
            bench.partition.add(stream)
            bench.feed([event | {"stream": name} for event in more])
            answer = bench.answer(name)
            assert len(answer.solution.ids) <= answer.settings.k
    assert refused > least_refused


def test_a_damaged_record_in_the_stream_log_stops_no_other_stream():
    draw, bench = random.Random(0), Bench(clock="event")
    events = Traffic(0).events(20, stream="a") + Traffic(1).events(20, stream="b")
    (sound,) = bench.route(bench.new_route(0), bench.produce(events))
    for _ in range(1000):
        bench = Bench(partitions=2, clock="event")
        bench.append(Outgoing(0, damaged_document(sound.value, draw), sound.headers))
        bench.feed(
            {"stream": "other", "id": 1, "coords": [1], "timestamp": 1, "ttl": 5}, partition=1
        )
        assert bench.ids("other") == {1}
