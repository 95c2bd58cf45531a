"""The docs' commands, events and config files work as written. Python examples are doctests."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_digits

from kcenter_service.config.server import Settings
from tests.harness import running_service

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def write_files(folder):
    rows = pd.DataFrame({"lon": range(40), "lat": 45, "ttl": 600, "timestamp": 1_700_000_000})
    for name in ("orders.csv", "orders.csv.gz"):
        rows.to_csv(folder / name, index=False)
    rows.to_parquet(folder / "orders.parquet")
    people = pd.DataFrame({"age": range(20, 60), "hours": 40, "sex": ["Female", "Male"] * 20})
    people.to_csv(folder / "people.csv", index=False)
    survey = people.assign(race=["Black"] * 10 + ["White"] * 30, job=["cook", None] * 20)
    survey.to_csv(folder / "survey.csv", index=False)
    digits = load_digits(as_frame=True).frame.rename(columns={"target": "label"})
    digits[:300].to_parquet(folder / "digits.parquet")


@pytest.mark.parametrize("page", ["docs/files.md", "docs/jobs.md"])
def test_commands_succeed(page, tmp_path):
    write_files(tmp_path)
    scripts = [block for block in blocks(ROOT / page, "sh") if re.match("kcenter|curl", block)]
    assert scripts
    with running_service(data_dir=tmp_path / "data") as service:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "KCENTER_URL": service.url}
        for script in scripts:
            script = script.replace("localhost:8000", service.url)
            script = script.replace("curl ", "curl -sS --fail-with-body ")
            run = subprocess.run(
                ["bash", "-e", "-c", script], cwd=tmp_path, env=environment, capture_output=True
            )
            assert run.returncode == 0, (run.stdout + run.stderr).decode()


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
