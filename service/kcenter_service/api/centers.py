"""The route for a stream's centres."""

import time
from itertools import repeat
from typing import Any

import msgspec
from fastapi import APIRouter, Response

from kcenter_service.api.points import Expiry, as_sent, expiry
from kcenter_service.api.wiring import Service, StreamName, content, json_response
from kcenter_service.streams.state import Answer, State

router = APIRouter(prefix="/v1/streams/{name}", tags=["centers"])


class Center(msgspec.Struct):
    slot: int
    id: int | str
    coords: list[float]
    expires_at: Expiry
    size: int | None
    payload: Any


class Centers(msgspec.Struct):
    """lower_bound ≤ the best possible radius ≤ the true radius ≤ radius.

    The answer holds for the points that were live at `as_of`, from the records before `offsets`
    in each partition. `catching_up` says that the log had more, or is out of reach. A compact
    stream cannot know `live_points` or sizes.
    """

    centers: list[Center]
    radius: float
    lower_bound: float
    live_points: int | None
    as_of: float | None
    offsets: dict[int, int]
    catching_up: bool


def _describe(answer: Answer, catching_up: bool) -> Centers:
    solution = answer.solution
    centers = map(
        Center,
        range(len(solution.ids)),
        solution.ids.tolist(),
        solution.centers.tolist(),
        map(expiry, solution.expires_at.tolist()),
        repeat(None) if solution.sizes is None else solution.sizes.tolist(),
        map(as_sent, solution.payloads),
    )
    return Centers(
        centers=list(centers),
        radius=solution.radius,
        lower_bound=solution.lower_bound,
        live_points=answer.live_points,
        as_of=answer.as_of,
        offsets=dict(sorted(answer.offsets.items())),
        catching_up=catching_up,
    )


@router.get("/centers", responses={200: content(Centers)})
async def get_centers(name: StreamName, service: Service) -> Response:
    """At most k live points as centres, with a proof of how good they are."""
    started = time.perf_counter()

    def respond(state: State) -> Response:
        response = json_response(_describe(state.answer(name), service.pipeline.catching_up))
        state.metrics.query_seconds.labels(name).observe(time.perf_counter() - started)
        return response

    return await service.pipeline.ask(respond)
