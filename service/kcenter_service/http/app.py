"""Puts the routes together."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI

from kcenter_service.config.server import Settings, revealed
from kcenter_service.errors import Problem
from kcenter_service.http import (
    centers,
    changes,
    jobs,
    nearest,
    operations,
    peers,
    places,
    plan,
    points,
    problems,
    sample,
    streams,
)
from kcenter_service.http.description import completed
from kcenter_service.http.forwarding import Forwarding
from kcenter_service.http.guards import OriginGuard
from kcenter_service.http.intake import Intake
from kcenter_service.http.parameters import refuse_unknown
from kcenter_service.http.tokens import Tokens
from kcenter_service.http.wiring import content
from kcenter_service.service import Service
from kcenter_service.web import page


class _App(FastAPI):
    """Describes more of the API than FastAPI can see."""

    def openapi(self) -> dict[str, Any]:
        return completed(super().openapi())


def create_app(service: Service, settings: Settings) -> FastAPI:
    failure = {"description": "What went wrong", **content(Problem, problems.MEDIA_TYPE)}
    app = _App(
        title="kcenter",
        summary="k good centres over streams of points that expire",
        version=version("kcenter-stream"),
        responses={"default": failure},
        generate_unique_id_function=lambda route: route.name,
        docs_url=None,  # FastAPI's own pages load their scripts from elsewhere
        redoc_url=None,
        dependencies=[Depends(refuse_unknown)],
    )
    app.state.service = service
    app.state.base_map = operations.BaseMap(settings.map_tiles, settings.map_attribution)
    app.state.intakes = {"clients": Intake(), "peers": Intake()}
    for module in (
        centers,
        plan,
        nearest,
        changes,
        points,
        sample,
        streams,
        places,
        jobs,
        operations,
        peers,
    ):
        app.include_router(module.router)
    app.include_router(streams.across_streams)
    page.install(app, settings.map_origin)
    problems.install(app)
    # The last is the outermost.
    if settings.kafka is not None:
        app.add_middleware(Forwarding, service=service)
    if (token := revealed(settings.token)) is not None:
        app.add_middleware(Tokens, token=token, read_token=revealed(settings.read_token))
    app.add_middleware(OriginGuard, host_names=settings.host_names, origins=settings.origins)
    return app
