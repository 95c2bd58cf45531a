"""docker-compose.yml and the Dockerfile, as far as they can be checked without an engine."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from kcenter_service.cli.precompile import precompile
from kcenter_service.peers import is_allowed
from tests.conftest import ROOT
from tests.deploy.tools import output_of, settings_from
from tests.harness import running_service

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
IMAGE_ENVIRONMENT = dict(
    pair.split("=", 1)
    for line in re.findall(r"^ENV (.*)", DOCKERFILE, re.M)
    for pair in shlex.split(line)
)


@pytest.fixture(scope="module")
def services():
    return json.loads(output_of("docker-compose", "config", "--format", "json"))["services"]


@pytest.fixture
def settings(services):
    return {
        name: settings_from(IMAGE_ENVIRONMENT | service["environment"])
        for name, service in services.items()
        if "build" in service
    }


def test_ports_are_on_loopback_images_are_pinned_and_mounted_files_exist(services):
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        for volume in service.get("volumes", ()):
            assert volume["type"] == "volume" or Path(volume["source"]).exists()


def test_the_replicas_share_a_store_and_accept_each_other_and_prometheus(services, settings):
    scrapes = yaml.safe_load((ROOT / "deploy/compose/prometheus.yml").read_text())
    targets = scrapes["scrape_configs"][0]["static_configs"][0]["targets"]
    replicas = {name: each for name, each in settings.items() if each.advertise}
    assert sorted(targets) == sorted(f"{name}:{each.port}" for name, each in replicas.items())
    for name, replica in replicas.items():
        assert urlsplit(replica.advertise).hostname == name
        assert all(is_allowed(other, replica.allowed_peers) for other in replicas)
        assert replica.host_names == replicas.keys()
        (volume,) = services[name]["volumes"]
        assert (volume["source"], volume["target"]) == ("checkpoints", replica.store)
    listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert all(f"//{each.kafka}," in listeners for each in settings.values())


def test_the_published_port_refuses_other_origins_and_rebound_names(settings, tmp_path):
    published = settings["kcenter"]
    assert published.host_names == {"kcenter", "kcenter-2"}
    with running_service(data_dir=tmp_path, allowed_hosts=published.allowed_hosts) as service:

        def status(**headers):
            return service.get(f"{service.url}/v1/streams", headers=headers).status_code

        assert status(host="localhost:8000", origin="http://localhost:8000") == 200
        assert status(host="kcenter:8000") == status(host="KCENTER-2:8000") == 200
        assert status(host="localhost:8000", origin="http://localhost:3000") == 403
        for name in ("rebound.example:8000", "kcenter.rebound.example:8000"):
            assert status(host=name) == status(host=name, origin=f"http://{name}") == 403


def test_the_health_check_passes_only_on_a_service_that_is_ready(tmp_path):
    _, *arguments = json.loads(re.search(r"^HEALTHCHECK .* CMD (.*)", DOCKERFILE, re.M)[1])

    def check():
        environment = os.environ | {"KCENTER_PORT": str(service.base_url.port)}
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True)

    with running_service(data_dir=tmp_path, token="w" * 20) as service:
        assert check().returncode == 0
    assert check().returncode == 1


def test_a_new_process_compiles_nothing_after_precompiling():
    precompile()
    (command,) = re.findall(r"^RUN python (.*precompile)$", DOCKERFILE, re.M)
    said = subprocess.check_output([sys.executable, *command.split()], text=True)
    assert "compiled already" in said
