"""Routes that write and read points."""

import asyncio

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from kcenter_service.errors import NotFound
from kcenter_service.events.columns import EventList, Events
from kcenter_service.events.schema import Event
from kcenter_service.formats.json import read_body
from kcenter_service.http.uploads import FILE_TYPES, Columns, FileColumns
from kcenter_service.http.wiring import Service, StreamName, content, json_response
from kcenter_service.streams.views import LivePoint, live_point


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # an id may hold slashes and line breaks


register_url_convertor("text", _AnyText())
router = APIRouter(prefix="/v1/streams/{name}/points", tags=["points"])

_EVENTS_BODY = content(Event | list[Event])
_EVENTS_BODY["content"]["application/json"]["example"] = [
    {"id": "a17", "lon": -73.98, "lat": 40.75, "ttl": 600}
]
_EVENTS_BODY["content"] |= {
    kind: {}
    for kind in ("application/x-ndjson", "application/vnd.apache.arrow.stream", *FILE_TYPES)
}


class Accepted(msgspec.Struct):
    """`accepted` counts every event of the request, including those that had expired."""

    accepted: int
    expired_on_arrival: int


def _read_file(body: bytes, columns: FileColumns) -> Events:
    from kcenter_service.files import EventFile  # slow to import

    with columns.reading(body) as choice, EventFile(body, choice) as file:
        return EventList([event for batch in file.batches() for event in batch.events])


@router.post("", responses={200: content(Accepted)}, openapi_extra={"requestBody": _EVENTS_BODY})
async def post_points(
    name: StreamName,
    request: Request,
    service: Service,
    columns: Columns,
) -> Response:
    """Write one event, an array, JSON Lines, Arrow or a file. Answers once durable and visible.

    One bad event fails the whole request, and nothing is written.
    """
    async with service.intake.body(request) as body:
        if not body or body.isspace():
            raise HTTPException(422, "the body is empty; send an event, or an array of them")
        is_file = columns.is_file(request, body)
        rows = await asyncio.to_thread(_read_file, body, columns) if is_file else None
        count, expired, _ = await service.writes.publish(
            name, lambda faults: read_body(body, faults) if rows is None else rows
        )
    return json_response(Accepted(count, expired))


def _no_point(name: str, id: str) -> NotFound:
    return NotFound(f"{name} has no live point {id!r}; it may have expired")


@router.get("/{id:text}", responses={200: content(LivePoint)})
async def get_point(name: StreamName, id: str, service: Service) -> Response:
    point = await service.ask(name, lambda state: state.stream(name).point(id))
    if point is None:
        raise _no_point(name, id)
    return json_response(live_point(point))


@router.delete("/{id:text}", status_code=204)
async def delete_point(name: StreamName, id: str, service: Service) -> None:
    await service.ask(name, lambda state: state.stream(name).full_model("remove one"))
    published = await service.writes.publish(name, lambda _: EventList([Event(op="delete", id=id)]))
    if not published.outcomes["deleted"]:
        raise _no_point(name, id)
