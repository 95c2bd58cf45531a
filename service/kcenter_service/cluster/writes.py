"""Everything that the service itself writes to the log.

A write is checked against the state, appended, and answered once the pipeline has read it back.
So it takes the same path as any other producer's event, and a query that follows sees it.
"""

import asyncio
import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kcenter_service.events.control import Control
from kcenter_service.events.faults import Faults
from kcenter_service.events.routing import route, to_records
from kcenter_service.events.schema import Event
from kcenter_service.log.base import LogUnavailable, Outgoing
from kcenter_service.streams.admission import admit
from kcenter_service.streams.applier import RECEIPT_HEADER
from kcenter_service.streams.errors import Backlog, Conflict, NotReady
from kcenter_service.streams.pipeline import REFRESH_INTERVAL_S, Pipeline
from kcenter_service.streams.state import Receipt, State

MAX_LAG_RECORDS = 1_000_000
_VISIBLE_WITHIN_S = 30

logger = logging.getLogger(__name__)


class Published(NamedTuple):
    events: int
    expired_on_arrival: int
    outcomes: Counter[str]


def _missing_settings(state: State, partitions: list[int]) -> list[Outgoing]:
    """What partitions have yet to learn: a new one all, and any the shape that another inferred."""
    records = []
    for name, stream in state.streams.items():
        if stream.in_conflict:
            continue
        latest = stream.summary
        behind = [
            partition
            for partition in partitions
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
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # Changes to streams take turns, or one could bring back what another has just deleted.
        self._turn = asyncio.Lock()

    async def _write(self, records: Sequence[Outgoing]) -> Receipt:
        token, receipts = secrets.token_hex(8).encode(), self._pipeline.state.receipts
        marked = [r._replace(headers=[*r.headers, (RECEIPT_HEADER, token)]) for r in records]
        receipt = receipts[token] = Receipt()
        try:
            offsets = await self._pipeline.log.append(marked)
            await asyncio.wait_for(self._pipeline.applied(offsets), _VISIBLE_WITHIN_S)
        except TimeoutError:
            raise NotReady("the write is in the log, but has not been applied yet") from None
        finally:
            del receipts[token]
        return receipt

    async def publish(self, stream: str, read: Callable[[Faults], list[Event]]) -> Published:
        """Write all the events that `read` gives or, if one is bad, none."""
        pipeline = self._pipeline

        def prepare(state: State) -> tuple[int, int, list[Outgoing]]:
            if pipeline.lag > MAX_LAG_RECORDS:
                raise Backlog(f"{pipeline.lag} records wait to be applied; try again shortly")
            events = read(faults := Faults())
            holders, expired = admit(state, stream, events, faults)
            routed = route(events, pipeline.partitions, holders)
            return len(events), expired, to_records(routed, stream, pipeline.log.max_record_bytes)

        count, expired, records = await pipeline.ask(prepare)
        if not count:
            return Published(0, 0, Counter())
        receipt = await self._write(records)
        if receipt.faults:
            raise Conflict(
                f"the stream changed while this request was written, and {len(receipt.faults)} of "
                f"its events were rejected ({receipt.faults[0]}); any others were applied"
            )
        return Published(count, expired, receipt.outcomes)

    async def configure(self, stream: str, update: dict[str, Any]) -> bool:
        """Change the given settings and keep the others. True if the stream is new."""

        def plan(state: State) -> tuple[bool, Control]:
            current = state.summary(stream)
            settings = current.reconfigured(update).model_dump()
            revision = max(time.time_ns(), current.revision + 1)
            return stream not in state.streams, Control(
                "configure", stream, settings, revision, current.fixed
            )

        async with self._turn:
            new, control = await self._pipeline.ask(plan)
            receipt = await self._write(control.records(self._pipeline.partitions))
        if receipt.faults:
            raise Conflict(str(receipt.faults[0]))
        return new

    async def delete(self, stream: str) -> None:
        async with self._turn:
            await self._pipeline.ask(lambda state: state.stream(stream))
            await self._write(Control("delete", stream).records(self._pipeline.partitions))

    async def keep_partitions_informed(self) -> None:
        """Once the log is read to its end, and from then on, give every partition the settings.

        The server's defaults go into the log too, or changing them would rewrite the past.
        """
        pipeline, informed = self._pipeline, set[int]()
        await pipeline.applied(dict(pipeline.log.end_offsets))
        defaults = Control("defaults", settings=pipeline.state.defaults.model_dump())

        def plan() -> list[Outgoing]:
            state, partitions = pipeline.state, pipeline.partitions
            new = [p for p in partitions if p not in informed and not state.has_current_defaults(p)]
            return defaults.records(new) + _missing_settings(state, partitions)

        while True:
            try:
                async with self._turn:
                    partitions = pipeline.partitions
                    # Behind the log, a partition may lack a stream only because it read the
                    # stream's deletion first.
                    await pipeline.applied(dict(pipeline.log.end_offsets))
                    if records := await pipeline.on_writer(plan):
                        await self._write(records)
                informed.update(partitions)
                pipeline.ready.set()
            except (LogUnavailable, NotReady) as error:
                logger.warning("could not write stream settings, will try again: %s", error)
            await asyncio.sleep(REFRESH_INTERVAL_S)
