"""Routes that only other replicas call. Bodies are MessagePack."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response

from kcenter_service.api.jobs import jobs_at_home
from kcenter_service.api.streams import streams_at_home
from kcenter_service.api.wiring import Parts, Service
from kcenter_service.cluster.deliveries import Order, deliver
from kcenter_service.cluster.peers import PEER_PATH
from kcenter_service.cluster.publishing import Application, judge
from kcenter_service.streams.homes import Homes

router = APIRouter(prefix=PEER_PATH, include_in_schema=False)

Body = TypeVar("Body")


def _decode(body: bytes, kind: type[Body]) -> Body:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except msgspec.MsgspecError as error:
        raise HTTPException(422, f"not a message from a replica: {error}") from None


def _reply(body: object) -> Response:
    return Response(msgspec.msgpack.encode(body), media_type="application/vnd.msgpack")


@router.post("/changes")
async def changes(request: Request, service: Service) -> Response:
    async with service.peer_intake.body(request) as body:
        order = _decode(body, Order)
    return _reply(await deliver(service.replica.pipeline, service.replica.ownership, order))


@router.post("/admit")
async def admit(request: Request, service: Service) -> Response:
    async with service.intake.body(request) as body:
        return _reply(await judge(service.replica, _decode(body, Application)))


async def _listed(
    request: Request, service: Parts, here: Callable[[Parts], Awaitable[object]]
) -> Response:
    async with service.peer_intake.body(request) as body:
        homes = _decode(body, Homes)
    return _reply(await service.replica.for_homes(homes, partial(here, service)))


@router.post("/streams")
async def streams(request: Request, service: Service) -> Response:
    return await _listed(request, service, streams_at_home)


@router.post("/jobs")
async def jobs(request: Request, service: Service) -> Response:
    return await _listed(request, service, jobs_at_home)
