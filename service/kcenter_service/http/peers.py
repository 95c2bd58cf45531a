"""Routes that only other replicas call. Bodies are packed as the stream log's records are."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from kcenter_service.events.table import EventTable
from kcenter_service.http.intake import intake_of
from kcenter_service.http.jobs import jobs_here
from kcenter_service.http.wiring import TheService
from kcenter_service.packing import pack, unpack
from kcenter_service.peers import PEER_PATH

router = APIRouter(prefix=PEER_PATH, include_in_schema=False)

_MOST_BYTES = 256 << 20  # a request's events take more room as a table than they may have come in


def _body_as(kind: Any) -> Any:
    async def read(request: Request) -> Any:
        async with intake_of(request, "peers").body(request, _MOST_BYTES) as body:
            try:
                return await asyncio.to_thread(unpack, body, kind)
            except ValueError as error:
                raise HTTPException(422, f"not a message from a replica: {error}") from None

    return Depends(read)


Events = Annotated[EventTable, _body_as(EventTable)]
Partitions = Annotated[list[int], _body_as(list[int])]


@router.post("/check")
async def check(events: Events, service: TheService) -> Response:
    return Response(pack(await service.check_here(events)))


@router.post("/write")
async def write(events: Events, service: TheService) -> Response:
    return Response(pack(await service.write_here(events)))


@router.post("/streams")
async def streams(numbers: Partitions, service: TheService) -> Response:
    return Response(pack(await service.streams_here(numbers)))


@router.post("/rejections")
async def rejections(numbers: Partitions, service: TheService) -> Response:
    return Response(pack(await service.rejections_here(numbers)))


@router.post("/jobs")
async def jobs(numbers: Partitions, service: TheService) -> Response:
    return Response(pack(await jobs_here(service, numbers)))


@router.post("/marks")
async def marks(
    topic: str, generation: str, number: int, numbers: Partitions, service: TheService
) -> Response:
    return Response(pack(await service.marks_here(topic, generation, number, numbers)))


@router.post("/ping")
async def ping(numbers: Partitions, service: TheService) -> Response:
    """Fails unless this replica is the owner that it is taken for."""
    service.check_owns(numbers)
    return Response(pack(True))
