"""Routes for probes and Prometheus."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from kcenter_service.errors import NotReady
from kcenter_service.http.wiring import Service

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def health() -> dict[str, str]:
    """Answers while the process lives. If the pipeline fails, the process exits."""
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(service: Service) -> dict[str, str]:
    """503 until this replica's partitions are restored, and while the log is out of reach."""
    for replica in service.replicas:
        replica.ownership.check()
        if not replica.pipeline.log.reachable:
            raise NotReady("the broker has not answered for some seconds, so answers may be stale")
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
def metrics(service: Service) -> Response:
    text = generate_latest(service.replica.pipeline.state.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
