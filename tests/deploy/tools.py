"""The deployment's files, and the programs that read them."""

import json
import os
import re
import shutil
import subprocess
from unittest import mock

import yaml

from kcenter_service.config.server import Settings
from tests.conftest import ROOT, need

CHART = ROOT / "deploy/helm/kcenter"
ALERTS = CHART / "alerts.yml"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in CHART.glob("dashboards/*.json")}


def tool(name):
    path = shutil.which(name) or shutil.which(name, path=ROOT / ".cache/deploy-tools/bin")
    need(path, f"needs {name} (docs/deploying.md)")
    return path


def attempt(name, *arguments):
    return subprocess.run([tool(name), *arguments], cwd=ROOT, capture_output=True, text=True)


def output_of(name, *arguments):
    result = attempt(name, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def queries(dashboard, stream):
    """By panel and legend, with the variables filled in as Grafana would."""
    variables = {"$job": "kcenter", "$stream": stream, "$__rate_interval": "1m"}
    return {
        (panel["title"], target["legendFormat"]): re.sub(
            r"\$\w+", lambda match: variables[match[0]], target["expr"]
        )
        for panel in DASHBOARDS[dashboard]["panels"]
        for target in panel.get("targets", ())
    }


def promtool_test(folder, series, **checks):
    """`series` has a sample a minute, in promtool's notation."""
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, **checks}
    (folder / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [test]}))
    return attempt("promtool", "test", "rules", folder / "test.yml")


def settings_from(environment):
    """Fails on a KCENTER_* variable that the service would ignore."""
    with mock.patch.dict(os.environ, environment, clear=True):
        settings = Settings()
    given = {*settings.model_fields_set, "url"}
    given |= {f"defaults_{name}" for name in settings.defaults.model_fields_set}
    named = {name for name in environment if name.startswith("KCENTER_")}
    assert named <= {f"KCENTER_{name.upper()}" for name in given}
    return settings
