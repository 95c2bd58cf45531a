"""Keeps web pages from using a visitor's browser to reach the service."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from kcenter_service.api.problems import problem
from kcenter_service.settings import is_loopback


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


class SameOrigin:
    """Refuses other origins and, if `local_only`, other host names: those are DNS rebinding."""

    def __init__(self, app: ASGIApp, local_only: bool) -> None:
        self._app = app
        self._local_only = local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            host, origin = headers.get("host", "localhost"), headers.get("origin")
            # An image or a script comes with no origin. A link that is followed does no harm.
            foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            embedded = foreign and headers.get("sec-fetch-dest") != "document"
            if self._local_only and not is_loopback(_hostname(host)):
                app = problem(403, "this service listens on loopback; address it as localhost")
            elif embedded or (origin is not None and origin.partition("://")[2] != host):
                app = problem(403, "pages from another origin may not use this service")
        await app(scope, receive, send)
