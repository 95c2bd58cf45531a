"""Routes that write and read points."""

import asyncio
from collections import Counter

import msgspec
import numpy as np
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field
from starlette.convertors import PathConvertor, register_url_convertor

from kcenter.arrays import Ints
from kcenter.partitioned import Point
from kcenter_service.errors import BadEvent, NotFound
from kcenter_service.events.schema import Event
from kcenter_service.events.table import EventTable
from kcenter_service.formats.decoder import decode_body, is_arrow
from kcenter_service.http.coords import WithCoords
from kcenter_service.http.intake import intake_of
from kcenter_service.http.parameters import RareOptions
from kcenter_service.http.uploads import FILE_TYPES, FileColumns
from kcenter_service.http.wiring import StreamName, TheService, content, json_response
from kcenter_service.owner.writes import RejectedEvents
from kcenter_service.service import Service
from kcenter_service.streams.answers import LivePoint, live_point
from kcenter_service.streams.stream import Stream
lazy from kcenter_service.files import EventFile

_SMALL_BODY_BYTES = 400_000  # a few milliseconds: too small to be worth another thread


class _AnyText(PathConvertor):
    """A path parameter for an id, which may hold slashes and line breaks."""

    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())
ID_IN_PATH = "{id:text}"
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
    """What became of a request's events. `accepted` counts all of them, the others included.

    An event is `stale` if its point has a later timestamp, and a delete or renewal is `unmatched`
    if its id was not live. `skipped` counts those left out, if the query allows that.
    """

    accepted: int
    expired_on_arrival: int
    stale: int
    unmatched: int
    skipped: int | msgspec.UnsetType = msgspec.UNSET


class WriteOptions(FileColumns):
    """The query parameters of a write."""

    skip_rejected: bool = Field(
        False, description="Count the events that the stream rejects, and write the others."
    )


_OPTIONS = RareOptions(WriteOptions)


async def _publish_the_rest(
    service: Service, events: EventTable, may_skip_all: bool
) -> tuple[Counter[str], int]:
    """Leaves out the events that are rejected. Returns the outcomes, and how many were written."""
    kept = np.arange(len(events))
    first: BadEvent | None = None
    while len(kept):
        try:
            return await service.write(events.take(kept)), len(kept)
        except BadEvent as error:
            located = BadEvent(int(kept[error.row]), error.field, error.reason)
            if isinstance(error, RejectedEvents):
                kept = np.delete(kept, error.rows)
            elif error.field is not None:  # another replica names only the first
                kept = np.delete(kept, error.row)
            else:  # too large for the log, which shows only once the writing has begun
                raise located from None
            first = first or located
    if first is not None and not may_skip_all:
        raise BadEvent(first.row, first.field, f"{first.reason}, and every other row is bad too")
    return Counter(), 0


def _read_file(body: bytes, stream: str, columns: FileColumns) -> tuple[EventTable, Ints, int]:
    """The events, the row of each as the file counts, and how many rows were skipped."""
    tables = []
    rows = [np.empty(0, np.int64)]
    with columns.reading(body) as choice, EventFile(body, choice) as file:
        for batch in file.batches():
            tables.append(batch.table(stream))
            rows.append(batch.rows)
    events = EventTable.concat(tables) if tables else EventTable.blank(0)
    return events, np.concatenate(rows), file.skipped.count


@router.post(
    "",
    responses={200: content(Accepted)},
    openapi_extra={"requestBody": _EVENTS_BODY, "parameters": _OPTIONS.described},
)
async def post_points(name: StreamName, request: Request, service: TheService) -> Response:
    """Write one event, an array, JSON Lines, Arrow or a file. Answers once durable and visible.

    One bad event fails the whole request, and nothing is written, unless it is to be skipped.
    """
    columns = _OPTIONS.of(request)
    async with intake_of(request).body(request) as body:
        if not body or body.isspace():
            raise HTTPException(422, "the body is empty; send an event, or an array of them")
        skipped = 0
        if is_file := columns.is_file(request, body):
            events, rows, skipped = await asyncio.to_thread(_read_file, body, name, columns)
        elif len(body) > _SMALL_BODY_BYTES or is_arrow(body):
            events = await asyncio.to_thread(decode_body, body, name)
        else:
            events = decode_body(body, name)
        try:
            if skipping := columns.skip_bad_rows or columns.skip_rejected:
                outcomes, count = await _publish_the_rest(service, events, columns.skip_rejected)
            else:
                outcomes, count = await service.write(events), len(events)
        except BadEvent as error:
            if is_file:
                raise BadEvent(int(rows[error.row]), error.field, error.reason) from None
            if not is_arrow(body) and body[:99].lstrip()[:1] not in b"[{":
                error.hint = "; send CSV as text/csv"
            raise
    accepted = Accepted(
        count, outcomes["expired_on_arrival"], outcomes["stale"], outcomes["unmatched"]
    )
    if skipping:
        accepted.skipped = skipped + len(events) - count
    return json_response(accepted)


def _no_point(name: str, id: str) -> NotFound:
    return NotFound(f"{name} has no live point {id!r}; it may have expired")


@router.get(f"/{ID_IN_PATH}", responses={200: content(LivePoint)})
async def get_point(
    name: StreamName, id: str, service: TheService, with_coords: WithCoords = True
) -> Response:
    def find(stream: Stream) -> Point | None:
        model = stream.full_model("look up one")
        return None if model is None else model.get(id)

    if (point := await service.ask(name, find)) is None:
        raise _no_point(name, id)
    return json_response(live_point(point), with_coords=with_coords)


@router.delete(f"/{ID_IN_PATH}", status_code=204)
async def delete_point(name: StreamName, id: str, service: TheService) -> None:
    await service.ask(name, lambda stream: stream.full_model("remove one"))
    outcomes = await service.write(EventTable.from_events([Event(op="delete", id=id)], name))
    if not outcomes["deleted"]:
        raise _no_point(name, id)
