"""Puts the routes together."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from kcenter_service.api import centers, changes, operations, points, problems, streams
from kcenter_service.api.guards import SameOrigin
from kcenter_service.api.wiring import COMPONENTS, Parts, content


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["schemas"] |= COMPONENTS
        return document


def create_app(parts: Parts, local_only: bool) -> FastAPI:
    failure = {"description": "What went wrong", **content(problems.Problem, problems.MEDIA_TYPE)}
    app = _App(
        title="kcenter",
        summary="k good centres over streams of points that expire",
        version=version("kcenter-stream"),
        responses={"default": failure},
        generate_unique_id_function=lambda route: route.name,
        redoc_url=None,
    )
    app.state.parts = parts
    for module in (centers, changes, points, streams, operations):
        app.include_router(module.router)
    problems.install(app)
    app.add_middleware(SameOrigin, local_only=local_only)
    return app
