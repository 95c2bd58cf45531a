"""Answers as text for people."""

import json
import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

_SHOWN_COORDINATES = 4
_SHOWN_CHARACTERS = 70
_TIME_UNITS = {"years": 365.25 * 86400, "days": 86400, "hours": 3600, "minutes": 60}
UNITS = {"haversine": " m", "cosine": " rad"}
# By placement, the centres among which a radius is the best.
AMONG = {"points": "on points", "anywhere": "anywhere", "sites": "on sites"}


def moment(seconds: float | str) -> str:
    try:
        return f"{datetime.fromtimestamp(float(seconds), UTC):%Y-%m-%d %H:%M:%S}Z"
    except ValueError, OverflowError, OSError:
        return str(seconds)


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def length_of_time(seconds: float) -> str:
    for unit, size in _TIME_UNITS.items():
        if abs(seconds) >= 2 * size:
            return f"{round(seconds / size, 1):,g} {unit}"
    return f"{seconds:.4g} s"


def summary(answer: dict[str, Any], metric: str | None) -> str:
    if not (answer["live_points"] or (answer["live_points"] is None and answer["centers"])):
        return "no live points"
    count = "compact" if answer["live_points"] is None else f"{answer['live_points']:,} live points"
    if answer["outliers"]:
        count += f" ({len(answer['outliers'])} ignored)"
    among = AMONG[answer["placement"]]
    return f"{count}, {proof(answer['radius'], answer['lower_bound'], metric, among)}"


def proof(radius: float, bound: float, metric: str | None, among: str) -> str:
    unit = UNITS.get(metric or "", "")
    quality = f"the best possible {among}"
    if radius > bound > 0:
        ratio = math.ceil(round(100 * radius / bound, 4)) / 100  # up, so that "at most" is true
        quality = f"at most {ratio:.2f}x the best possible {among} (≥ {amount(bound)}{unit})"
    elif radius > bound:
        quality = f"with no bound yet on the best {among}"
    return f"radius {amount(radius)}{unit}, {quality}"


def position(coords: list[float]) -> str:
    shown = [f"{value:.8g}" for value in coords[:_SHOWN_COORDINATES]]
    return ", ".join(shown + ["…"] * (len(coords) > _SHOWN_COORDINATES))


def printable(id: int | str | None) -> str:
    """Or an id could drive the terminal."""
    if id is None:
        return "-"
    return str(id) if str(id).isprintable() else json.dumps(id)


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def _place(center: dict[str, Any]) -> str:
    """A few numbers of a long vector say nothing, so its payload stands for it."""
    if len(center["coords"]) <= _SHOWN_COORDINATES or center["payload"] is None:
        return position(center["coords"])
    payload = center["payload"]
    text = printable(
        payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)
    )
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"


def table(answer: dict[str, Any], spell_time: Callable[[float | str], str] = moment) -> str:
    centers = [*answer["centers"], *answer["fixed"]]
    has_payloads = any(_place(center) != position(center["coords"]) for center in centers)
    rows = [["slot", "id", "size", "expires", "payload" if has_payloads else "coords"]]
    for center in centers:
        expires = spell_time(center["expires_at"]) if "expires_at" in center else "fixed"
        cells = str(center["slot"]), printable(center["id"]), printable(center["size"])
        rows.append([*cells, expires, _place(center)])
    if answer["placement"] == "anywhere" and not answer["fixed"]:  # no ids, and no expiries
        rows = [[slot, size, place] for slot, _, size, _, place in rows]
    return aligned(rows)
