"""`kcenter plan`."""

import argparse
import sys
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

from kcenter_service.cli.client import StreamClient
from kcenter_service.cli.solved import solved_report, witness_table
from kcenter_service.cli.tables import AMONG, UNITS, aligned, amount, counted, moment

_QUESTION = ("k", "radius", "at", "effort", "certificate")


def run(arguments: argparse.Namespace) -> None:
    query = {name: value for name in _QUESTION if (value := getattr(arguments, name)) is not None}
    with closing(StreamClient(arguments.url, arguments.stream)) as client:
        response = client.ask(f"/plan?{urlencode(query)}")
    if arguments.json:
        sys.stdout.buffer.write(response.content + b"\n")
        return
    plan = response.json()
    points = counted(plan["live_points"], "live point")
    if plan["at"] is not None:
        points = f"At {moment(plan['at'])}: {points}"
    if not plan["live_points"]:
        print(points)
    elif len(plan["options"]) == 1:
        print(solved_report(plan["options"][0], points, plan["metric"], arguments.radius))
    else:
        print(_range_report(plan, points))


def _range_report(plan: dict[str, Any], points: str) -> str:
    unit = UNITS.get(plan["metric"], "")
    options = plan["options"]
    rows = [["k", "radius", "lower bound"]]
    for option in options:
        radii = (amount(option[name]) + unit for name in ("radius", "lower_bound"))
        rows.append([str(option["k"]), *radii])
    proofs = filter(None, (witness_table(option, plan["metric"]) for option in options))
    line = f"{points}; the bounds hold for centres {AMONG[options[0]['placement']]}"
    return "\n\n".join([*proofs, aligned(rows), line])
