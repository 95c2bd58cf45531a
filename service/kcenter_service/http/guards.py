"""Keeps web pages from using a visitor's browser to reach the service."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from kcenter_service.config.server import is_loopback
from kcenter_service.http.problems import problem


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


class SameOrigin:
    """Refuses other origins and, given `host_names`, other names: those are DNS rebinding."""

    def __init__(self, app: ASGIApp, host_names: set[str] | None) -> None:
        self._app = app
        self._host_names = host_names

    def _answers_to(self, name: str) -> bool:
        return self._host_names is None or name in self._host_names or is_loopback(name)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            host = headers.get("host", "localhost")
            origin = headers.get("origin")
            # An image or a script comes with no origin. A link that is followed does no harm.
            foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            embedded = foreign and headers.get("sec-fetch-dest") != "document"
            if not self._answers_to(_hostname(host)):
                app = problem(403, "address this service as localhost, or as one of allowed_hosts")
            elif embedded or (origin is not None and origin.partition("://")[2] != host):
                app = problem(403, "pages from another origin may not use this service")
        await app(scope, receive, send)
