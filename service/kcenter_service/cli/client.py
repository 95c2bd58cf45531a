"""Talks to a running service."""

import os
import time
from typing import Any
from urllib.parse import quote

import httpx

from kcenter_service.cli.errors import CommandError

_PATIENCE_S = 60


class Refused(CommandError):
    """The service answered with a problem."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.problem = problem


class StreamClient:
    """Sends the command line's HTTP requests about one stream."""

    def __init__(self, url: str | None, stream: str, token: str | None = None) -> None:
        here = f"127.0.0.1:{os.environ.get('KCENTER_PORT') or 8000}"
        url = url or os.environ.get("KCENTER_URL") or here
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        # Dots are escaped too, or a name such as ".." would be read as a path.
        self._stream_url = f"{self.url}/v1/streams/{quote(stream, safe='').replace('.', '%2E')}"
        token = token or os.environ.get("KCENTER_TOKEN") or os.environ.get("KCENTER_READ_TOKEN")
        if token and not (token.isascii() and token.strip().isprintable()):
            raise CommandError("the token may hold only printable ASCII characters")
        headers = {"authorization": f"Bearer {token.strip()}"} if token else {}
        self._http = httpx.Client(timeout=_PATIENCE_S, headers=headers)

    def close(self) -> None:
        self._http.close()

    def request(
        self, method: str, path: str = "", body: bytes | None = None, repeatable: bool = True
    ) -> httpx.Response:
        """Wait out a backlog, and also a 503 if it does no harm to send the request twice."""
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            try:
                response = self._http.request(method, self._stream_url + path, content=body)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise CommandError(
                    f"no answer from {self.url} ({error}); start `kcenter serve`, or pass --url"
                ) from None
            busy = response.status_code == 429 or (response.status_code == 503 and repeatable)
            if not busy or time.monotonic() > deadline:
                break
            time.sleep(1)
        media_type = response.headers.get("content-type")
        if media_type == "application/problem+json":
            raise Refused(response.json())
        if not response.is_success or media_type != "application/json":
            raise CommandError(f"{self.url} is not a kcenter service ({response.status_code})")
        return response
