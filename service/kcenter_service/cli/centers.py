"""`kcenter centers`."""

import argparse
import json
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from kcenter_service.cli.client import StreamClient
from kcenter_service.cli.output import printing

_SHOWN_COORDINATES = 4
UNITS = {"haversine": " m", "cosine": " rad"}


def moment(seconds: float | str) -> str:
    try:
        return f"{datetime.fromtimestamp(float(seconds), UTC):%Y-%m-%d %H:%M:%S}Z"
    except (ValueError, OverflowError, OSError):
        return str(seconds)


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"


def summary(answer: dict[str, Any], metric: str | None) -> str:
    if not answer["centers"]:
        return "no live points"
    radius, bound, unit = answer["radius"], answer["lower_bound"], UNITS.get(metric or "", "")
    proof = "the best possible"
    if radius > bound > 0:
        proof = f"at most {radius / bound:.2f}x the best possible (≥ {amount(bound)}{unit})"
    count = "compact" if answer["live_points"] is None else f"{answer['live_points']:,} live points"
    if answer["outliers"]:
        count += f" ({len(answer['outliers'])} ignored)"
    return f"{count}, radius {amount(radius)}{unit}, {proof}"


def printable(id: int | str) -> str:
    """Or an id could drive the terminal."""
    return str(id) if str(id).isprintable() else json.dumps(id)


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def table(answer: dict[str, Any], spell_time: Callable[[float | str], str] = moment) -> str:
    rows = [["slot", "id", "size", "expires", "coords"]]
    for center in answer["centers"]:
        id, coords = printable(center["id"]), [f"{value:.8g}" for value in center["coords"]]
        if len(coords) > _SHOWN_COORDINATES:
            coords[_SHOWN_COORDINATES:] = ["…"]
        expires = spell_time(center["expires_at"])
        rows.append(
            [str(center["slot"]), id, str(center["size"] or "-"), expires, ", ".join(coords)]
        )
    return aligned(rows)


@printing()
def run(arguments: argparse.Namespace) -> None:
    with closing(StreamClient(arguments.url, arguments.stream)) as client:
        response = client.request("GET", f"/centers?effort={arguments.effort:f}")
        if arguments.json:
            print(response.text)
            return
        answer, metric = response.json(), client.request("GET").json()["metric"]
    if answer["centers"]:
        print(table(answer), end="\n\n")
    as_of = "" if answer["as_of"] is None else f"As of {moment(answer['as_of'])}: "
    print(as_of + summary(answer, metric) + " (still catching up)" * answer["catching_up"])
