"""Routes that only other replicas call. Bodies are MessagePack."""

from functools import partial
from typing import Annotated, TypeVar

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from kcenter_service.cluster.deliveries import Order, deliver
from kcenter_service.cluster.peers import PEER_PATH
from kcenter_service.cluster.publishing import Application, judge
from kcenter_service.cluster.replica import Replica
from kcenter_service.errors import NotReady
from kcenter_service.http.jobs import jobs_at_home
from kcenter_service.http.streams import streams_at_home
from kcenter_service.http.wiring import Service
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


async def _replica(log: str, service: Service) -> Replica:
    for replica in service.replicas:
        if replica.pipeline.log.name == log:
            return replica
    raise NotReady("the replicas' bindings differ; give them all the same config file")


OfLog = Annotated[Replica, Depends(_replica)]


@router.post("/changes")
async def changes(request: Request, service: Service, replica: OfLog) -> Response:
    async with service.peer_intake.body(request) as body:
        order = _decode(body, Order)
    return _reply(await deliver(replica.pipeline, replica.ownership, order))


@router.post("/admit")
async def admit(request: Request, service: Service) -> Response:
    async with service.intake.body(request) as body:
        return _reply(await judge(service.replica, _decode(body, Application)))


async def _homes(request: Request, service: Service) -> Homes:
    async with service.peer_intake.body(request) as body:
        return _decode(body, Homes)


@router.post("/streams")
async def streams(homes: Annotated[Homes, Depends(_homes)], replica: OfLog) -> Response:
    return _reply(await replica.for_homes(homes, partial(streams_at_home, replica)))


@router.post("/jobs")
async def jobs(homes: Annotated[Homes, Depends(_homes)], service: Service) -> Response:
    return _reply(await service.replica.for_homes(homes, partial(jobs_at_home, service)))
