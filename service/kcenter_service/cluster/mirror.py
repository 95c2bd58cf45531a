"""The home's side of a mirror: follows its streams on the partitions that others own."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping
from functools import partial

from kcenter_service.checkpoints.file import read_checkpoint
from kcenter_service.checkpoints.image import PartitionImage, from_time
from kcenter_service.cluster.deliveries import Delivery, Order, Update
from kcenter_service.cluster.peers import Peers
from kcenter_service.errors import NotReady
from kcenter_service.streams.homes import Homes
from kcenter_service.streams.images import restore
from kcenter_service.streams.journal import decode_entry
from kcenter_service.streams.memory import Pressure
from kcenter_service.streams.ownership import Ownership
from kcenter_service.streams.pipeline import Pipeline
from kcenter_service.streams.state import State

_INTERVAL_S = 0.25
_RETRY_S = 0.1
_QUIET_S = 15

logger = logging.getLogger(__name__)


def _follow(state: State, partition: int, update: Update, image: PartitionImage | None) -> None:
    if image is not None:
        restore(state, image)
    for entry in update.entries:
        state.follow(partition, decode_entry(entry))
    state.offsets[partition], state.settled[partition] = (
        update.next_offset,
        from_time(update.settled),
    )


class Mirror:
    def __init__(self, pipeline: Pipeline, ownership: Ownership, peers: Peers) -> None:
        self._pipeline, self._ownership, self._peers = pipeline, ownership, peers
        self._made_for: tuple[object, Homes] | None = None
        self._tickets: dict[int, str] = {}
        self._awaited: dict[int, int] = {}
        self._wanted = asyncio.Event()
        self._quiet_since = time.monotonic()
        self._next_round: list[asyncio.Future[str | None]] = []
        self.end_offsets: dict[int, int] = {}
        self.held_back: dict[int, bool] = {}  # whether each partition's owner waits for memory
        self.is_current = False  # the latest round reached every owner

    @property
    def partitions(self) -> list[int]:
        owned = self._ownership.owned or ()
        return [p for p in self._pipeline.log.partitions if p not in owned]

    @property
    def is_whole(self) -> bool:
        mirrored = self.end_offsets.keys() if self._made_for == self._ownership.assignment else ()
        return all(partition in mirrored for partition in self.partitions)

    async def refresh(self, awaited: Mapping[int, int] = {}) -> None:
        """Returns once it has all that the owners had applied when this was called, or raises."""
        if self.partitions:
            self._awaited |= awaited
            self._next_round.append(done := asyncio.get_running_loop().create_future())
            self._wanted.set()
            if failure := await done:
                raise NotReady(failure)

    async def keep_following(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_INTERVAL_S):
                    await self._wanted.wait()
            self._wanted.clear()
            waiting, self._next_round, failure = self._next_round, [], None
            try:
                if waiting or self._ownership.owned:
                    await self._ownership.unless_reassigned(self._round())
            except NotReady as error:
                failure = str(error)
            self.is_current = failure is None
            self._report(failure)
            for done in waiting:
                if not done.cancelled():
                    done.set_result(failure)
            if failure:
                await asyncio.sleep(_RETRY_S)

    def _report(self, failure: str | None) -> None:
        """Only one that outlasts a handover, and not at every retry."""
        if failure is None or time.monotonic() - self._quiet_since > _QUIET_S:
            self._quiet_since = time.monotonic()
            if failure is not None:
                logger.warning("cannot follow the other replicas: %s", failure)

    async def _round(self) -> None:
        self._ownership.check([])
        if self._made_for != self._ownership.assignment:
            self._made_for, self._tickets, self.end_offsets = self._ownership.assignment, {}, {}
        awaited, self._awaited = self._awaited, {}
        owners = await self._peers.owners_of(self.partitions)
        pulls = (self._pull(url, partitions, awaited) for url, partitions in owners.items())
        for error in await asyncio.gather(*pulls, return_exceptions=True):
            if error is not None:
                raise error

    async def _pull(self, url: str, partitions: list[int], awaited: dict[int, int]) -> None:
        pipeline, memory, made_for = self._pipeline, self._pipeline.state.memory, self._made_for
        tickets = {partition: self._tickets.get(partition) for partition in partitions}
        if memory.own_pressure == Pressure.FULL and None in tickets.values():
            raise NotReady(memory.complaint)
        own = {partition: awaited[partition] for partition in awaited.keys() & tickets.keys()}
        order = Order(self._ownership.homes, tickets, own, memory.own_pressure)
        delivery = await self._peers.call(url, "changes", order, Delivery)
        memory.hear(delivery.pressure)
        self.held_back |= dict.fromkeys(partitions, delivery.holds_back)
        for partition, update in delivery.updates.items():
            image = await asyncio.to_thread(read_checkpoint, update.image) if update.image else None
            if made_for != self._ownership.assignment:
                raise NotReady("the partitions have changed")
            await pipeline.on_writer(partial(_follow, pipeline.state, partition, update, image))
            self._tickets[partition], self.end_offsets[partition] = update.ticket, update.end_offset
            pipeline.note_progress()
