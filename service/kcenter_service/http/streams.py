"""Routes for streams, their settings and their rejected events."""

import json
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from kcenter_service.config.stream import StreamSettings
from kcenter_service.http.intake import intake_of
from kcenter_service.http.wiring import COMPONENTS, StreamName, TheService, content, json_response
from kcenter_service.service import Service
from kcenter_service.streams.rejections import Rejection

router = APIRouter(prefix="/v1/streams", tags=["streams"])
across_streams = APIRouter(prefix="/v1", tags=["streams"])

COMPONENTS["StreamSettings"] = StreamSettings.model_json_schema()
_SETTINGS_BODY = {
    "schema": {"$ref": "#/components/schemas/StreamSettings"},
    "example": {"k": 10, "ttl": 600},
}
_MOST_SETTINGS_BYTES = 2 << 20


class StreamInfo(StreamSettings):
    """A stream's settings and size. `suspended` says why it does not answer, if it does not."""

    name: str
    live_points: int | None
    site_count: int
    fixed_count: int
    suspended: str | None


class StreamList(BaseModel):
    """All streams, by name."""

    streams: list[StreamInfo]


class RejectedList(msgspec.Struct):
    """Rejected events, the newest first."""

    rejected: list[Rejection]


@router.get("", response_model=StreamList)
async def list_streams(service: TheService) -> Response:
    return json_response({"streams": await service.list_streams()})


@router.get("/{name}", response_model=StreamInfo)
async def get_stream(name: StreamName, service: TheService) -> Response:
    return json_response(await service.describe(name))


@router.put(
    "/{name}",
    response_model=StreamInfo,
    responses={201: {"model": StreamInfo}},
    openapi_extra={"requestBody": {"content": {"application/json": _SETTINGS_BODY}}},
)
async def put_stream(
    name: StreamName,
    request: Request,
    service: TheService,
    reset: Annotated[
        bool, Query(description="Empty the stream, so any setting may change.")
    ] = False,
) -> Response:
    """Create a stream, or change the given settings and keep the others.

    `mode`, `metric`, `dimension` and `clock` are fixed while the stream has live points, and so are
    a compact stream's `k` and `epsilon`.
    """
    async with intake_of(request).body(request, _MOST_SETTINGS_BYTES) as body:
        StreamSettings.model_validate_json(body := body or b"{}", strict=True)
    return await stream_response(
        service, name, await service.configure(name, json.loads(body), reset)
    )


async def stream_response(service: Service, name: str, is_new: bool) -> Response:
    response = await get_stream(name, service)
    response.status_code = 201 if is_new else 200
    return response


@router.delete("/{name}", status_code=204)
async def delete_stream(name: StreamName, service: TheService) -> None:
    """Forget a stream's points, settings, places and backlog. A later event creates it anew."""
    await service.delete(name)


@router.get("/{name}/rejected", responses={200: content(RejectedList)})
async def get_rejected(name: StreamName, service: TheService) -> Response:
    """The latest 100, newest first. Those with no readable stream are listed under `default`."""
    return json_response(RejectedList(await service.rejections(name)))


@across_streams.get("/rejected", responses={200: content(RejectedList)})
async def list_rejected(
    service: TheService, limit: Annotated[int, Query(ge=1, le=10_000)] = 100
) -> Response:
    """The latest rejection under each name, also of streams that do not exist. Newest first."""
    return json_response(RejectedList((await service.latest_rejections())[:limit]))
