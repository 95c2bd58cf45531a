"""The best centres for a k, or the fewest for a radius, as a job."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from kcenter import Cover, UnreachableError, solve
from kcenter.arrays import Floats, Ints
from kcenter.inputs import checked_points
from kcenter.metrics import Metric, MetricName, position_faults
from kcenter_service.config.flags import Flag
from kcenter_service.config.stream import MAX_K, Placement
from kcenter_service.events.places import NOUNS
from kcenter_service.jobs.data import Data, listed, rows_of
from kcenter_service.jobs.fair import METRIC_FLAG
from kcenter_service.streams.answers import Bounds, Witnesses

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]


class SolvedCenter(msgspec.Struct):
    """A centre, and how many points it is nearest to. One that stands anywhere has no id."""

    id: int | str | None
    coords: list[float] | None
    size: int
    payload: Any = msgspec.UNSET  # if it is a stream's point that has one


class Unserved(msgspec.Struct):
    """A point beyond the radius. Its distance is null if no centre has a way to it."""

    id: int | str
    distance: float | None


class Solved(msgspec.Struct):
    """Centres, with lower_bound ≤ the best radius of so many with this placement ≤ radius.

    If a radius was asked for, no fewer than `least_k` centres achieve it.
    """

    radius: float
    lower_bound: float
    least_k: int | None
    placement: Placement
    centers: list[SolvedCenter]
    fixed: list[SolvedCenter]
    outliers: list[Unserved]
    certificate: Witnesses | None


class SolveResult(Solved, tag_field="kind", tag="solve"):
    """A solve job's answer: lower_bound ≤ the best radius with this placement ≤ radius.

    The point `ids[i]` is `distances[i]` from the centre `labels[i]`, which counts through
    `centers` and then `fixed`. Both are null if no centre has a way to it.
    """

    ids: list[int | str]
    labels: list[int | None]
    distances: list[float | None]


class Solve(msgspec.Struct, tag_field="kind", tag="solve", forbid_unknown_fields=True):
    """Asks for the best k centres, or for the fewest that reach every point within a radius."""

    k: Annotated[
        Annotated[int, msgspec.Meta(ge=1, le=MAX_K)] | None, Flag("At most so many centres.")
    ] = None
    radius: Annotated[
        Amount | None, Flag("The fewest centres that reach this far. On a map, in metres.")
    ] = None
    placement: Annotated[
        Placement | None, Flag("Where centres stand. Default: on the sites, else on the points.")
    ] = None
    outliers: Annotated[
        Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None, Flag("Points that may go unserved.")
    ] = None
    metric: Annotated[MetricName | None, METRIC_FLAG] = None
    gap: Annotated[Amount, Flag("Stop once proven within 1 + this times the best.", "SHARE")] = 0.01
    time_limit: Annotated[
        float, msgspec.Meta(ge=0, le=86_400), Flag("Then give the best so far.", "SECONDS")
    ] = 10.0
    certificate: Annotated[bool, Flag("Give the witnesses that prove the bound.")] = False

    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def check(self, data: Data) -> None:
        """What can be refused without doing the work."""
        if (self.k is None) == (self.radius is None):
            raise ValueError("give either k or radius")
        has_sites = data.sites is not None or data.costs is not None
        if self.placement == "sites" and not has_sites:
            raise ValueError("placement sites needs sites, or costs")
        if self.placement not in (None, "sites") and has_sites:
            raise ValueError(f"placement cannot be {self.placement} with sites or costs")
        if self.placement == "anywhere" and self.metric == "cosine":
            raise ValueError("placement anywhere needs euclidean, manhattan or haversine")
        if data.costs is not None:
            self._check_costs(data.costs, data)
        elif data.points is not None:
            self._check_positions(data.points, data)
        else:
            raise ValueError("solve needs points or costs, not rankings")

    def _check_costs(self, costs: Floats, data: Data) -> None:
        if self.metric is not None:
            raise ValueError("costs take the place of a metric; give one or the other")
        for row, column in np.argwhere(costs < 0)[:1].tolist():
            pair = f"{listed([data.names[row]])} to {listed([data.site_names[column]])}"
            raise ValueError(f"the cost from {pair} is below 0; write null where there is no way")
        _fixed_columns(data)

    def _check_positions(self, points: Floats, data: Data) -> None:
        metric = self.metric or "euclidean"
        places = {
            "points": (points, data.names),
            NOUNS["sites"]: (data.sites, data.site_names),
            NOUNS["fixed"]: (data.fixed, data.fixed_ids or []),
        }
        for noun, (coords, ids) in places.items():
            if coords is None:
                continue
            if coords.shape[1] != points.shape[1]:
                raise ValueError(
                    f"the {noun} have {coords.shape[1]} coordinates, "
                    f"but the points have {points.shape[1]}"
                )
            if metric == "haversine" and coords.shape[1] != 2:
                raise ValueError("haversine has two coordinates, longitude and latitude")
            for rows, rule in position_faults(metric, coords):
                raise ValueError(f"among the {noun} is {listed([ids[rows.argmax()]])}, but {rule}")
        checked_points(points, Metric(metric), None)

    def cover(self, data: Data, progress: Callable[[float], object] | None = None) -> Cover:
        """The library's answer. Its errors name points by their ids."""
        try:
            cover = solve(
                data.points,
                self.k,
                radius=self.radius,
                metric=self.metric or "euclidean",
                placement=self.placement,
                sites=data.sites,
                fixed=data.fixed if data.costs is None else _fixed_columns(data),
                outliers=self.outliers or 0,
                costs=data.costs,
                gap=self.gap,
                time_limit=self.time_limit,
                progress=progress,
            )
        except UnreachableError as error:
            ids = data.names
            within = "" if self.radius is None else f" within {self.radius:g}"
            raise ValueError(
                f"no site reaches {listed([ids[row] for row in error.rows])}{within}; "
                f"add a site, or set outliers to {len(error.rows)}"
            ) from None
        if cover.radius == math.inf:
            raise ValueError(
                f"time ran out before {self.k} sites were found that reach every point; "
                "raise k or the time limit"
            )
        return cover

    def run(self, data: Data, progress: Callable[[float], object]) -> SolveResult:
        cover = self.cover(data, progress)
        labels, distances = self._nearest(data, cover)
        solved = self._described(data, cover, labels, distances)
        reached = np.isfinite(distances)
        return SolveResult(
            **msgspec.structs.asdict(solved),
            ids=data.names,
            labels=np.where(reached, labels, np.array(None)).tolist(),
            distances=np.where(reached, distances, np.array(None)).tolist(),
        )

    def describe(self, data: Data, cover: Cover) -> Solved:
        return self._described(data, cover, *self._nearest(data, cover))

    def _nearest(self, data: Data, cover: Cover) -> tuple[Ints, Floats]:
        """Unlike the cover's labels, these tell the fixed centres apart."""
        if data.costs is not None:
            assert cover.indices is not None
            costs = data.costs[:, [*cover.indices.tolist(), *_fixed_columns(data)]]
            if not costs.size:  # every point may be an outlier
                return np.zeros(len(data), np.int64), np.full(len(data), math.inf)
            return costs.argmin(axis=1), costs.min(axis=1)
        serving = np.concatenate([each for each in (cover.centers, data.fixed) if each is not None])
        if not len(serving):
            return np.zeros(len(data), np.int64), np.full(len(data), math.inf)
        return Metric(self.metric or "euclidean").assign(serving, np.asarray(data.points))

    def _described(self, data: Data, cover: Cover, labels: Ints, distances: Floats) -> Solved:
        ids = data.names
        choices = data.site_names if cover.placement == "sites" else ids
        count = len(np.asarray(cover.centers if cover.indices is None else cover.indices))
        chosen = [None] * count if cover.indices is None else [choices[i] for i in cover.indices]
        names = [*chosen, *(data.fixed_ids or [])]
        positions = [each.tolist() for each in (cover.centers, data.fixed) if each is not None]
        coords = [*each for each in positions] or [None] * len(names)
        sizes = np.bincount(labels[np.isfinite(distances)], minlength=len(names)).tolist()
        serving = list(map(SolvedCenter, names, coords, sizes, strict=True))
        if cover.placement == "points" and cover.indices is not None:
            for center, row in zip(serving, cover.indices.tolist(), strict=False):
                center.payload = data.payload(row)
        proof = cover.certificate
        witnesses = [ids[row] for row in proof.witnesses]
        error = data.rounding_error(self.metric)
        proven_radius = max(0.0, float(proof.radius) - error)
        certificate = Witnesses(witnesses, proof.weights.tolist(), proven_radius, int(proof.k))
        bounds = Bounds(float(cover.lower_bound), float(cover.radius)).widened(error)
        return Solved(
            radius=bounds.radius,
            lower_bound=bounds.lower_bound,
            least_k=None if cover.least_k is None else int(cover.least_k),
            placement=cover.placement,
            centers=serving[:count],
            fixed=serving[count:],
            outliers=[
                Unserved(ids[row], float(distances[row]) if distances[row] < math.inf else None)
                for row in cover.outliers
            ],
            certificate=certificate if self.certificate else None,
        )


def _fixed_columns(data: Data) -> list[int]:
    return rows_of(data.fixed_ids or [], data.site_names, "fixed centre")
