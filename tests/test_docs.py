"""The docs' commands, events and config files work as written. Python examples are doctests."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from kcenter_service.config.server import Settings
from tests.conftest import need
from tests.harness import eventually, running_service

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def write_files(folder):
    rows = pd.DataFrame({"lon": range(40), "lat": 45, "ttl": 600, "timestamp": 1_700_000_000})
    for name in ("orders.csv", "orders.csv.gz"):
        rows.to_csv(folder / name, index=False)
    rows.to_parquet(folder / "orders.parquet")
    places = pd.DataFrame({"id": range(40), "lon": range(40), "lat": 45})
    places.to_csv(folder / "stations.csv", index=False)
    places[:1].to_csv(folder / "depots.csv", index=False)
    pd.DataFrame(np.eye(5), columns=list("abcde")).to_csv(folder / "minutes.csv", index_label="id")
    people = pd.DataFrame({"age": range(20, 60), "hours": 40, "sex": ["Female", "Male"] * 20})
    people.to_csv(folder / "people.csv", index=False)
    survey = people.assign(race=["Black"] * 10 + ["White"] * 30, job=["cook", None] * 20)
    survey.to_csv(folder / "survey.csv", index=False)
    digits = load_digits(as_frame=True).frame.rename(columns={"target": "label"})
    digits[:300].to_parquet(folder / "digits.parquet")


def run_script(script, folder, service):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "KCENTER_URL": service.url}
    script = script.replace("localhost:8000", service.url)
    script = script.replace("curl ", "curl -sS --fail-with-body ")
    # The feed never ends, so its first line has to do.
    script = re.sub(r"(curl .* -N \S+)", r"grep -m1 'event: snapshot' <(\1 --max-time 60)", script)
    with (folder / "output").open("w+") as output:
        run = subprocess.run(
            ["bash", "-e", "-c", script], cwd=folder, env=environment, stdout=output, stderr=output
        )
        output.seek(0)
        assert run.returncode == 0, output.read()


@pytest.mark.parametrize("page", ["answers", "files", "http", "jobs", "solve"])
def test_commands_succeed(page, tmp_path):
    write_files(tmp_path)
    scripts = blocks(ROOT / f"docs/{page}.md", "sh")
    assert scripts
    with running_service(data_dir=tmp_path / "data") as service:
        if page in ("answers", "solve"):  # they ask about a stream that is there already
            service.publish("orders", *({"lon": x, "lat": 45, "ttl": 900} for x in range(40)))
        for script in scripts:
            run_script(script, tmp_path, service)


def test_the_producer_example_reaches_its_stream(tmp_path, broker):
    need(shutil.which("kcat"), "needs kcat")
    script = blocks(ROOT / "docs/running.md", "sh")[-1]
    script = script.replace("127.0.0.1:9092", broker.servers).replace("kcenter.events", "manual")
    with running_service(data_dir=tmp_path, kafka=broker.servers, topic="manual") as service:
        run_script(script, tmp_path, service)
        eventually(lambda: service.get("orders/points/a17").is_success)


def test_the_events_are_accepted(tmp_path):
    (block,) = blocks(ROOT / "docs/events.md", "json")
    with running_service(data_dir=tmp_path) as service:
        assert service.publish("any", *map(json.loads, block.splitlines()))["accepted"] == 3


def test_config_files_load(tmp_path):
    configs = [block for page in PAGES for block in blocks(page, "toml")]
    assert len(configs) >= 2
    for config in configs:
        (file := tmp_path / "kcenter.toml").write_text(config)
        assert Settings.load(file, {}).kafka


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}
