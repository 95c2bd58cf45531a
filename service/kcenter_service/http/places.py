"""Routes for a stream's sites and its fixed centres."""

import asyncio
from weakref import WeakValueDictionary

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response

from kcenter_service.errors import Conflict, NotFound
from kcenter_service.events.places import (
    NOUNS,
    BadPlaces,
    Details,
    GivenPlaces,
    NamedPlace,
    PlaceKind,
    PlaceList,
    check_count,
    with_details,
)
from kcenter_service.events.schema import Event
from kcenter_service.formats.decoder import unusable
from kcenter_service.formats.json import BAD_JSON
from kcenter_service.http.coords import WithCoords
from kcenter_service.http.intake import intake_of
from kcenter_service.http.points import ID_IN_PATH
from kcenter_service.http.streams import StreamInfo, stream_response
from kcenter_service.http.uploads import FILE_TYPES, Columns, FileColumns
from kcenter_service.http.wiring import StreamName, TheService, content, json_response
from kcenter_service.service import Service
lazy from kcenter_service.files.places import read_places

router = APIRouter(prefix="/v1/streams/{name}", tags=["sites and fixed centres"])

_BODY = content(GivenPlaces)
_BODY["content"]["application/json"]["example"] = [{"id": "north", "lon": -73.95, "lat": 40.8}]
_BODY["content"] |= {media_type: {} for media_type in FILE_TYPES}


_ID_AND_POSITION = ("id", "coords", "lon", "lat")
_GEOJSON = (b'"FeatureCollection"', b'"Feature"')
_locks: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()


def _turn(service: Service, name: str) -> asyncio.Lock:
    """Closing one place rewrites the list, which must not undo a change made meanwhile."""
    return _locks.setdefault((id(service), name), asyncio.Lock())


def _from_json(kind: PlaceKind, body: bytes, columns: FileColumns) -> PlaceList | None:
    if fault := unusable(body):
        raise HTTPException(422, str(fault))
    try:
        if body.lstrip().startswith(b"{"):
            members = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
            if bytes(members.get("type", b"")) in _GEOJSON:
                return _from_file(kind, body, columns)
            if kind not in members:
                raise BadPlaces(
                    f"the body is one object, but a PUT replaces all the {NOUNS[kind]}; send an "
                    "array of them, even of one: [{…}]"
                )
            body = bytes(members[kind])
        given = msgspec.json.decode(body, type=GivenPlaces)
        fields = msgspec.json.decode(body, type=list[list[float] | Details])
    except BAD_JSON as error:
        advice = "send an array of positions or of objects, or a file with its content type"
        raise HTTPException(422, f"{advice}: {str(error)[:200]}") from None
    if not given and kind == "fixed":
        return None
    check_count(kind, len(given))
    events = [Event(coords=item) if isinstance(item, list) else item for item in given]
    return PlaceList.of(kind, with_details(events, list(map(_details, fields)))[0])


def _details(fields: list[float] | Details) -> Details:
    if isinstance(fields, list):
        return {}
    return {k: v for k, v in fields.items() if k not in _ID_AND_POSITION and bytes(v) != b"null"}


def _from_file(kind: PlaceKind, body: bytes, columns: FileColumns) -> PlaceList:
    with columns.reading(body) as choice:
        return read_places(kind, body, choice).places


def _add_routes(kind: PlaceKind, about: str, on_delete: str) -> None:
    listing = msgspec.defstruct(f"{kind.title()}List", [(kind, list[NamedPlace])])

    @router.get(f"/{kind}", name=f"get_{kind}", responses={200: content(listing)})
    async def get(
        name: StreamName, service: TheService, with_coords: WithCoords = True
    ) -> Response:
        places = (await service.places(name)).get(kind)
        return await asyncio.to_thread(
            lambda: json_response(
                {kind: places.listed() if places else []}, with_coords=with_coords
            )
        )

    @router.put(
        f"/{kind}",
        name=f"put_{kind}",
        description=about,
        response_model=StreamInfo,
        responses={201: {"model": StreamInfo}},
        openapi_extra={"requestBody": _BODY},
    )
    async def put(
        name: StreamName, request: Request, service: TheService, columns: Columns
    ) -> Response:
        async with intake_of(request).body(request) as body:
            places: PlaceList | None
            if columns.is_file(request, body):
                places = await asyncio.to_thread(_from_file, kind, body, columns)
            else:
                places = await asyncio.to_thread(_from_json, kind, body, columns)
        async with _turn(service, name):
            is_new = await service.place(name, {kind: places})
        return await stream_response(service, name, is_new)

    @router.delete(f"/{kind}", name=f"delete_{kind}", description=on_delete, status_code=204)
    async def delete(name: StreamName, service: TheService) -> None:
        await service.describe(name)  # which raises if there is no such stream
        async with _turn(service, name):
            await service.place(name, {kind: None})

    @router.delete(f"/{kind}/", include_in_schema=False)
    async def delete_without_id() -> None:
        """Or an empty id would be redirected to the route that deletes them all."""
        raise NotFound("the id is empty")

    @router.delete(f"/{kind}/{ID_IN_PATH}", name=f"delete_one_of_{kind}", status_code=204)
    async def delete_one(name: StreamName, id: str, service: TheService) -> None:
        """Close one place, and keep the others with their ids."""
        async with _turn(service, name):
            places = (await service.places(name)).get(kind)
            others = places and await asyncio.to_thread(places.without, kind, id)
            if places is None or (others and others.count == places.count):
                raise NotFound(f"none of the {NOUNS[kind]} of {name} has the id {id!r}")
            if others is None and kind == "sites":
                raise Conflict(f"{id!r} is the last site; DELETE …/sites frees the centres")
            await service.place(name, {kind: others})


_add_routes(
    "sites",
    "Replace the only places where centres may stand. The placement becomes `sites`.",
    "The centres stay where they are, and the placement becomes `anywhere`.",
)
_add_routes(
    "fixed",
    "Replace the centres that serve too, never move, and come on top of k.",
    "Leave the k centres to serve alone.",
)
