"""Routes for probes, Prometheus and the page's map."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from kcenter_service.errors import NotReady
from kcenter_service.http.wiring import TheService, content, json_response

router = APIRouter(tags=["operations"])

_SHOWN_PROBLEMS = 20


class BaseMap(msgspec.Struct):
    """The settings `map_tiles` and `map_attribution`."""

    tiles: str | None
    attribution: str | None


@router.get("/v1/map", responses={200: content(BaseMap)})
async def get_map(request: Request) -> Response:
    """The map that the live page draws on. It needs a token, since the URL may hold a key."""
    return json_response(request.app.state.base_map)


@router.get("/healthz")
async def health() -> dict[str, str]:
    """Answers while the process lives. If a part of it fails, the process exits."""
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(
    service: TheService,
    strict: Annotated[bool, Query(description="503 also if it is only degraded.")] = False,
) -> dict[str, str | list[str]]:
    """503 until this replica's partitions are restored, and while the log is out of reach.

    It is `degraded`, and lists the `problems`, if a stream is suspended, an input is stuck or
    another replica cannot be reached. It still serves the rest, so should stay in service.
    """
    service.check_ready()
    if not (problems := service.problems()[:_SHOWN_PROBLEMS]):
        return {"status": "ready"}
    if strict:
        raise NotReady("; ".join(problems))
    return {"status": "degraded", "problems": problems}


@router.get("/metrics", response_class=Response)
def metrics(service: TheService) -> Response:
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
