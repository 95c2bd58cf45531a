"""The dashboards as the files that Compose and the chart provision."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.clustering import clustering
from deploy.grafana.operations import operations

FOLDER = Path(__file__).parents[1] / "helm/kcenter/dashboards"


def rendered() -> dict[str, str]:
    files = {}
    for name, board in (("clustering", clustering()), ("operations", operations())):
        model = json.loads(JSONEncoder().encode(board.build()))
        for number, panel in enumerate(model["panels"], 1):
            panel["id"] = number
        for link in model["links"]:
            del link["placement"]  # the builder's default hides a link in a menu
        files[f"{name}.json"] = json.dumps(model, indent=1, ensure_ascii=False) + "\n"
    return files
