"""Bearer tokens: one that may do anything, and one that may only read."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from kcenter_service.config.limits import STREAM_NAME_PATTERN
from kcenter_service.http.problems import problem
from kcenter_service.web.page import PAGE_PATHS

_OPEN_PATHS = {*PAGE_PATHS, "/openapi.json", "/healthz", "/readyz"}
_READING_POST = re.compile(rf"/v1/streams/{STREAM_NAME_PATTERN}/(assign|nearest)")


def _is(given: str, token: str | None) -> bool:
    return token is not None and secrets.compare_digest(given.encode(), token.encode())


def only_reads(method: str | None, path: str) -> bool:
    return method in ("GET", "HEAD") or (method == "POST" and bool(_READING_POST.fullmatch(path)))


class Tokens:
    """Middleware that refuses a request unless its path is open or its token allows it."""

    def __init__(self, app: ASGIApp, token: str, read_token: str | None) -> None:
        self._app = app
        self._token = token
        self._read_token = read_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] not in _OPEN_PATHS:
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            given = given.strip() if scheme.lower() == "bearer" else ""
            reads = only_reads(scope["method"], scope["path"])
            if _is(given, self._read_token):
                app = app if reads else problem(403, "this token may only read")
            elif not _is(given, self._token):
                cause = "the token is wrong" if given else "send `Authorization: Bearer TOKEN`"
                app = refusal = problem(401, f"{cause}; the commands read it from KCENTER_TOKEN")
                refusal.headers["WWW-Authenticate"] = "Bearer"
        await app(scope, receive, send)
