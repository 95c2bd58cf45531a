"""A stream's answer, and the form in which clients get it."""

import math
from itertools import repeat
from typing import Any, Literal, NamedTuple

import msgspec

from kcenter import Certificate, Solution
from kcenter.partitioned import Point
from kcenter_service.config.stream import Placement, StreamSettings
from kcenter_service.streams.travel import Travel

Expiry = float | Literal["never"]


class Center(msgspec.Struct):
    """A centre in its slot. `size` counts the live points that are nearest to it.

    `id` is that of its point or site, and null if it stands anywhere. `moved` is the length of the
    slot's last move.
    """

    slot: int
    id: int | str | None
    coords: list[float]
    expires_at: Expiry
    size: int | None
    payload: Any
    moved: float | None


class FixedCenter(msgspec.Struct):
    """A centre that never moves. Their slots follow the k movable ones."""

    slot: int
    id: int | str
    coords: list[float]
    size: int
    payload: Any


class Place(msgspec.Struct):
    """A point that an answer names beside its centres."""

    id: int | str
    coords: list[float]


class LivePoint(msgspec.Struct, omit_defaults=True):
    """A live point. Among a cluster's members, `distance` is that to their centre."""

    id: int | str
    coords: list[float]
    timestamp: float
    expires_at: Expiry
    group: Any
    payload: Any
    distance: float | None = None


class Bounds(NamedTuple):
    """The best possible radius lies between these."""

    lower_bound: float
    radius: float

    def widened(self, rounding_error: float) -> Bounds:
        """From the bounds for rounded points, those for the points as they were sent."""
        if self.radius == 0:
            return self
        return Bounds(max(0.0, self.lower_bound - rounding_error), self.radius + rounding_error)


class Witnesses(msgspec.Struct, omit_defaults=True):
    """Weights on some points, which prove that no `k` centres have a radius below `radius`."""

    witnesses: list[int | str]
    weights: list[float]
    radius: float
    k: int
    coords: list[list[float]] | None = None  # in a stream's answer, whose points may soon be gone

    @classmethod
    def of(cls, certificate: Certificate | None, settings: StreamSettings) -> Witnesses:
        """From a stream's certificate."""
        k = settings.k
        if certificate is None or certificate.coords is None:
            return cls([], [], 0.0, k, [])
        ids = certificate.witnesses.tolist()
        weights = certificate.weights.tolist()
        radius = max(0.0, certificate.radius - settings.rounding_error)
        return cls(ids, weights, radius, k, certificate.coords.tolist())


class Centers(msgspec.Struct, omit_defaults=True):
    """An answer: lower_bound ≤ the best radius in this `placement` ≤ the true radius ≤ radius.

    It holds for the points that were live at `as_of`, from the records before `offsets` in each
    partition of the stream's topic. `catching_up` says that the topic had more, or is out of reach.
    On a busy topic that is usual, so watch `lag`: for about how many seconds it has been so, up
    to five minutes.

    Slots are steady within an `epoch`, and `travel` is the sum of all their moves in it. A compact
    stream has null for what it cannot know.
    """

    centers: list[Center]
    fixed: list[FixedCenter]
    placement: Placement
    radius: float
    lower_bound: float
    travel: float | None
    worst_served: Place | None
    outliers: list[Place]
    live_points: int | None
    as_of: float | None
    offsets: dict[int, int]
    epoch: str | None
    catching_up: bool
    lag: float
    certificate: Witnesses | None = None  # on request


class Answer(NamedTuple):
    """The library's solution for a stream, with the moment that it holds for."""

    solution: Solution
    settings: StreamSettings
    live_points: int | None
    as_of: float | None
    offsets: dict[int, int]
    epoch: str | None
    travel: Travel | None

    @property
    def bounds(self) -> Bounds:
        bounds = Bounds(self.solution.lower_bound, self.solution.radius)
        return bounds.widened(self.settings.rounding_error)

    def describe(self, catching_up: bool = False, lag: float = 0.0) -> Centers:
        solution = self.solution
        worst = None
        if solution.worst_id is not None and solution.worst_point is not None:
            worst = Place(solution.worst_id, solution.worst_point.tolist())
        outliers = map(
            Place, solution.outlier_ids.tolist(), solution.outlier_points.tolist(), strict=True
        )
        bounds = self.bounds
        return Centers(
            centers=centers_in(solution, slice(None), self.travel),
            fixed=_fixed_centers(solution),
            placement=self.settings.placement,
            travel=None if self.travel is None else self.travel.total,
            radius=bounds.radius,
            lower_bound=bounds.lower_bound,
            worst_served=worst,
            outliers=list(outliers),
            live_points=self.live_points,
            as_of=self.as_of,
            offsets=self.offsets,
            epoch=self.epoch,
            catching_up=catching_up,
            lag=lag,
        )


def _expiry(seconds: float) -> Expiry:
    return "never" if seconds == math.inf else seconds


def as_sent(payload: object) -> msgspec.Raw | None:
    return msgspec.Raw(payload) if isinstance(payload, bytes) else None


def _fixed_centers(solution: Solution) -> list[FixedCenter]:
    fixed = solution.fixed
    columns = (column.tolist() for column in (fixed.slots, fixed.ids, fixed.centers, fixed.sizes))
    return list(map(FixedCenter, *columns, map(as_sent, fixed.payloads), strict=True))


def centers_in(solution: Solution, rows: slice, travel: Travel | None) -> list[Center]:
    unknown = repeat(None)
    return list(
        map(
            Center,
            solution.slots[rows].tolist(),
            solution.ids[rows].tolist(),
            solution.centers[rows].tolist(),
            map(_expiry, solution.expires_at[rows].tolist()),
            unknown if solution.sizes is None else solution.sizes[rows].tolist(),
            map(as_sent, solution.payloads[rows]),
            unknown if travel is None else travel.last_moves[rows].tolist(),
            strict=False,
        )
    )


def center_in(solution: Solution, row: int, travel: Travel | None) -> Center:
    return centers_in(solution, slice(row, row + 1), travel)[0]


def live_point(point: Point, distance: float | None = None) -> LivePoint:
    return LivePoint(
        id=point.id,
        coords=point.coords.tolist(),
        timestamp=point.timestamp,
        expires_at=_expiry(point.expires_at),
        group=point.group,
        payload=as_sent(point.payload),
        distance=distance,
    )
