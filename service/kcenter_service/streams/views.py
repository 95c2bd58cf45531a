"""Centres and points in the form in which clients get them."""

import math
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from kcenter import Solution
from kcenter.dynamic.store import Point

Expiry = float | Literal["never"]


class Center(msgspec.Struct):
    slot: int
    id: int | str
    coords: list[float]
    expires_at: Expiry
    size: int | None
    payload: Any


class LivePoint(msgspec.Struct, omit_defaults=True):
    """Among a cluster's members, `distance` is that to their centre."""

    id: int | str
    coords: list[float]
    timestamp: float
    expires_at: Expiry
    group: Any
    payload: Any
    distance: float | None = None


def _expiry(seconds: float) -> Expiry:
    return "never" if seconds == math.inf else seconds


def _as_sent(payload: object) -> msgspec.Raw | None:
    return msgspec.Raw(payload) if isinstance(payload, bytes) else None


def centers_of(solution: Solution, rows: Iterable[int] | None = None) -> list[Center]:
    return [
        Center(
            slot=solution.slots.item(row),
            id=solution.ids.item(row),
            coords=solution.centers[row].tolist(),
            expires_at=_expiry(solution.expires_at.item(row)),
            size=None if solution.sizes is None else solution.sizes.item(row),
            payload=_as_sent(solution.payloads[row]),
        )
        for row in (range(len(solution.ids)) if rows is None else rows)
    ]


def live_point(point: Point, distance: float | None = None) -> LivePoint:
    return LivePoint(
        id=point.id,
        coords=point.coords.tolist(),
        timestamp=point.timestamp,
        expires_at=_expiry(point.expires_at),
        group=point.group,
        payload=_as_sent(point.payload),
        distance=distance,
    )
