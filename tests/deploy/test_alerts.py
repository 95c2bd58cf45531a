"""Each alert fires on its fault, and not on the harmless thing that most resembles it."""

from typing import NamedTuple

import pytest
import yaml

from tests.conftest import ROOT
from tests.deploy.tools import ALERTS, promtool_test

(GROUP,) = yaml.safe_load(ALERTS.read_text())["groups"]
RULES = {rule["alert"]: rule for rule in GROUP["rules"]}


def series(name, instance="a", job="kcenter", **labels):
    pairs = (f'{k}="{v}"' for k, v in {"job": job, "instance": instance, **labels}.items())
    return f"{name if name == 'up' else f'kcenter_{name}'}{{{','.join(pairs)}}}"


class Case(NamedTuple):
    """Both run for twenty minutes."""

    fault: dict[str, str]
    harmless: dict[str, str]
    labels: dict[str, str]
    summary: str


PARTITION = {"topic": "t", "partition": "0"}
LAG, NEXT_LAG = (series("consumer_lag", replica, **PARTITION) for replica in "ab")
OFFSET, NEXT_OFFSET = (series("applied_offset", replica, **PARTITION) for replica in "ab")
SAVED, NEXT_SAVED = (series("checkpoint_timestamp_seconds", r, **PARTITION) for r in "ab")
HALTED = series("partition_halted", **PARTITION)
CORRUPT = series("checkpoints_total", outcome="corrupt")
REJECTED = series("events_total", stream="s", outcome="rejected")
INSERTED = series("events_total", "b", stream="s", outcome="inserted")
BUDGET = {series("memory_budget_bytes"): "100x20"}
REPLICA = {"instance": "a"}

CASES = {
    "ReplicaDown": Case(
        {series("up"): "1x10 0x9"},
        {series("up"): "1x18 0 0", series("up", job="other"): "0x20"},
        REPLICA,
        "a cannot be scraped.",
    ),
    "PartitionUnowned": Case(
        {series("partitions", topic="t"): "1x20", LAG: "0x10 stale"},
        {series("partitions", topic="t"): "1x20", LAG: "0x17 stale", NEXT_LAG: "_x19 0 0"},
        {"topic": "t"},
        "Some partitions have no owner, so queries get 503.",
    ),
    "LogUnreachable": Case(
        {series("log_reachable"): "1x10 0x9"},
        {series("log_reachable"): "1x19 0"},
        REPLICA,
        "a gets no answer from Kafka.",
    ),
    "PartitionHalted": Case(
        {HALTED: "0x10 1x9"},
        {HALTED: "0x19 1"},
        PARTITION,
        "Partition 0 of t cannot be taken over, so queries get 503.",
    ),
    "PartitionStalled": Case(
        {LAG: "3x20", OFFSET: "500x20"},
        {LAG: "0x19 3", OFFSET: "500x20"},
        PARTITION,
        "Partition 0 of t has records waiting, and applies none.",
    ),
    "Lagging": Case(
        {
            LAG: "200x14 stale",
            OFFSET: "0+100x14 stale",
            NEXT_LAG: "_x15 200x5",
            NEXT_OFFSET: "_x15 1500+100x5",
        },
        {LAG: "50000x20", OFFSET: "0+1000000x20"},
        PARTITION,
        "Partition 0 of t is over a minute behind.",
    ),
    "CheckpointsStale": Case(
        {SAVED: "0+60x5 300x14"},
        {SAVED: "0x20", NEXT_SAVED: "0+60x20"},
        PARTITION,
        "Partition 0 of t has had no checkpoint for ten minutes.",
    ),
    "CheckpointCorrupt": Case(
        {CORRUPT: "1x20"},
        {CORRUPT: "0x20", series("checkpoints_total", outcome="written"): "0+2x20"},
        REPLICA | {"outcome": "corrupt"},
        "a passed over a corrupt checkpoint.",
    ),
    "Rejections": Case(
        {REJECTED: "0+10x20", INSERTED: "0+100x20"},
        {REJECTED: "0+10x20", INSERTED: "0+1000x20"},
        {"stream": "s"},
        "Over 5% of the events for s are rejected.",
    ),
    "MemoryBudget": Case(
        BUDGET | {series("memory_used_bytes"): "85x20"},
        BUDGET | {series("memory_used_bytes"): "70x17 85x2"},
        REPLICA,
        "a has used over 80% of its memory budget.",
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_an_alert_fires_on_its_fault_only_and_is_documented(name, tmp_path):
    case, rule = CASES[name.removeprefix("Kcenter")], RULES[name]
    alert = {
        "exp_labels": {"job": "kcenter"} | case.labels | rule["labels"],
        "exp_annotations": rule["annotations"] | {"summary": case.summary},
    }
    for inputs, expected in ((case.fault, [alert]), (case.harmless, [])):
        check = {"alertname": name, "eval_time": "20m", "exp_alerts": expected}
        result = promtool_test(tmp_path, inputs, alert_rule_test=[check])
        assert result.returncode == 0, result.stdout + result.stderr
    assert f"`{name}`" in (ROOT / "docs/deploying.md").read_text()
