"""Routes for streams, their settings and their rejected events."""

import json
from functools import partial

import msgspec
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from kcenter_service.cluster.replica import Replica
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.faults import Rejection
from kcenter_service.http.wiring import Service, StreamName, content, json_response
from kcenter_service.streams.state import State

router = APIRouter(prefix="/v1/streams", tags=["streams"])

_SETTINGS_BODY = {"schema": StreamSettings.model_json_schema(), "example": {"k": 10, "ttl": 600}}


class StreamInfo(StreamSettings):
    name: str
    live_points: int | None


class StreamList(BaseModel):
    streams: list[StreamInfo]


class RejectedList(msgspec.Struct):
    rejected: list[Rejection]


def _describe(state: State, name: str) -> StreamInfo:
    stream = state.stream(name)
    return StreamInfo(
        name=name, live_points=stream.live_points, **stream.summary.settings.model_dump()
    )


async def streams_at_home(replica: Replica) -> list[str]:
    """Each as JSON."""

    def describe(state: State) -> list[str]:
        homes = replica.ownership.homes
        return [_describe(state, name).model_dump_json() for name in state.streams if name in homes]

    return await replica.ask(None, describe)


@router.get("")
async def list_streams(service: Service) -> StreamList:
    texts = []
    for replica in service.replicas:
        texts += await replica.from_every_home("streams", partial(streams_at_home, replica), str)
    infos = map(StreamInfo.model_validate_json, texts)
    return StreamList(streams=sorted(infos, key=lambda info: info.name))


@router.get("/{name}")
async def get_stream(name: StreamName, service: Service) -> StreamInfo:
    return await service.ask(name, lambda state: _describe(state, name))


@router.put(
    "/{name}",
    responses={201: {"model": StreamInfo}},
    openapi_extra={"requestBody": {"content": {"application/json": _SETTINGS_BODY}}},
)
async def put_stream(
    name: StreamName, request: Request, response: Response, service: Service
) -> StreamInfo:
    """Create a stream, or change the given settings and keep the others.

    `mode`, `metric`, `dimension` and `clock` are fixed once the stream has had points, and so are a
    compact stream's `k` and `epsilon`.
    """
    async with service.intake.body(request) as body:
        StreamSettings.model_validate_json(body := body or b"{}", strict=True)
    if await service.writes.configure(name, json.loads(body)):
        response.status_code = 201
    return await get_stream(name, service)


@router.delete("/{name}", status_code=204)
async def delete_stream(name: StreamName, service: Service) -> None:
    """Forget a stream's points and settings. A later event creates it anew."""
    await service.writes.delete(name)


@router.get("/{name}/rejected", responses={200: content(RejectedList)})
async def get_rejected(name: StreamName, service: Service) -> Response:
    """The latest 100, newest first. Those with no readable stream are listed under `default`."""

    def latest(state: State) -> list[Rejection]:
        if not (rejections := state.rejections.latest(name)):
            state.stream(name)
        return rejections

    return json_response(RejectedList(await service.ask(name, latest)))
