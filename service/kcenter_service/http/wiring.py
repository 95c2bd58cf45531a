"""What routes share: their dependencies, and msgspec bodies that OpenAPI can describe."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, Path, Request, Response

from kcenter_service.cluster.replica import Replica
from kcenter_service.cluster.writes import Writes
from kcenter_service.config.limits import STREAM_NAME_PATTERN
from kcenter_service.http.intake import Intake
from kcenter_service.jobs.runner import Runner
from kcenter_service.streams.state import State

Result = TypeVar("Result")

# Filled as routes are declared, and merged into the OpenAPI document.
COMPONENTS: dict[str, Any] = {}


@dataclass
class Parts:
    replica: Replica  # of the service's own log
    bound: list[Replica]  # of each topic that the config file binds
    writes: Writes
    jobs: Runner
    stopping: Callable[[], bool]
    intake: Intake = field(default_factory=Intake)
    # Apart, since the requests that fill the other may be waiting for a peer's.
    peer_intake: Intake = field(default_factory=Intake)
    # One search with effort at a time: each takes a core, and a copy of its stream.
    searching: asyncio.Lock = field(default_factory=asyncio.Lock)
    # Likewise for reading a job's data.
    submitting: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def replicas(self) -> list[Replica]:
        return [self.replica, *self.bound]

    def replica_of(self, name: str) -> Replica:
        for replica in self.bound:
            if (bindings := replica.pipeline.state.bindings) and name in bindings.settings:
                return replica
        return self.replica

    async def ask(self, name: str, question: Callable[[State], Result]) -> Result:
        return await self.replica_of(name).ask(name, question)


async def _parts(request: Request) -> Parts:
    parts: Parts = request.app.state.parts
    return parts


Service = Annotated[Parts, Depends(_parts)]
StreamName = Annotated[str, Path(pattern=f"^{STREAM_NAME_PATTERN}$", examples=["orders"])]


def content(kind: Any, media_type: str = "application/json") -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components(
        [kind], ref_template="#/components/schemas/{name}"
    )
    COMPONENTS.update(components)
    return {"content": {media_type: {"schema": schema}}}


def json_response(body: object, media_type: str = "application/json") -> Response:
    return Response(msgspec.json.encode(body), media_type=media_type)
