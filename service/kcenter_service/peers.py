"""Finds the other replicas, and calls them."""

import asyncio
import contextlib
import ipaddress
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import httpx
import msgspec

from kcenter_service.config.server import Settings, revealed
from kcenter_service.errors import Backlog, BadEvent, Conflict, NotReady, Problem
from kcenter_service.log.base import LogUnavailable, StreamLog
from kcenter_service.metrics import Metrics
from kcenter_service.owner.ownership import Ownership
from kcenter_service.packing import pack, unpack

PEER_PATH = "/peer/v2"
# Longer than any honest answer takes. A replica that hangs is given up on sooner, by the group.
_TIMEOUT = httpx.Timeout(90, connect=2, pool=None)
_PING_INTERVAL_S = 3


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
    """The other replicas, which the owners' group names, and an HTTP client for them."""

    def __init__(self, log: StreamLog, ownership: Ownership, settings: Settings) -> None:
        self.problems: list[str] = []  # why some cannot be reached
        self.unless_reassigned = ownership.unless_reassigned
        self._log = log
        self._ownership = ownership
        self._allowed = settings.allowed_peers
        token = revealed(settings.token)
        self._authorization = {} if token is None else {"authorization": f"Bearer {token}"}
        self._http = httpx.AsyncClient(
            verify=settings.trust(), trust_env=False, limits=httpx.Limits(keepalive_expiry=2)
        )
        self._owners: dict[int, str] = {}
        self._known_in: object = None

    async def aclose(self) -> None:
        await self._http.aclose()

    def forget_owners(self) -> None:
        self._owners = {}

    async def owners_beside(self, owned: frozenset[int]) -> dict[str, list[int]]:
        """All the other partitions, by the URL of their owner."""
        others = defaultdict(list)
        for partition in sorted(set(range(self._ownership.setup.partitions)) - owned):
            others[await self.owner_of(partition)].append(partition)
        return others

    async def owner_of(self, partition: int) -> str:
        assignment = self._ownership.reassigned.next
        if partition not in self._owners or assignment is not self._known_in:
            try:
                self._owners = await self._log.owners()
                self._known_in = assignment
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

    async def call[Reply](
        self,
        url: str,
        route: str,
        body: object,
        reply: type[Reply],
        query: Mapping[str, str | int] | None = None,
    ) -> Reply:
        """A peer route. Its refusals are raised as if they were this replica's own."""
        request = httpx.Request(
            "POST",
            f"{url}{PEER_PATH}/{route}",
            params=query,
            content=await asyncio.to_thread(pack, body),
            headers=self._authorization,
        )
        response = await self.send(url, request)
        try:
            data = await self.unless_reassigned(response.aread())
            if response.is_success:
                result: Reply = unpack(data, reply)
                return result
            problem = msgspec.json.decode(data, type=Problem)
        except httpx.HTTPError, ValueError:
            problem = Problem(
                "", response.status_code, f"no readable reply ({response.status_code})"
            )
        finally:
            await response.aclose()
        if problem.row is not None:
            raise BadEvent(problem.row, problem.field, problem.reason or "")
        if refusal := {409: Conflict, 429: Backlog}.get(problem.status):
            raise refusal(problem.detail)
        self.forget_owners()
        detail = (
            "its token differs from this replica's" if problem.status == 401 else problem.detail
        )
        raise NotReady(f"the replica at {url} says: {detail}")

    async def keep_pinging(self, metrics: Metrics) -> None:
        """So that a wrong token or address shows before a request fails for it."""
        failed_before = False
        while True:
            await asyncio.sleep(_PING_INTERVAL_S)
            problems = await self._ping()
            self.problems = problems if failed_before else []  # one round may be a handover
            failed_before = bool(problems)
            metrics.unreachable_peers.set(len(self.problems))

    async def _ping(self) -> list[str]:
        if (owned := self._ownership.owned) is None:
            return []
        problems = []
        try:
            owners = await self.owners_beside(owned)
        except NotReady as error:
            return [str(error)]
        for url, partitions in owners.items():
            try:
                async with asyncio.timeout(_PING_INTERVAL_S):
                    await self.call(url, "ping", partitions, bool)
            except (NotReady, TimeoutError) as error:
                problems.append(str(error) or f"the replica at {url} does not answer in time")
        return problems
