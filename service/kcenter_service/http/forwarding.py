"""Passes a request about a stream or a job to the replica that owns it."""

import contextlib
import re
from collections.abc import AsyncIterator
from functools import partial

import httpx
from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kcenter_service.config.limits import STREAM_NAME_PATTERN
from kcenter_service.errors import Backlog, NotReady
from kcenter_service.http.intake import intake_of
from kcenter_service.http.problems import problem, respond
from kcenter_service.peers import Unreached
from kcenter_service.service import Service
from kcenter_service.waiting import retry_until_ready

_FORWARDED = "kcenter-forwarded"
_MISDIRECTED = 421
_OWNED = re.compile(rf"/v1/(?:streams|jobs)/({STREAM_NAME_PATTERN})(?:/|\Z)")
# The client's own token goes along, so that forwarding grants nothing.
_REQUEST_HEADERS = {b"authorization", b"content-type", b"last-event-id"}
_HOP_HEADERS = {"connection", "date", "server", "transfer-encoding"}


async def _relay(service: Service, feed: httpx.Response) -> AsyncIterator[bytes]:
    """It ends if its owner may have changed, and the client resumes."""
    chunks = feed.aiter_raw()

    async def more() -> bytes:
        return await anext(chunks, b"")

    async with contextlib.aclosing(feed):
        with contextlib.suppress(httpx.HTTPError, NotReady):
            while not service.stopping and (chunk := await service.peers.unless_reassigned(more())):
                yield chunk


async def _answer(service: Service, url: str, response: httpx.Response) -> Response:
    status = response.status_code
    headers = {name: value for name, value in response.headers.items() if name not in _HOP_HEADERS}
    if headers.get("content-type", "").startswith("text/event-stream"):
        return StreamingResponse(_relay(service, response), status, headers)
    try:
        content = await service.peers.unless_reassigned(response.aread())
    except httpx.HTTPError:
        raise NotReady(f"the replica at {url} broke off its answer") from None
    finally:
        await response.aclose()
    if status == 401:
        raise NotReady(f"the replica at {url} refuses a token that this one takes; they must agree")
    if status == _MISDIRECTED:
        service.peers.forget_owners()
        raise Unreached(f"the replica at {url} is not the owner of this; check `advertise`")
    return Response(content, status, headers)


async def _send(service: Service, name: str, request: Request, body: bytes) -> Response | None:
    try:
        if (url := await service.owner_of(name)) is None:
            return None
    except NotReady as error:
        raise Unreached(str(error)) from None
    scope = request.scope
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
    return await _answer(service, url, await service.peers.send(url, outgoing))


async def pass_on(service: Service, name: str, request: Request, body: bytes) -> Response | None:
    """The answer of the name's owner, or None if that is this replica."""
    if _FORWARDED in request.headers and not service.owns(name):
        return problem(_MISDIRECTED, "this replica is not the owner of this")
    return await retry_until_ready(partial(_send, service, name, request, body), Unreached)


def _with_body_unread(request: Request, body: bytes) -> Receive:
    scope = request.scope
    unread: list[Message] = [{"type": "http.request", "body": body}]
    scope["headers"] = [header for header in scope["headers"] if header[0] != b"content-encoding"]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return receive


class Forwarding:
    """Middleware that sends a request on if another replica owns what it names."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        service = self._service
        named = scope["type"] == "http" and _OWNED.match(scope["path"])
        if named and not service.owns(named[1]):
            request = Request(scope, receive)
            try:
                async with intake_of(request).body(request) as body:
                    app = await pass_on(service, named[1], request, body) or app
                if app is self._app:  # it has become this replica's meanwhile
                    receive = _with_body_unread(request, body)
            except (NotReady, Backlog, HTTPException) as error:
                app = await respond(request, error)
        await app(scope, receive, send)
