"""Routes that find the nearest centre, or the nearest live point, of any position."""

import asyncio
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from fastapi import APIRouter, HTTPException, Request, Response

from kcenter.arrays import Floats
from kcenter.metrics import Metric
from kcenter.partitioned import FrozenPoints
from kcenter_service.config.stream import Shape
from kcenter_service.errors import Conflict
from kcenter_service.events.positions import read_positions, rows_at_a_time
from kcenter_service.events.schema import Event, Faults
from kcenter_service.events.table import EventTable
from kcenter_service.formats.decoder import unusable
from kcenter_service.formats.json import BAD_JSON, decode_json
from kcenter_service.http.intake import intake_of
from kcenter_service.http.wiring import StreamName, TheService, content, json_response
from kcenter_service.streams.answers import (
    Answer,
    as_sent,
)
from kcenter_service.streams.stream import Stream

router = APIRouter(prefix="/v1/streams/{name}", tags=["centers"])

_MOST_WORK = 50_000_000_000  # coordinates compared for one request: some seconds
_POSITIONS_BODY = content(list[list[float] | Event])
_POSITIONS_BODY["content"]["application/json"]["example"] = [[-73.98, 40.75]]


class Assignment(msgspec.Struct, gc=False):
    """The centre that is nearest to a position."""

    slot: int
    id: int | str | None
    distance: float


class Assignments(msgspec.Struct):
    """One for each position, in order."""

    assignments: list[Assignment]
    as_of: float | None
    epoch: str | None


class Neighbor(msgspec.Struct, gc=False):
    """The live point that is nearest to a position."""

    id: int | str
    distance: float
    payload: Any


class Neighbors(msgspec.Struct):
    """One for each position, in order."""

    nearest: list[Neighbor]
    as_of: float | None


def _as_events(body: bytes) -> EventTable:
    if fault := unusable(body):
        raise HTTPException(422, str(fault))
    faults = Faults()
    try:
        given = msgspec.json.decode(body, type=list[list[float] | Event])
        events = [Event(coords=item) if isinstance(item, list) else item for item in given]
    except BAD_JSON as error:
        if body.lstrip()[:1] != b"{":
            raise HTTPException(422, f"send an array of positions or of events: {error}") from None
        events = decode_json(body, faults)
    for event in events:  # only their positions matter
        event.timestamp = event.expires_at = None
    return EventTable.from_events(events, faults=faults)


def _positions(body: bytes, shape: Shape) -> Iterator[Floats]:
    """Some at a time, in order."""
    events = _as_events(body)
    step = rows_at_a_time(shape.dimension)
    for start in range(0, len(events), step):
        some = events.take(slice(start, start + step))
        faults = some.faults()
        points = read_positions(
            some, np.ones(len(some), bool), shape.metric, shape.dimension, faults
        )
        if faults:
            raise HTTPException(422, f"row {start + min(faults)}: {faults[min(faults)]}")
        yield points


def _assign(answer: Answer, body: bytes) -> Response:
    solution = answer.solution
    slots, centers = solution.with_fixed()
    ids = np.concatenate((solution.ids, solution.fixed.ids), dtype=object)
    if (shape := answer.settings.shape) is None or not len(slots):
        raise Conflict("the stream has no live points, so no centres to assign to")
    assignments: list[Assignment] = []
    for points in _positions(body, shape):
        rows, distances = Metric(shape.metric).assign(centers, points)
        columns = slots[rows].tolist(), ids[rows].tolist(), distances.tolist()
        assignments += map(Assignment, *columns, strict=True)
    return json_response(Assignments(assignments, answer.as_of, answer.epoch))


@router.post(
    "/assign", responses={200: content(Assignments)}, openapi_extra={"requestBody": _POSITIONS_BODY}
)
async def assign(name: StreamName, request: Request, service: TheService) -> Response:
    """The nearest centre of each position, in order. Nothing is written."""
    async with intake_of(request).body(request) as body:
        answer = await service.ask(name, Stream.answer)
        return await asyncio.to_thread(_assign, answer, body)


def _nearest(live: FrozenPoints, shape: Shape, as_of: float, body: bytes) -> Response:
    neighbors: list[Neighbor] = []
    for points in _positions(body, shape):
        if (len(neighbors) + len(points)) * len(live) * max(4, shape.dimension) > _MOST_WORK:
            most = _MOST_WORK // (len(live) * max(4, shape.dimension))
            raise HTTPException(
                413, f"with {len(live):,} live points, send at most {most:,} positions at a time"
            )
        ids, distances, payloads = live.nearest(points)
        neighbors += map(
            Neighbor, ids.tolist(), distances.tolist(), map(as_sent, payloads), strict=True
        )
    return json_response(Neighbors(neighbors, as_of))


@router.post(
    "/nearest", responses={200: content(Neighbors)}, openapi_extra={"requestBody": _POSITIONS_BODY}
)
async def nearest(name: StreamName, request: Request, service: TheService) -> Response:
    """The nearest live point of each position, in order. Its distance says how new that is."""

    def take(stream: Stream) -> tuple[FrozenPoints, Shape, float]:
        model = stream.full_model("find the nearest")
        if (
            model is None
            or (live := model.frozen_points()) is None
            or stream.settings.shape is None
        ):
            raise Conflict("the stream has no live points, so none is nearest")
        return live, stream.settings.shape, model.now

    async with intake_of(request).body(request) as body:
        return await asyncio.to_thread(_nearest, *await service.ask(name, take), body)
