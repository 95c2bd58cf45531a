"""Routes for a stream's centres and their members."""

import asyncio
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response

from kcenter.partitioned import Snapshot
from kcenter_service.config.stream import StreamSettings
from kcenter_service.errors import Conflict, NotFound
from kcenter_service.http.coords import WithCoords
from kcenter_service.http.effort import MAX_EFFORT_S, Effort, searching
from kcenter_service.http.wiring import StreamName, TheService, content, json_response
from kcenter_service.service import Service
from kcenter_service.streams.answers import (
    Answer,
    Center,
    Centers,
    FixedCenter,
    LivePoint,
    Place,
    Witnesses,
    live_point,
)
from kcenter_service.streams.stream import Stream

router = APIRouter(prefix="/v1/streams/{name}", tags=["centers"])

_PROOF_S = 0.25  # for a certificate that is asked for before the stream has one
_CERTIFICATE = Query(description="Add the witnesses and weights of a proof for the lower bound.")
_CENTERS_BODY = content(Centers)
_CENTERS_BODY["content"]["application/geo+json"] = {"schema": {"type": "object"}}


class Members(msgspec.Struct):
    """A page of a centre's members. Pass `next` as `after` for the following one, if any."""

    points: list[LivePoint]
    next: str | None


class TypicalMember(msgspec.Struct):
    """The member of a slot's cluster that is nearest to its mean."""

    slot: int
    point: LivePoint


class TypicalMembers(msgspec.Struct):
    """One for each centre that has members."""

    typical: list[TypicalMember]


def _feature(role: str, place: Center | FixedCenter | Place) -> dict[str, Any]:
    properties = {"role": role, **msgspec.structs.asdict(place)}
    geometry = {"type": "Point", "coordinates": properties.pop("coords")}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _as_geojson(answer: Centers, settings: StreamSettings) -> dict[str, Any]:
    """The places become features, and the rest of the answer stands beside them."""
    if (dimension := settings.dimension) not in (None, 2):
        raise Conflict(f"GeoJSON needs longitude and latitude, not {dimension} coordinates")
    if settings.metric not in (None, "haversine"):
        raise Conflict(
            f"GeoJSON needs degrees, but this stream's metric is {settings.metric}, not haversine; "
            "leave out format=geojson"
        )
    rest = msgspec.structs.asdict(answer)
    features = [_feature("center", center) for center in rest.pop("centers")]
    features += [_feature("fixed", center) for center in rest.pop("fixed")]
    features += [_feature("worst_served", worst)] if (worst := rest.pop("worst_served")) else []
    features += [_feature("outlier", outlier) for outlier in rest.pop("outliers")]
    if answer.certificate is None:
        del rest["certificate"]
    return {"type": "FeatureCollection", "features": features, **rest}


async def _proved_answer(service: Service, name: str) -> Answer:
    """The stream's own answer, with a certificate that is sought now unless it has a good one."""

    def take(stream: Stream) -> tuple[Answer, Snapshot | None]:
        model = stream.full_model("name witnesses")
        answer = stream.answer()
        kept = answer.solution.certificate
        is_good = kept is not None and kept.radius >= answer.solution.lower_bound
        return answer, None if model is None or is_good else model.snapshot()

    async with service.proving:
        answer, snapshot = await service.ask(name, take)
        service.proofs.watch(name)
        if snapshot is None:
            return answer
        certificate = await asyncio.to_thread(snapshot.prove, _PROOF_S)
        await service.ask(name, lambda stream: stream.keep_proof(snapshot, certificate))
    return answer._replace(solution=answer.solution.with_certificate(certificate))


async def _best_answer(service: Service, name: str, seconds: float) -> Answer:
    def take(stream: Stream) -> tuple[Answer, Snapshot | None]:
        model = stream.full_model("search them")
        return stream.answer(), None if model is None else model.snapshot()

    async with searching(service):
        answer, snapshot = await service.ask(name, take)
        best = answer.solution
        if snapshot is not None:
            best = await asyncio.to_thread(snapshot.improve, seconds)
        assert answer.travel is not None
        travel = answer.travel.way_to(best, answer.settings.metric or "euclidean")
        return answer._replace(solution=best, epoch=None, travel=travel)


@router.get("/centers", responses={200: _CENTERS_BODY})
async def get_centers(
    name: StreamName,
    service: TheService,
    format: Literal["json", "geojson"] = "json",
    effort: Effort = 0,
    certificate: Annotated[bool, _CERTIFICATE] = False,
    with_coords: WithCoords = True,
) -> Response:
    """At most k centres, with a proof of how good they are for their placement.

    With `effort`, the best answer found in that time. The stream's own centres do not move.
    """
    if format == "geojson" and not with_coords:
        raise HTTPException(422, "GeoJSON needs its coordinates; leave out coords or format")
    is_earlier = False
    if effort:
        answer = await _best_answer(service, name, min(effort, MAX_EFFORT_S))
    elif certificate:
        answer = await _proved_answer(service, name)
    else:
        answer, is_earlier = await service.answer(name)
    body = service.for_client(name, answer, is_earlier)
    if certificate:
        body.certificate = Witnesses.of(answer.solution.certificate, answer.settings)
    if format == "geojson":
        geojson = _as_geojson(body, answer.settings)
        return json_response(geojson, media_type="application/geo+json")
    return json_response(body, with_coords=with_coords)


@router.get("/centers/{slot}/points", responses={200: content(Members)})
async def get_members(
    name: StreamName,
    slot: int,
    service: TheService,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000,
    after: Annotated[str | None, Query(pattern=r"^-?[0-9]{1,19}$")] = None,
    with_coords: WithCoords = True,
) -> Response:
    """The live points nearest to a slot's centre. One that stays there is listed exactly once."""

    def members(stream: Stream) -> Members:
        model = stream.full_model("list members")
        if model is None or slot not in stream.answer().solution.with_fixed()[0].tolist():
            raise NotFound(f"{name} has no centre in slot {slot}")
        page = model.members(slot, limit, int(after) if after else None)
        points = list(map(live_point, page.points, page.distances.tolist(), strict=True))
        return Members(points, None if page.next is None else str(page.next))

    return json_response(await service.ask(name, members), with_coords=with_coords)


@router.get("/typical", responses={200: content(TypicalMembers)})
async def get_typical(
    name: StreamName, service: TheService, with_coords: WithCoords = True
) -> Response:
    """A typical member of each cluster. The centres themselves lean to the odd ones."""

    def typical(stream: Stream) -> TypicalMembers:
        model = stream.full_model("find typical members")
        stream.answer()  # so that the feed has any change of slots
        members = {} if model is None else model.typical()
        return TypicalMembers(
            [TypicalMember(slot, live_point(each)) for slot, each in members.items()]
        )

    return json_response(await service.ask(name, typical), with_coords=with_coords)
