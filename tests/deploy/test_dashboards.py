"""The dashboards' files, and their queries on a real Prometheus that scrapes two replicas."""

import contextlib
import math
import subprocess
import sys

import httpx
import pytest
import yaml

from deploy.grafana.files import FOLDER, rendered
from kcenter_service.cli.simulate import COMPACT, FULL
from tests.broker.kafka import free_port
from tests.conftest import ROOT
from tests.deploy.tools import ALERTS, DASHBOARDS, promtool_test, queries, tool
from tests.harness import eventually
from tests.processes import Process

TOKEN, READ_TOKEN = "w" * 20, "r" * 20


def test_the_files_are_those_that_the_source_gives():
    files = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.iterdir()}
    assert files == rendered(), "run `python -m deploy.grafana`"


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_have_a_unit_a_reading_and_a_place_of_their_own(name):
    cells = []
    for panel in DASHBOARDS[name]["panels"]:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        cells += [(x + i, y + j) for i in range(width) for j in range(height)]
        if panel["type"] != "row":
            assert panel["description"]
            assert panel["fieldConfig"]["defaults"]["unit"]
    assert len(cells) == len(set(cells))
    assert max(cells)[0] < 24


def test_nothing_counts_twice_while_two_replicas_report_at_a_handover(tmp_path):
    stream = {"radius": 6, "lower_bound": 4, "stored_points": 90, "levels": 3, "k": 2}
    gauges = [(name, 'stream="s"', value) for name, value in (stream | {"disorder": 8}).items()]
    gauges += [("consumer_lag", 'partition="0"', 7), ("consumer_lag", 'partition="1"', 2)]
    series = {
        f'kcenter_{name}{{job="kcenter", instance="{replica}", {label}}}': str(value)
        for name, label, value in gauges
        for replica in "ab"
    }
    expected = {
        ("Radius against its lower bound", "radius"): 6,
        ("Radius ÷ lower bound", "ratio"): 1.5,
        ("Stored points against k+H", "stored"): 90,
        ("Stored points against k+H", "levels × (k+H)"): 30,
        ("Input lag now", "Input lag now"): 9,
    }
    known = queries("clustering", "s") | queries("operations", "s")
    checks = [
        {"expr": known[key], "eval_time": "0m", "exp_samples": [{"labels": "{}", "value": value}]}
        for key, value in expected.items()
    ]
    result = promtool_test(tmp_path, series, promql_expr_test=checks)
    assert result.returncode == 0, result.stdout + result.stderr


