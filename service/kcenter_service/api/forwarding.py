"""Passes a request about a stream to the replica that is its home."""

import re
from collections.abc import AsyncIterator, Callable
from functools import partial

import httpx
from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kcenter_service.api.problems import problem, respond
from kcenter_service.api.wiring import Parts
from kcenter_service.cluster.peers import Unreached
from kcenter_service.cluster.replica import patiently
from kcenter_service.events.schema import STREAM_NAME_PATTERN
from kcenter_service.streams.errors import Backlog, NotReady

_FORWARDED = "kcenter-forwarded"
_MISDIRECTED = 421
_HOMED = re.compile(rf"/v1/streams/({STREAM_NAME_PATTERN})(?:/|\Z)")
# The client's own token goes along, so that forwarding grants nothing.
_REQUEST_HEADERS = {b"authorization", b"content-type", b"last-event-id"}
_HOP_HEADERS = {"connection", "date", "server", "transfer-encoding"}


async def _relay(response: httpx.Response, stopping: Callable[[], bool]) -> AsyncIterator[bytes]:
    try:
        async for chunk in response.aiter_raw():
            yield chunk
            if stopping():
                break
    except httpx.HTTPError:
        return  # a change feed ends, and its client resumes
    finally:
        await response.aclose()


class Forwarding:
    def __init__(self, app: ASGIApp, service: Parts) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, replica = self._app, self._service.replica
        homed = scope["type"] == "http" and _HOMED.match(scope["path"])
        if homed and homed[1] not in replica.ownership.homes:
            request = Request(scope, receive)
            try:
                if _FORWARDED in request.headers:
                    app = problem(_MISDIRECTED, "this replica is not the stream's home")
                else:
                    app, receive = await self._pass_on(homed[1], request)
            except (NotReady, Backlog, HTTPException) as error:
                app = await respond(request, error)
        await app(scope, receive, send)

    async def _pass_on(self, name: str, request: Request) -> tuple[ASGIApp, Receive]:
        async with self._service.intake.body(request) as body:
            response = await patiently(partial(self._send, name, request, body), Unreached)
        if response is not None:
            return response, request.receive
        # The stream has come home meanwhile, and the body has been read.
        request.scope["headers"] = [
            h for h in request.scope["headers"] if h[0] != b"content-encoding"
        ]
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        return self._app, replay

    async def _send(self, name: str, request: Request, body: bytes) -> Response | None:
        replica, scope = self._service.replica, request.scope
        try:
            if (url := await replica.home_of(name)) is None:
                return None
        except NotReady as error:
            raise Unreached(str(error)) from None
        headers = [header for header in scope["headers"] if header[0] in _REQUEST_HEADERS]
        # As it came: a URL would be normalised, and an id may be "..".
        target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
        outgoing = httpx.Request(
            request.method,
            url,
            headers=[*headers, (_FORWARDED.encode(), b"1")],
            content=body,
            extensions={"target": target},
        )
        return await self._answer(url, await replica.peers.send(url, outgoing))

    async def _answer(self, url: str, response: httpx.Response) -> Response:
        status = response.status_code
        headers = {
            name: value for name, value in response.headers.items() if name not in _HOP_HEADERS
        }
        if headers.get("content-type", "").startswith("text/event-stream"):
            return StreamingResponse(_relay(response, self._service.stopping), status, headers)
        try:
            content = await self._service.replica.ownership.unless_reassigned(response.aread())
        except httpx.HTTPError:
            raise NotReady(f"the replica at {url} broke off its answer") from None
        finally:
            await response.aclose()
        if status == _MISDIRECTED:
            self._service.replica.peers.forget_owners()
            raise Unreached(f"the replica at {url} is not the stream's home; check `advertise`")
        return Response(content, status, headers)
