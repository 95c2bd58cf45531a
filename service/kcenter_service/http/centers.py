"""Routes for a stream's centres, their members, and the nearest centre of any point."""

import asyncio
import time
from typing import Annotated, Literal

import msgspec
import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request, Response

from kcenter.metrics import Metric
from kcenter.refine.effort import Snapshot
from kcenter_service.errors import Backlog, Conflict, NotFound
from kcenter_service.events.columns import EventList
from kcenter_service.events.faults import Faults
from kcenter_service.events.positions import read_positions
from kcenter_service.events.schema import Event
from kcenter_service.formats.json import BAD_JSON, decode_body
from kcenter_service.http.answers import Centers, as_geojson, describe
from kcenter_service.http.wiring import Parts, Service, StreamName, content, json_response
from kcenter_service.streams.state import Answer, State
from kcenter_service.streams.views import LivePoint, live_point

router = APIRouter(prefix="/v1/streams/{name}", tags=["centers"])

MAX_EFFORT_S = 10.0
_EFFORT = Query(ge=0, allow_inf_nan=False, description="Seconds of extra search; capped at 10.")
_CENTERS_BODY = content(Centers)
_CENTERS_BODY["content"]["application/geo+json"] = {"schema": {"type": "object"}}
_ASSIGN_BODY = content(list[list[float] | Event])
_ASSIGN_BODY["content"]["application/json"]["example"] = [[-73.98, 40.75]]


class Members(msgspec.Struct):
    """Pass `next` as `after` for the following page. It is null on the last."""

    points: list[LivePoint]
    next: str | None


class Assignment(msgspec.Struct):
    slot: int
    id: int | str
    distance: float


class Assignments(msgspec.Struct):
    assignments: list[Assignment]
    as_of: float | None
    epoch: str | None


async def _best_answer(service: Parts, name: str, seconds: float) -> Answer:
    def take(state: State) -> tuple[Answer, Snapshot | None]:
        answer, model = state.answer(name), state.streams[name].full_model("search them")
        return answer, None if model is None else model.snapshot()

    if service.searching.locked():
        raise Backlog("another query with effort is running; try again when it has ended")
    async with service.searching:
        answer, snapshot = await service.ask(name, take)
        if snapshot is None:
            return answer
        return answer._replace(
            solution=await asyncio.to_thread(snapshot.improve, seconds), epoch=None
        )


@router.get("/centers", responses={200: _CENTERS_BODY})
async def get_centers(
    name: StreamName,
    service: Service,
    format: Literal["json", "geojson"] = "json",
    effort: Annotated[float, _EFFORT] = 0,
) -> Response:
    """At most k live points as centres, with a proof of how good they are.

    With `effort`, the best answer found in that time. The stream's own centres do not move.
    """
    started, replica = time.perf_counter(), service.replica_of(name)
    if effort:
        answer = await _best_answer(service, name, min(effort, MAX_EFFORT_S))
        catching_up = replica.catching_up
    else:
        answer, catching_up = await replica.answer(name)
        seconds = time.perf_counter() - started
        replica.pipeline.state.metrics.query_seconds.labels(name).observe(seconds)
    body = describe(answer, catching_up)
    if format == "geojson":
        geojson = as_geojson(body, answer.settings.dimension)
        return json_response(geojson, media_type="application/geo+json")
    return json_response(body)


@router.get("/centers/{slot}/points", responses={200: content(Members)})
async def get_members(
    name: StreamName,
    slot: int,
    service: Service,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000,
    after: Annotated[str | None, Query(pattern=r"^-?[0-9]{1,19}_[0-9]{1,9}$")] = None,
) -> Response:
    """The live points nearest to a slot's centre. One that stays there is listed exactly once."""
    key, _, source = (after or "").partition("_")

    def members(state: State) -> Members:
        answer, model = state.answer(name), state.streams[name].full_model("list members")
        if model is None or slot not in answer.solution.slots.tolist():
            raise NotFound(f"{name} has no centre in slot {slot}")
        page = model.members(slot, limit, (int(key), int(source)) if after else None)
        points = list(map(live_point, page.points, page.distances.tolist()))
        return Members(points, None if page.next is None else "{}_{}".format(*page.next))

    return json_response(await service.ask(name, members))


def _assign(answer: Answer, body: bytes) -> Response:
    solution, shape, faults = answer.solution, answer.settings.shape, Faults()
    if shape is None or not len(solution.ids):
        raise Conflict("the stream has no live points, so no centres to assign to")
    try:
        given = msgspec.json.decode(body, type=list[list[float] | Event])
        events = [Event(coords=item) if isinstance(item, list) else item for item in given]
    except BAD_JSON as error:
        if body.lstrip()[:1] != b"{":
            raise HTTPException(422, f"send an array of positions or of events: {error}") from None
        events = decode_body(body, faults)
    points = np.empty((0, shape.dimension))
    if events:
        points = read_positions(
            EventList(events), np.ones(len(events), bool), shape.metric, shape.dimension, faults
        )
    if faults:
        raise HTTPException(422, f"row {min(faults)}: {faults[min(faults)]}")
    rows, distances = Metric(shape.metric).assign(solution.centers, points)
    columns = solution.slots[rows].tolist(), solution.ids[rows].tolist(), distances.tolist()
    return json_response(Assignments(list(map(Assignment, *columns)), answer.as_of, answer.epoch))


@router.post(
    "/assign", responses={200: content(Assignments)}, openapi_extra={"requestBody": _ASSIGN_BODY}
)
async def assign(name: StreamName, request: Request, service: Service) -> Response:
    """The nearest centre of each position, in order. Nothing is written."""
    async with service.intake.body(request) as body:
        answer = await service.ask(name, lambda state: state.answer(name))
        return await asyncio.to_thread(_assign, answer, body)
