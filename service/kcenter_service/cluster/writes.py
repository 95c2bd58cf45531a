"""What a stream's home writes to the log.

A write is checked against the state, appended, and answered once the home has seen it applied.
So it takes the same path as any other producer's event, and a query that follows sees it.
"""

import asyncio
import contextlib
import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from kcenter_service.cluster.publishing import prepare
from kcenter_service.cluster.replica import Replica
from kcenter_service.cluster.upkeep import INTERVAL_S
from kcenter_service.errors import Backlog, Conflict, NotReady
from kcenter_service.events.columns import Events
from kcenter_service.events.control import Control
from kcenter_service.events.faults import Faults
from kcenter_service.log.base import LogUnavailable, Outgoing
from kcenter_service.streams.admission import check_room_for_stream, check_writable
from kcenter_service.streams.receipts import RECEIPT_HEADER, Receipt
from kcenter_service.streams.state import State

_VISIBLE_WITHIN_S = 30

logger = logging.getLogger(__name__)


class Published(NamedTuple):
    events: int
    expired_on_arrival: int
    outcomes: Counter[str]


def _missing_settings(replica: Replica, state: State) -> list[Outgoing]:
    """What partitions have yet to learn: a new one all, and any the shape that another inferred."""
    records, homes = [], replica.ownership.homes
    for name, stream in state.streams.items():
        if stream.in_conflict or name not in homes:
            continue
        latest = stream.summary
        behind = [
            partition
            for partition in state.offsets
            if (part := stream.parts.get(partition)) is None
            or (part.settings, part.fixed) != (latest.settings, latest.fixed)
        ]
        if behind:
            control = Control(
                "configure", name, latest.settings.model_dump(), latest.revision, latest.fixed
            )
            records += control.records(behind)
    return records


class Writes:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._log = replica, replica.pipeline.log
        self._state = replica.pipeline.state
        # Changes to streams take turns, or one could bring back what another has just deleted.
        self._turn = asyncio.Lock()

    async def _write(self, records: Sequence[Outgoing]) -> Receipt:
        if self._replica.holds_back:
            raise Backlog("nothing was written: the log waits for memory; raise memory_budget")
        token, receipts = secrets.token_hex(8).encode(), self._state.receipts
        marked = [r._replace(headers=[*r.headers, (RECEIPT_HEADER, token)]) for r in records]
        receipt = receipts[token] = Receipt()
        try:
            offsets = await self._log.append(marked)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_VISIBLE_WITHIN_S):
                    await self._replica.applied(offsets)
        finally:
            del receipts[token]
            self._replica.recent.forget()
        if len(receipt) < len(records):
            raise NotReady("the write is in the log, but has not been seen applied")
        return receipt

    async def publish(self, stream: str, read: Callable[[Faults], Events]) -> Published:
        """Write all the events that `read` gives or, if one is bad, none."""
        check_writable(self._state, stream)
        count, expired, records = await prepare(self._replica, stream, read)
        if not count:
            return Published(0, 0, Counter())
        receipt = await self._write(records)
        if receipt.fault:
            raise Conflict(
                f"the stream changed while this request was written, and "
                f"{receipt.outcomes['rejected']} of its events were rejected ({receipt.fault}); "
                "any others were applied"
            )
        return Published(count, expired, receipt.outcomes)

    async def configure(self, stream: str, update: dict[str, Any]) -> bool:
        """Change the given settings and keep the others. True if the stream is new."""

        def plan(state: State) -> tuple[bool, Control]:
            check_room_for_stream(state, stream)
            current = state.summary(stream)
            settings = current.reconfigured(update).model_dump()
            revision = max(time.time_ns(), current.revision + 1)
            return stream not in state.streams, Control(
                "configure", stream, settings, revision, current.fixed
            )

        check_writable(self._state, stream)
        async with self._turn:
            new, control = await self._replica.ask(stream, plan)
            receipt = await self._write(control.records(self._log.partitions))
        if receipt.fault:
            raise Conflict(receipt.fault)
        return new

    async def delete(self, stream: str) -> None:
        check_writable(self._state, stream)
        async with self._turn:
            await self._replica.ask(stream, lambda state: state.stream(stream))
            await self._write(Control("delete", stream).records(self._log.partitions))

    async def keep_partitions_informed(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL_S)
            try:
                with contextlib.suppress(NotReady, Backlog, TimeoutError):
                    await self._inform()
            except LogUnavailable as error:
                logger.warning("could not write stream settings, will try again: %s", error)

    async def _inform(self) -> None:
        replica = self._replica
        plan = partial(_missing_settings, replica)
        replica.check()
        if await replica.pipeline.on_writer(partial(plan, replica.pipeline.state)):
            async with self._turn:
                # Behind the log, a partition may lack a stream only because it read the
                # stream's deletion first.
                async with asyncio.timeout(_VISIBLE_WITHIN_S):
                    await replica.mirror.refresh()
                    await replica.applied(replica.end_offsets)
                if records := await replica.ask(None, plan):
                    await self._write(records)
