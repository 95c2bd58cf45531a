"""Routes that write and read points."""

from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field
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

_FILE_TYPES = ("text/csv", "text/tab-separated-values", "application/vnd.apache.parquet")
_FILE_SIGNATURES = (b"PAR1", b"\x1f\x8b")  # Parquet and gzip, whatever the content type
_EVENTS_BODY = content(Event | list[Event])
_EVENTS_BODY["content"]["application/json"]["example"] = [
    {"id": "a17", "lon": -73.98, "lat": 40.75, "ttl": 600}
]
_EVENTS_BODY["content"] |= {kind: {} for kind in ("application/x-ndjson", "application/vnd.apache.arrow.stream", *_FILE_TYPES)}


class Accepted(msgspec.Struct):
    """`accepted` counts every event of the request, including those that had expired."""

    accepted: int
    expired_on_arrival: int


class FileColumns(BaseModel):
    """Names a file's columns, where they are not the usual ones."""

    coords: str | None = Field(None, description="Files: the position's columns, as a,b,c.")
    group: str | None = Field(None, description="Files: columns to join into the group, as a,b.")
    ignore: str | None = Field(None, description="Files: columns to leave out, as a,b.")
    id: str | None = None
    lon: str | None = None
    lat: str | None = None
    timestamp: str | None = None
    expires_at: str | None = None
    ttl_column: str | None = None
    payload: str | None = None
    times: Literal["epoch", "spreadsheet", "day-first", "month-first"] | None = None


def _read_file(body: bytes, columns: FileColumns) -> list[Event]:
    from kcenter_service.files import ColumnChoice, EventFile, FileError  # slow to import

    try:
        with EventFile(body, ColumnChoice.from_options(columns.model_dump())) as file:
            return [event for batch in file.batches() for event in batch.events]
    except FileError as error:
        raise HTTPException(422, f"{error.for_query()}. Nothing was written") from None


@router.post("", responses={200: content(Accepted)}, openapi_extra={"requestBody": _EVENTS_BODY})
async def post_points(
    name: StreamName,
    request: Request,
    service: Service,
    columns: Annotated[FileColumns, Query()],
) -> Response:
    """Write one event, an array, JSON Lines, CSV or Parquet. Answers once durable and visible.

    One bad event fails the whole request, and nothing is written.
    """
    async with service.intake.body(request) as body:
        if not body or body.isspace():
            raise HTTPException(422, "the body is empty; send an event, or an array of them")
        is_file = (
            request.headers.get("content-type", "").lower().startswith(_FILE_TYPES)
            or body.startswith(_FILE_SIGNATURES)
            or any(columns.model_dump().values())
        )
        count, expired, _ = await service.writes.publish(
            name, lambda faults: EventList(_read_file(body, columns)) if is_file else read_body(body, faults)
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
