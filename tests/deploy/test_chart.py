"""The Helm chart's output."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from kcenter_service.log.base import HANDOVER_S
from kcenter_service.peers import is_allowed
from tests.deploy.tools import ALERTS, CHART, DASHBOARDS, attempt, output_of, settings_from

VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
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
    "kafka.certSecret": "client",
    "ipv6": True,
    "settings.memory_budget": 3_000_000_000,
    "settings.defaults_ttl": 600,
    "settings.kafka_tls": True,
    "serviceMonitor.enabled": True,
    "serviceMonitor.labels.release": "monitoring",
    "alerts.enabled": True,
    "dashboards.enabled": True,
}
RECREATE = {"type": "Recreate"}
ROLLING = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}


def flags(values):
    return [f"--set-json={name}={json.dumps(value)}" for name, value in values.items()]


def render(values, *more):
    text = output_of("helm", "template", "live", CHART, "--namespace=maps", *flags(values), *more)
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
    secrets = {v["name"]: v["secret"]["secretName"] for v in pod["volumes"] if "secret" in v}
    assert secrets == {"kafka-ca": "authority", "kafka-cert": "client"}
    for variable, volume, key in [
        ("KCENTER_KAFKA_CA", "kafka-ca", "ca.crt"),
        ("KCENTER_KAFKA_CERT", "kafka-cert", "tls.crt"),
        ("KCENTER_KAFKA_KEY", "kafka-cert", "tls.key"),
    ]:
        assert environment[variable] == f"{mounts[volume]}/{key}"
        (tmp_path / key).touch()
        environment[variable] = str(tmp_path / key)
    settings = settings_from(environment)
    assert (settings.host, settings.advertise) == ("::", "http://[fd00::3]:8000")
    assert (settings.memory_budget, settings.defaults.ttl) == (3_000_000_000, 600)
    assert (settings.kafka_cert.name, settings.kafka_key.name) == ("tls.crt", "tls.key")
    assert settings.store == mounts["store"]


@pytest.mark.parametrize(
    ("written", "tag"),
    [("20270104", "20270104"), ("0", "0"), ("1.5", "1.5"), ('"1.10"', "1.10"), ("null", VERSION)],
)
def test_an_image_tag_comes_out_as_it_was_written(written, tag, tmp_path):
    (tmp_path / "values.yaml").write_text(f"image: {{tag: {written}}}")
    pod = pod_of(render(LEAST, f"--values={tmp_path / 'values.yaml'}"))
    images = {container["image"] for container in pod["initContainers"] + pod["containers"]}
    assert images == {f"registry.example/kcenter:{tag}"}


@pytest.mark.parametrize("number", [0, 20270104, 202701041342])
def test_a_number_where_text_belongs_is_the_same_as_its_digits(number):
    def values(given):
        names = ["image.repository", "image.tag", "tokenSecret", "serviceAccountName"]
        names += ["store.claim", "store.secret", "kafka.servers", "kafka.secret", "kafka.caSecret"]
        names += ["kafka.certSecret", "settings.topic", "podAnnotations.build", "nodeSelector.pool"]
        names += [f"{part}.labels.team" for part in ("serviceMonitor", "alerts", "dashboards")]
        lists = {"image.pullSecrets": [{"name": given}], "tolerations": [{"value": given}]}
        return MOST | dict.fromkeys(names, given) | lists

    objects = render(values(number))
    assert objects == render(values(str(number)))
    assert pod_of(objects)["nodeSelector"] == {"pool": str(number)}
    assert pod_of(objects)["imagePullSecrets"] == [{"name": str(number)}]


def test_a_number_where_one_belongs_stays_whole():
    toleration = {"key": "spot", "operator": "Exists", "tolerationSeconds": 31_536_000}
    pod = pod_of(render(LEAST | {"tolerations": [toleration], "resources.limits.memory": 4 << 30}))
    assert pod["tolerations"] == [toleration]
    assert repr(pod["containers"][0]["resources"]["limits"]["memory"]) == "4294967296"


@contextlib.contextmanager
def cluster_running(version, folder):
    """Helm's flags for a stand-in API server, where the release has this version or is absent."""

    def resources(group, *kinds):
        each = [{"name": f"{k.lower()}s", "kind": k, "namespaced": True} for k in kinds]
        return {"kind": "APIResourceList", "groupVersion": group, "resources": each}

    groups = [
        {"name": name, "versions": [{"groupVersion": f"{name}/v1", "version": "v1"}]}
        for name in ("apps", "policy")
    ]
    pages = {
        "/version": {"major": "1", "minor": "30", "gitVersion": "v1.30.0"},
        "/api": {"kind": "APIVersions", "versions": ["v1"]},
        "/apis": {"kind": "APIGroupList", "groups": groups},
        "/api/v1": resources("v1", "Service"),
        "/apis/apps/v1": resources("apps/v1", "Deployment"),
        "/apis/policy/v1": resources("policy/v1", "PodDisruptionBudget"),
    }
    if version is not None:
        labels = {"app.kubernetes.io/version": version, "app.kubernetes.io/managed-by": "Helm"}
        release = {"meta.helm.sh/release-name": "live", "meta.helm.sh/release-namespace": "maps"}
        pages["/apis/apps/v1/namespaces/maps/deployments/live-kcenter"] = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "live-kcenter", "labels": labels, "annotations": release},
        }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(self.path.partition("?")[0])
            self.send_response(200 if page else 404)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(page).encode() if page else b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        config = {
            "clusters": [{"name": "stand-in", "cluster": {"server": address}}],
            "contexts": [{"name": "stand-in", "context": {"cluster": "stand-in"}}],
            "current-context": "stand-in",
        }
        (folder / "kubeconfig").write_text(yaml.safe_dump(config))
        try:
            yield (
                f"--kubeconfig={folder / 'kubeconfig'}",
                f"--kube-apiserver={address}",
                "--dry-run=server",
                "--disable-openapi-validation",
            )
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("running", "chosen", "expected"),
    [
        (None, "", ROLLING),
        ("0.2.0", "", RECREATE),
        ("0.2.0", None, RECREATE),  # --reuse-values leaves out what is new in values.yaml
        ("0.3.0", "", RECREATE),
        ("0.4.0", "", RECREATE),
        ("0.5.0", "", ROLLING),
        ("0.20.0", "", ROLLING),
        ("0.5.0", "Recreate", RECREATE),
        ("0.2.0", "RollingUpdate", ROLLING),
    ],
)
def test_only_an_upgrade_from_before_0_5_stops_every_pod_first(running, chosen, expected, tmp_path):
    with cluster_running(running, tmp_path) as cluster:
        objects = render(LEAST | {"strategy": chosen}, *cluster)
    assert objects["Deployment"]["spec"]["strategy"] == expected


@pytest.mark.parametrize(("chosen", "expected"), [("", ROLLING), ("Recreate", RECREATE)])
def test_without_a_cluster_the_value_decides_the_strategy(chosen, expected):
    deployment = render(LEAST | {"strategy": chosen})["Deployment"]
    assert deployment["spec"]["strategy"] == expected
    assert deployment["metadata"]["labels"]["app.kubernetes.io/version"] == VERSION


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
    [
        *((name, "") for name in LEAST),
        ("store.claim", "too"),
        ("settings.token", "in-the-open"),
        ("settings.kafka_key", "/not/mounted"),
        ("strategy", "recreate"),
    ],
)
def test_a_missing_or_clashing_value_is_named(name, value):
    result = attempt("helm", "template", CHART, *flags(LEAST | {name: value}))
    assert result.returncode == 1
    assert name in result.stderr
