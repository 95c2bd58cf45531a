"""Talks to a running service."""

import os
import sys
import time
from typing import Any
from urllib.parse import quote

import httpx

from kcenter_service.cli.errors import CommandError

_PATIENCE_S = 60
_QUIET_S = 3  # after this long, say what it is waiting for
_LISTED_STREAMS = 10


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
        self.stream_url = f"{self.url}/v1/streams/{quote(stream, safe='').replace('.', '%2E')}"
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
        started = time.monotonic()
        has_said_why = False
        while True:
            try:
                response = self._http.request(method, self.stream_url + path, content=body)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise CommandError(
                    f"no answer from {self.url} ({error}); start `kcenter serve`, or pass --url"
                ) from None
            busy = response.status_code == 429 or (response.status_code == 503 and repeatable)
            waited_s = time.monotonic() - started
            if not busy or waited_s > _PATIENCE_S:
                break
            if waited_s > _QUIET_S and not has_said_why and _is_problem(response):
                print(f"waiting: {response.json()['detail']}", file=sys.stderr)
                has_said_why = True
            time.sleep(1)
        if _is_problem(response):
            raise Refused(response.json())
        if not response.is_success or response.headers.get("content-type") != "application/json":
            raise CommandError(f"{self.url} is not a kcenter service ({response.status_code})")
        return response

    def ask(self, path: str) -> httpx.Response:
        """GET from a stream that should exist. If it does not, the error names those that do."""
        try:
            return self.request("GET", path)
        except Refused as refusal:
            if refusal.problem["status"] == 404 and (names := self._stream_names()):
                raise CommandError(f"{refusal}. The streams are: {names}") from None
            raise

    def _stream_names(self) -> str:
        try:
            streams = self._http.get(f"{self.url}/v1/streams").raise_for_status().json()["streams"]
        except httpx.HTTPError:
            return ""
        names = [stream["name"] for stream in streams[:_LISTED_STREAMS]]
        return ", ".join(names if len(streams) <= _LISTED_STREAMS else [*names, "…"])


def _is_problem(response: httpx.Response) -> bool:
    return bool(response.headers.get("content-type") == "application/problem+json")
