"""Routes that write and read points."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from kcenter_service.api.wiring import Service, StreamName, content, json_response
from kcenter_service.events.columns import EventList
from kcenter_service.events.decode import read_body
from kcenter_service.events.schema import Event
from kcenter_service.streams.errors import NotFound
from kcenter_service.streams.views import LivePoint, live_point


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # an id may hold slashes and line breaks


register_url_convertor("text", _AnyText())
router = APIRouter(prefix="/v1/streams/{name}/points", tags=["points"])

_CSV_TYPES = ("text/csv", "text/tab-separated-values")
_EVENTS_BODY = content(Event | list[Event])
_EVENTS_BODY["content"]["application/json"]["example"] = [
    {"id": "a17", "lon": -73.98, "lat": 40.75, "ttl": 600}
]
_EVENTS_BODY["content"] |= {
    kind: {}
    for kind in ("application/x-ndjson", "application/vnd.apache.arrow.stream", *_CSV_TYPES)
}


class Accepted(msgspec.Struct):
    """`accepted` counts every event of the request, including those that had expired."""

    accepted: int
    expired_on_arrival: int


def _read_csv(body: bytes, coords: str | None) -> list[Event]:
    from kcenter_service.files import (
        ColumnChoice,
        EventFile,
        FileError,
    )  # pyarrow is slow to import

    try:
        with EventFile(body, ColumnChoice(coords.split(",") if coords else None)) as file:
            return [event for batch in file.batches() for event in batch.events]
    except FileError as error:
        detail = str(error).replace("--coords", "?coords=")
        raise HTTPException(422, f"{detail}. Nothing was written") from None


@router.post("", responses={200: content(Accepted)}, openapi_extra={"requestBody": _EVENTS_BODY})
async def post_points(
    name: StreamName,
    request: Request,
    service: Service,
    coords: Annotated[
        str | None, Query(description="CSV: the position's columns, as a,b,c.")
    ] = None,
) -> Response:
    """Write one event, an array, JSON Lines or CSV. Answers once they are durable and visible.

    One bad event fails the whole request, and nothing is written.
    """
    async with service.intake.body(request) as body:
        if not body or body.isspace():
            raise HTTPException(422, "the body is empty; send an event, or an array of them")
        is_csv = request.headers.get("content-type", "").lower().startswith(_CSV_TYPES)
        count, expired, _ = await service.writes.publish(
            name,
            lambda faults: (
                EventList(_read_csv(body, coords)) if is_csv else read_body(body, faults)
            ),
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
