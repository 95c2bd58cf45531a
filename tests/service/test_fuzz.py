"""Generated requests and damaged checkpoints give errors, never a crash."""

import io
import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kcenter_service.checkpoints.file import CorruptCheckpoint, read_checkpoint
from kcenter_service.errors import Conflict
from kcenter_service.events.control import Control
from kcenter_service.log.base import LogBroken
from kcenter_service.streams.images import capture, restore
from tests.harness import running_service
from tests.service.test_events import Bench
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
    bench.feed(Control("configure", "sketch", {"mode": "compact"}), b"bad", events[:300])
    bench.feed([event | {"stream": "sketch"} for event in events if "op" not in event])
    return capture(bench.state, 0)()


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


def damaged_content(data, draw):
    """With checksums that match, as a faulty writer would leave it."""
    members = dict(np.load(io.BytesIO(data)))
    name = draw.choice([*members, *["manifest"] * 20])
    array = members[name]
    if name == "manifest":
        text = json.dumps(damaged_value(json.loads(array.tobytes()), draw))
        members[name] = np.frombuffer(text.encode(), np.uint8)
    elif array.dtype.kind == "i" and array.size and draw.random() < 0.6:
        array.flat[draw.randrange(array.size)] = draw.choice([-1, 0, 5, 10**6, 2**31 - 1])
    else:
        members[name] = draw.choice([array[:-1], array[1:], array[:0], array.T, array * 0.5])
    np.savez(file := io.BytesIO(), **members)
    return file.getvalue()


@pytest.mark.parametrize("damage", [damaged_bytes, damaged_content])
def test_a_damaged_checkpoint_is_refused_or_works(checkpoint, damage):
    draw, refused, more = random.Random(0), 0, Traffic(1).events(1500, timestamp=3000)
    for _ in range(500):
        bench = Bench()
        try:
            restore(bench.state, read_checkpoint(damage(checkpoint, draw)))
        except (CorruptCheckpoint, LogBroken):
            refused += 1
            assert not bench.state.streams
            continue
        if damage is damaged_bytes:
            assert capture(bench.state, 0)()[100:1000] == checkpoint[100:1000]
        for name in list(bench.state.streams):
            bench.feed([event | {"stream": name} for event in more])
            try:
                answer = bench.state.answer(name)
            except Conflict:
                continue
            assert len(answer.solution.ids) <= answer.settings.k
    assert refused > 300