def test_inputs_and_the_stream_log_are_counted_apart_and_faults_show(tmp_path):
    log, bound = "t.streams", "video.streams"
    series = {}

    def report(replica, name, values, **labels):
        labels |= {"job": "kcenter", "instance": replica}
        pairs = ",".join(f'{key}="{value}"' for key, value in labels.items())
        series[f"kcenter_{name}{{{pairs}}}"] = values

    for replica, suspended, unreachable in (("a", 2, 0), ("b", 3, 2)):
        report(replica, "log_reachable", "1x2", topic=log)
        report(replica, "suspended_streams", f"{suspended}x2")
        report(replica, "unreachable_peers", f"{unreachable}x2")
        for topic, count in {log: 3, "t": 2, bound: 3}.items():
            report(replica, "partitions", f"{count}x2", topic=topic)
    # Nobody has the last partition of the log, or of the bound topic. None is for a halted one.
    for replica, topic, partition, lag in [
        ("a", log, 0, 5),
        ("b", log, 1, 2),
        ("a", "t", 0, 700),
        ("a", "t", 1, None),
        ("a", bound, 0, 40),
        ("b", bound, 1, None),
    ]:
        place = {"topic": topic, "partition": partition}
        report(replica, "partition_halted", f"{int(lag is None)}x2", **place)
        if lag is not None:
            report(replica, "consumer_lag", f"{lag}x2", **place)
    report("a", "uncopied_rejections_total", "0+120x2")

    expected = {
        "Input lag now": {"": 740},
        "Stream log lag now": {"": 7},
        "Partitions not served": {"": 1},
        "Inputs stuck": {"": 3},
        "Streams suspended": {"": 5},
        "Replicas cut off": {"": 1},
        "Rejected copies dropped": {"": 2},
        "Stuck input partitions": {'topic="t"': 1, f'topic="{bound}"': 1},
        "Halted stream log partitions": {f'topic="{log}"': 0},
        "Input partitions per replica": {'instance="a"': 3, 'instance="b"': 1},
        "Stream log partitions per replica": {'instance="a"': 1, 'instance="b"': 1},
    }
    known = {title: query for (title, _), query in queries("operations", ".*").items()}
    checks = [
        {
            "expr": known[title].replace("[1m]", "[2m]"),  # to hold two samples
            "eval_time": "2m",
            "exp_samples": [{"labels": f"{{{k}}}", "value": v} for k, v in samples.items()],
        }
        for title, samples in expected.items()
    ]
    result = promtool_test(tmp_path, series, promql_expr_test=checks)
    assert result.returncode == 0, result.stdout + result.stderr


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def running_prometheus(folder, replicas):
    """With Compose's configuration, and the chart's token. Gives a function that runs a query."""
    config = yaml.safe_load((ROOT / "deploy/compose/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(ALERTS)]
    config["scrape_configs"][0] |= {
        "static_configs": [{"targets": [r.url.removeprefix("http://") for r in replicas]}],
        "authorization": {"credentials": READ_TOKEN},
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [tool("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    command += [f"--web.listen-address={address}", "--log.level=warn"]

    def values(query):
        with contextlib.suppress(httpx.TransportError):
            response = client.get("/api/v1/query", params={"query": query})
            if response.status_code != 503:
                assert response.is_success, response.text
                found = [float(row["value"][1]) for row in response.json()["data"]["result"]]
                return sorted(filter(math.isfinite, found))
        return []

    with running(command, cwd=folder), httpx.Client(base_url=f"http://{address}") as client:
        yield values


@pytest.fixture
def replicas(kafka):
    tool("prometheus")
    settings = kafka | {"token": TOKEN, "read_token": READ_TOKEN, "checkpoint_interval": 1}
    with contextlib.ExitStack() as stack:
        pair = [stack.enter_context(Process(**settings)) for _ in range(2)]
        for replica in pair:
            replica.headers["authorization"] = f"Bearer {TOKEN}"
            replica.start()
            stack.callback(replica.kill)
        yield pair


def test_every_query_has_data_and_two_replicas_add_up(replicas, tmp_path):
    first, second = replicas
    operations, full = queries("operations", ".*"), queries("clustering", FULL)
    compact = queries("clustering", COMPACT)
    del compact["Stored points against k+H", "live"]
    waiting = {*operations.values(), *full.values(), *compact.values()}
    producer = [sys.executable, "-m", "kcenter_service.cli.simulate"]

    with running_prometheus(tmp_path, replicas) as values:

        def shown(panel, board=operations):
            return [v for (title, _), q in board.items() if title == panel for v in values(q)]

        def shares():
            return shown("Input partitions per replica"), shown("Stream log partitions per replica")

        for replica in replicas:
            replica.wait_until_ready()
        eventually(lambda: shares() == ([2, 2], [2, 2]))
        with running(producer, env=first.environment), contextlib.suppress(AssertionError):
            eventually(lambda: waiting.difference_update([*filter(values, waiting)]) or not waiting)
        assert not waiting

        def agree():
            """With the service's own answers, now that nothing arrives."""
            answer, rejected = first.centers(FULL), second.ok("GET", f"{FULL}/rejected")["rejected"]
            live = values(full["Stored points against k+H", "live"])
            figures = shown("Radius against its lower bound", full), live
            expected = [answer["radius"], answer["lower_bound"]], [answer["live_points"]]
            return (
                figures == expected
                and len(shown("Rejections by reason")) == len({r["field"] for r in rejected}) > 0
            )

        eventually(agree)
        assert shown("k", full) == shown("k", compact) == [10]
        assert shown("Replicas") == [2]
        assert shown("Partitions not served") == shown("Alerts firing") == [0]
        assert shown("Inputs stuck") == shown("Streams suspended") == [0]
        assert shown("Replicas cut off") == shown("Rejected copies dropped") == [0]
        eventually(lambda: shown("Input lag") == shown("Stream log lag") == [0] * 4)

        second.kill()
        eventually(lambda: shares() == ([4], [4]) and shown("k", full) == [10])
        assert shown("Replicas") == [1]
