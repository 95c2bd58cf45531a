"""The body of an answer, as JSON and as GeoJSON."""

from typing import Any

import msgspec
from fastapi import HTTPException

from kcenter_service.streams.state import Answer
from kcenter_service.streams.views import Center, centers_of


class Place(msgspec.Struct):
    id: int | str
    coords: list[float]


class Centers(msgspec.Struct):
    """lower_bound ≤ the best possible radius ≤ the true radius ≤ radius.

    The answer holds for the points that were live at `as_of`, from the records before `offsets`
    in each partition. `catching_up` says that the log had more, or is out of reach. Slots are
    steady within an `epoch`. A compact stream has null for what it cannot know.
    """

    centers: list[Center]
    radius: float
    lower_bound: float
    worst_served: Place | None
    outliers: list[Place]
    live_points: int | None
    as_of: float | None
    offsets: dict[int, int]
    epoch: str | None
    catching_up: bool


def describe(answer: Answer, catching_up: bool) -> Centers:
    solution, worst = answer.solution, None
    if solution.worst_id is not None and solution.worst_point is not None:
        worst = Place(solution.worst_id, solution.worst_point.tolist())
    return Centers(
        centers=centers_of(solution),
        radius=solution.radius,
        lower_bound=solution.lower_bound,
        worst_served=worst,
        outliers=list(map(Place, solution.outlier_ids.tolist(), solution.outlier_points.tolist())),
        live_points=answer.live_points,
        as_of=answer.as_of,
        offsets=dict(sorted(answer.offsets.items())),
        epoch=answer.epoch,
        catching_up=catching_up,
    )


def _feature(role: str, place: Center | Place) -> dict[str, Any]:
    properties = {"role": role, **msgspec.structs.asdict(place)}
    geometry = {"type": "Point", "coordinates": properties.pop("coords")}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def as_geojson(answer: Centers, dimension: int | None) -> dict[str, Any]:
    """The places become features, and the rest of the answer stands beside them."""
    if dimension not in (None, 2):
        raise HTTPException(
            409, f"GeoJSON needs longitude and latitude, not {dimension} coordinates"
        )
    rest = msgspec.structs.asdict(answer)
    features = [_feature("center", center) for center in rest.pop("centers")]
    features += [_feature("worst_served", worst)] if (worst := rest.pop("worst_served")) else []
    features += [_feature("outlier", outlier) for outlier in rest.pop("outliers")]
    return {"type": "FeatureCollection", "features": features, **rest}
