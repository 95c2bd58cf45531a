"""The Helm chart's output."""

import json

import pytest
import yaml

from kcenter_service.log.base import HANDOVER_S
from kcenter_service.peers import is_allowed
from tests.deploy.tools import ALERTS, CHART, DASHBOARDS, attempt, output_of, settings_from

LEAST = {
    "image.repository": "registry.example/kcenter",
    "kafka.servers": "kafka:9092",
    "tokenSecret": "tokens",
    "store.url": "s3://bucket/kcenter",
}
MOST = LEAST | {
    "store.url": "",
    "store.claim": "checkpoints",
    "store.secret": "aws",
    "kafka.secret": "sasl",
    "kafka.caSecret": "authority",
    "ipv6": True,
    "settings.memory_budget": 3_000_000_000,
    "settings.defaults_ttl": 600,
    "settings.kafka_tls": True,
    "serviceMonitor.enabled": True,
    "serviceMonitor.labels.release": "monitoring",
    "alerts.enabled": True,
    "dashboards.enabled": True,
}


def flags(values):
    return [f"--set-json={name}={json.dumps(value)}" for name, value in values.items()]


def render(values):
    text = output_of("helm", "template", "live", CHART, "--namespace=maps", *flags(values))
    return {document["kind"]: document for document in yaml.safe_load_all(text)}


def pod_of(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


def environment_of(pod, address):
    """As the kubelet would make it."""
    environment = {}
    for variable in pod["containers"][0]["env"]:
        match variable:
            case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                value = address
            case {"valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}:
                value = f"the {key} in {secret}"
            case _:
                value = variable["value"]
                for earlier, text in environment.items():
                    value = value.replace(f"$({earlier})", text)
        environment[variable["name"]] = value
    return environment


@pytest.mark.parametrize("values", [LEAST, MOST])
def test_it_lints_and_every_mount_has_its_volume(values):
    output_of("helm", "lint", "--strict", CHART, *flags(values))
    pod = pod_of(render(values))
    containers = pod["initContainers"] + pod["containers"]
    mounted = {mount["name"] for container in containers for mount in container["volumeMounts"]}
    assert mounted == {volume["name"] for volume in pod["volumes"]}


def test_a_pod_has_what_a_replica_needs():
    objects = render(LEAST)
    assert objects.keys() == {"Deployment", "Service", "PodDisruptionBudget"}
    pod = pod_of(objects)
    settings = settings_from(environment_of(pod, "10.1.2.3"))
    assert settings.own_url(settings.port) == "http://10.1.2.3:8000"
    assert is_allowed("10.1.2.4", settings.allowed_peers)
    assert (settings.host, settings.store) == ("0.0.0.0", "s3://bucket/kcenter")
    assert settings.token is not None
    assert pod["enableServiceLinks"] is False
    assert pod["terminationGracePeriodSeconds"] > 5 + 10 + HANDOVER_S
    labels = objects["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert objects["Service"]["spec"]["selector"] == labels


def test_every_option_gives_settings_that_load(tmp_path):
    pod = pod_of(render(MOST))
    environment = environment_of(pod, "fd00::3")
    mounts = {mount["name"]: mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    assert environment["KCENTER_KAFKA_CA"] == f"{mounts['kafka-ca']}/ca.crt"
    (tmp_path / "ca.crt").touch()
    environment["KCENTER_KAFKA_CA"] = str(tmp_path / "ca.crt")
    settings = settings_from(environment)
    assert (settings.host, settings.advertise) == ("::", "http://[fd00::3]:8000")
    assert (settings.memory_budget, settings.defaults.ttl) == (3_000_000_000, 600)
    assert settings.store == mounts["store"]


def test_monitoring_has_the_shared_files_and_only_the_read_token():
    objects = render(MOST)
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load(ALERTS.read_text())
    boards = {name: json.loads(text) for name, text in objects["ConfigMap"]["data"].items()}
    assert boards == {f"kcenter-{name}.json": board for name, board in DASHBOARDS.items()}
    monitor = objects["ServiceMonitor"]
    assert monitor["metadata"]["labels"]["release"] == "monitoring"
    selected = monitor["spec"]["selector"]["matchLabels"]
    assert selected.items() <= objects["Service"]["metadata"]["labels"].items()
    (endpoint,) = monitor["spec"]["endpoints"]
    assert endpoint["authorization"]["credentials"] == {"name": "tokens", "key": "read-token"}
    assert {"targetLabel": "job", "replacement": "maps/live-kcenter"} in endpoint["relabelings"]


@pytest.mark.parametrize(
    ("name", "value"),
    [*((name, "") for name in LEAST), ("store.claim", "too"), ("settings.token", "in-the-open")],
)
def test_a_missing_or_clashing_value_is_named(name, value):
    result = attempt("helm", "template", CHART, *flags(LEAST | {name: value}))
    assert result.returncode == 1
    assert name in result.stderr
