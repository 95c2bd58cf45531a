"""What a route sees: the streams that are at home here, whole and current, or else an error."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from kcenter_service.cluster.mirror import Mirror
from kcenter_service.cluster.peers import Peers
from kcenter_service.cluster.recent import RecentAnswers
from kcenter_service.errors import NotReady
from kcenter_service.streams.homes import Homes, home_partition
from kcenter_service.streams.ownership import Ownership
from kcenter_service.streams.pipeline import Pipeline
from kcenter_service.streams.state import Answer, State

PATIENCE_S = 2.0
_RETRY_S = 0.05

Result = TypeVar("Result")


async def patiently(
    attempt: Callable[[], Awaitable[Result]], passing: type[NotReady] = NotReady
) -> Result:
    """A handover is often over in a moment, so try again before giving a 503."""
    deadline = asyncio.get_running_loop().time() + PATIENCE_S
    while True:
        try:
            return await attempt()
        except passing:
            if asyncio.get_running_loop().time() > deadline:
                raise
        await asyncio.sleep(_RETRY_S)


@dataclass
class Replica:
    pipeline: Pipeline
    ownership: Ownership
    peers: Peers
    mirror: Mirror
    recent: RecentAnswers = field(default_factory=RecentAnswers)

    async def home_of(self, name: str) -> str | None:
        """Another replica's URL, or None for this one."""
        if self.ownership.owned is None:
            self.ownership.check()
        partition = home_partition(name, len(self.pipeline.log.partitions))
        return None if name in self.ownership.homes else await self.peers.owner_of(partition)

    def check(self, name: str | None = None) -> None:
        self.ownership.check()
        if name is not None and name not in self.ownership.homes:
            raise NotReady(f"{name} has moved to another replica")
        if not self.mirror.is_whole:
            raise NotReady("the other replicas' partitions have not all been heard from")

    async def _become_whole(self, name: str | None) -> None:
        self.ownership.check()
        try:
            async with asyncio.timeout(2 * PATIENCE_S):
                await self.mirror.refresh()
        except TimeoutError:
            raise NotReady("a replica that owns some of the partitions is slow to answer") from None
        self.check(name)

    async def ask(self, name: str | None, question: Callable[[State], Result]) -> Result:
        """About one stream, or about all that are at home here. It runs between two batches."""
        await patiently(partial(self._become_whole, name))
        return await self.pipeline.on_writer(partial(question, self.pipeline.state))

    async def answer(self, name: str) -> tuple[Answer, bool]:
        """With whether the log held more. Among replicas it is always taken afresh."""

        def ingesting() -> bool:
            alone = self.ownership.ready.is_set() and not self.mirror.partitions
            return alone and self.pipeline.applying and self.pipeline.log.may_answer

        answer, earlier = await self.recent.answer(name, partial(self.ask, name), ingesting)
        return answer, earlier or self.catching_up

    async def from_every_home(
        self, route: str, here: Callable[[], Awaitable[list[Result]]], kind: type[Result]
    ) -> list[Result]:
        """What `here` gives on this replica, and on each other one through a peer route."""

        async def gather() -> list[Result]:
            own, others = self.ownership.homes, self.mirror.partitions
            items = await self.for_homes(own, here)
            for url, partitions in (await self.peers.owners_of(others)).items():
                homes = Homes(own.partition_count, frozenset(partitions))
                items += await self.peers.call(url, route, homes, list[kind])  # type: ignore[valid-type]
            return items

        return await patiently(gather)

    async def for_homes(self, homes: Homes, here: Callable[[], Awaitable[Result]]) -> Result:
        result = await here()
        if homes != self.ownership.homes:
            raise NotReady("the partitions have just moved")
        return result

    @property
    def end_offsets(self) -> dict[int, int]:
        mirrored = {p: self.mirror.end_offsets.get(p, 0) for p in self.mirror.partitions}
        return self.pipeline.log.end_offsets | mirrored

    @property
    def lag(self) -> int:
        offsets = self.pipeline.state.offsets
        return sum(max(0, end - offsets.get(p, 0)) for p, end in self.end_offsets.items())

    @property
    def holds_back(self) -> bool:
        return self.pipeline.holds_back or any(
            map(self.mirror.held_back.get, self.mirror.partitions)
        )

    @property
    def catching_up(self) -> bool:
        return self.lag > 0 or not self.pipeline.log.reachable

    async def applied(self, offsets: Mapping[int, int]) -> None:
        """Waits until this replica has seen those records, whoever applies them."""
        pipeline = self.pipeline
        while not pipeline.has_applied(offsets):
            foreign = {p: offsets[p] for p in offsets.keys() & self.mirror.partitions}
            with contextlib.suppress(NotReady):
                if pipeline.has_applied(foreign):
                    await self.ownership.unless_reassigned(pipeline.applied(offsets))
                else:
                    await self.mirror.refresh(foreign)
