"""Finds the other replicas, and calls them."""

import contextlib
import ipaddress
import ssl
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

import httpx
import msgspec

from kcenter_service.errors import Backlog, Conflict, NotReady
from kcenter_service.log.base import LogUnavailable
from kcenter_service.streams.ownership import Ownership
from kcenter_service.streams.pipeline import Pipeline

PEER_PATH = "/peer/v1"
# Longer than any honest answer takes. A replica that hangs is given up on sooner, by the group.
_TIMEOUT = httpx.Timeout(90, connect=2, pool=None)

Reply = TypeVar("Reply")


class Unreached(NotReady):
    """The request was not acted on, so it may be sent again."""


def is_allowed(host: str, patterns: Sequence[str]) -> bool:
    """A pattern is a network such as 10.0.0.0/8, or a name in which * stands for anything."""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        for pattern in patterns:
            with contextlib.suppress(ValueError):
                if address in ipaddress.ip_network(pattern, strict=False):
                    return True
        return False
    return any(fnmatchcase(host, pattern.lower()) for pattern in patterns)


class Peers:
    def __init__(
        self,
        pipeline: Pipeline,
        ownership: Ownership,
        allowed: Sequence[str],
        token: str | None,
        trust: ssl.SSLContext,
    ) -> None:
        self._log, self._ownership, self._allowed = pipeline.log, ownership, allowed
        self._authorization = {} if token is None else {"authorization": f"Bearer {token}"}
        self._http = httpx.AsyncClient(
            timeout=_TIMEOUT, verify=trust, trust_env=False, limits=httpx.Limits(keepalive_expiry=2)
        )
        self._owners: dict[int, str] = {}
        self._known_in: object = None

    async def aclose(self) -> None:
        await self._http.aclose()

    def forget_owners(self) -> None:
        self._owners = {}

    async def owners_of(self, partitions: Iterable[int]) -> dict[str, list[int]]:
        owned = defaultdict(list)
        for partition in partitions:
            owned[await self.owner_of(partition)].append(partition)
        return owned

    async def owner_of(self, partition: int) -> str:
        assignment = self._ownership.changed
        if partition not in self._owners or assignment is not self._known_in:
            try:
                self._owners, self._known_in = await self._log.owners(), assignment
            except LogUnavailable as error:
                raise Unreached(str(error)) from None
        # Whoever can commit to the group can write this, and would be sent our token.
        if url := self._owners.get(partition):
            with contextlib.suppress(httpx.InvalidURL):
                if is_allowed(httpx.URL(url).host, self._allowed):
                    return url
        self.forget_owners()
        if not url:
            raise Unreached(f"partition {partition} has no owner yet, or its topic is gone")
        raise Unreached(f"partition {partition} is owned by {url[:200]!r}, which is not in `peers`")

    async def send(self, url: str, request: httpx.Request) -> httpx.Response:
        """Returns once the headers are in. The caller reads and closes the response."""
        request.extensions["timeout"] = _TIMEOUT.as_dict()
        try:
            return await self._ownership.unless_reassigned(self._http.send(request, stream=True))
        except httpx.HTTPError as error:
            self.forget_owners()
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            # Only the text of a failure to connect is sure to quote nothing of the request.
            reason = (unsent and str(error)) or type(error).__name__
            cause = f"the replica at {url} does not answer ({reason})"
            raise (Unreached if unsent else NotReady)(cause) from None

    async def call(self, url: str, route: str, body: object, reply: type[Reply]) -> Reply:
        content = msgspec.msgpack.encode(body)
        request = httpx.Request(
            "POST",
            f"{url}{PEER_PATH}/{route}",
            params={"log": self._log.name},
            content=content,
            headers=self._authorization,
        )
        response = await self.send(url, request)
        try:
            data = await self._ownership.unless_reassigned(response.aread())
            if response.is_success:
                return msgspec.msgpack.decode(data, type=reply)
            detail = msgspec.json.decode(data, type=_Problem).detail
        except (httpx.HTTPError, msgspec.MsgspecError):
            detail = f"no readable reply ({response.status_code})"
        finally:
            await response.aclose()
        if response.status_code == 401:
            detail = "its token differs from this replica's"
        if refusal := {409: Conflict, 429: Backlog}.get(response.status_code):
            raise refusal(detail)
        self.forget_owners()
        raise NotReady(f"the replica at {url} says: {detail}")


class _Problem(msgspec.Struct):
    detail: str
