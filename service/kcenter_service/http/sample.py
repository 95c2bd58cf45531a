"""The route for drawing a stream: its answer, some live points and its memory, at one moment."""

import asyncio
import dataclasses
import math
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from fastapi import APIRouter, Query, Response

from kcenter.arrays import Floats
from kcenter.metrics import MetricName
from kcenter.partitioned import PartitionedKCenter, PartitionedModel, Sample
from kcenter_service.events.places import PlaceList
from kcenter_service.http.coords import WithCoords
from kcenter_service.http.window import Window, preferring, read_slabs
from kcenter_service.http.wiring import StreamName, TheService, content, json_response
from kcenter_service.streams.answers import Answer, Centers, Place
from kcenter_service.streams.stream import Stream

router = APIRouter(prefix="/v1/streams/{name}", tags=["centers"])

MOST_AXES = 32
_MOST_VALUES_SENT = 24_000
_MOST_VALUES_COPIED = 2_000_000  # the copy holds up the writer
_MOST_SEARCHED = 50_000  # points, for those in a window


class SampledPoint(msgspec.Struct):
    """A live point, with the slot of its nearest centre."""

    id: int | str
    coords: list[float]
    slot: int


class MemoryUse(msgspec.Struct):
    """The figures of the metrics with these names. `disorder` is H."""

    stored_points: int
    state_bytes: int
    levels: int
    k: int
    disorder: int


class StreamSample(msgspec.Struct):
    """What the page draws. If `folded`, all `coords` have gone through one projection to 32 axes.

    `points` is null for a compact stream, and `memory` until a stream's first point or place.
    `epoch` changes when the stream is made again. `problem` says why its input cannot be read.
    To fold other coordinates alike, multiply axis i by `signs[i]` and add it to axis i mod 32.
    """

    answer: Centers
    points: list[SampledPoint] | None
    sites: list[Place]
    folded: bool
    signs: list[int] | None
    memory: MemoryUse | None
    metric: MetricName | None
    dimension: int | None
    epoch: str
    problem: str | None


class _Taken(NamedTuple):
    """What is copied on the stream's thread."""

    answer: Answer
    sample: Sample | None
    memory: MemoryUse | None
    sites: PlaceList | None
    epoch: str


def _memory_use(model: PartitionedModel) -> MemoryUse:
    stats = model.stats()
    return MemoryUse(stats.stored_points, stats.state_bytes, stats.levels, model.k, model.disorder)


def _affordable(dimension: int) -> int:
    sent = _MOST_VALUES_SENT // min(dimension, MOST_AXES)
    return max(1, min(sent, _MOST_VALUES_COPIED // dimension))


def _signs(dimension: int) -> list[int]:
    signs: list[int] = np.random.default_rng(0).choice([-1, 1], dimension).tolist()
    return signs


def _fold(coords: Floats) -> Floats:
    """A count sketch: each axis is added to one of a few, with a sign that is random but fixed."""
    if (dimension := coords.shape[-1]) <= MOST_AXES:
        return coords
    signed = coords * np.array(_signs(dimension))
    return np.stack([signed[..., axis::MOST_AXES].sum(-1) for axis in range(MOST_AXES)], -1)


def _folded(answer: Answer) -> Answer:
    solution = answer.solution
    return answer._replace(
        solution=dataclasses.replace(
            solution,
            centers=_fold(solution.centers),
            fixed=solution.fixed._replace(centers=_fold(solution.fixed.centers)),
            worst_point=None if solution.worst_point is None else _fold(solution.worst_point),
            outlier_points=_fold(solution.outlier_points),
        )
    )


def _points(taken: _Taken, slabs: list[Floats], limit: int) -> list[SampledPoint]:
    if (sample := taken.sample) is None:
        return []
    coords = _fold(sample.coords)
    rows = preferring(slabs, coords, taken.answer.settings.metric)
    rows = rows[: min(limit, _affordable(sample.coords.shape[1]))]
    columns = sample.ids, coords, sample.slots
    return list(map(SampledPoint, *(column[rows].tolist() for column in columns), strict=True))


def _sites(sites: PlaceList | None, limit: int) -> list[Place]:
    if sites is None:
        return []
    some = slice(None, None, math.ceil(sites.count / min(limit, _affordable(sites.dimension))))
    return list(map(Place, sites.ids[some], _fold(sites.coords[some]).tolist(), strict=True))


@router.get("/sample", responses={200: content(StreamSample)})
async def get_sample(
    name: StreamName,
    service: TheService,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000,
    window: Window = None,
    with_coords: WithCoords = True,
) -> Response:
    """What the live page draws. The sample goes by id, so it changes only as the points do.

    In many dimensions it may have fewer than `limit` points.
    """
    slabs = read_slabs(window)

    def take(stream: Stream) -> _Taken:
        answer = stream.answer()
        model = stream.model
        sample = None
        if isinstance(model, PartitionedKCenter):
            dimension = answer.settings.dimension or 1
            searched = min(_MOST_SEARCHED, _MOST_VALUES_COPIED // dimension)
            sample = model.sample(searched if slabs else min(limit, _affordable(dimension)))
        memory = None if model is None else _memory_use(model)
        return _Taken(answer, sample, memory, stream.places.get("sites"), stream.feed.epoch)

    taken = await service.ask(name, take)
    problem = service.input_problem(name)

    def body() -> StreamSample:
        settings = taken.answer.settings
        dimension = settings.dimension or 0
        return StreamSample(
            answer=service.for_client(name, _folded(taken.answer)),
            points=None if settings.mode == "compact" else _points(taken, slabs, limit),
            sites=_sites(taken.sites, limit),
            folded=dimension > MOST_AXES,
            signs=_signs(dimension) if dimension > MOST_AXES else None,
            memory=taken.memory,
            metric=settings.metric,
            dimension=settings.dimension,
            epoch=taken.epoch,
            problem=problem,
        )

    return json_response(await asyncio.to_thread(body), with_coords=with_coords)
