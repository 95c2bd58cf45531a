"""What an owner writes to the stream log for a request.

A write is checked against the stream, appended, and answered once it has been applied. So it takes
the same path as any other event, and a query that follows sees it.
"""

import asyncio
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kcenter.arrays import Codes
from kcenter.partitioned import DIRECT, Op
from kcenter_service.errors import Backlog, BadEvent, Conflict, NotFound, NotReady
from kcenter_service.events.places import BadPlaces, PlaceChanges
from kcenter_service.events.records import Configure, Delete, Written, encode, in_pieces
from kcenter_service.events.schema import BOUND_STREAM, TOO_MANY_STREAMS, Fault
from kcenter_service.events.table import EventTable
from kcenter_service.log.base import Outgoing
from kcenter_service.log.cluster import RecordTooLarge
from kcenter_service.owner.pipeline import Pipeline, WriteResults
from kcenter_service.streams.configuration import check_in_bounds
from kcenter_service.streams.outcomes import WriteResult, tally
from kcenter_service.streams.partition import Partition
from kcenter_service.streams.stream import Stream
from kcenter_service.streams.stream_set import Context, StreamSet
from kcenter_service.waiting import wait_for_event

MAX_LAG_RECORDS = 100_000
_VISIBLE_WITHIN_S = 30
_COPIES_OF_PLACES = 2  # the stream's, and its model's
_GROWTH_TO_FLOAT64 = 3  # with places, a stream's points are float64, and may be held twice
_FEW_EVENTS = 2_000  # too few to be worth another thread


class RejectedEvents(BadEvent):
    """All the events of a request that one stream rejects. The message is about the first."""

    def __init__(self, rows: list[int], first: Fault) -> None:
        super().__init__(rows[0], *first)
        self.rows = rows


class Applied(NamedTuple):
    """What became of the events of a write. Those of one stream are in their order."""

    outcomes: Codes
    faults: Mapping[int, str]  # by row, for those that were rejected after all

    @classmethod
    def concat(cls, parts: Sequence[Applied]) -> Applied:
        faults: dict[int, str] = {}
        start = 0
        for part in parts:
            faults |= {start + row: text for row, text in part.faults.items()}
            start += len(part.outcomes)
        outcomes = [part.outcomes for part in parts] or [np.empty(0, np.uint8)]
        return cls(np.concatenate(outcomes), faults)

    def counts(self, rows: slice = slice(None)) -> Counter[str]:
        """How many had each outcome. Raises if any was rejected."""
        counts = Counter(tally(self.outcomes[rows]))
        if counts["rejected"]:
            own_rows = range(len(self.outcomes))[rows]
            fault = next(text for row, text in self.faults.items() if row in own_rows)
            raise Conflict(
                f"the stream changed while this request was written, and {counts['rejected']} of "
                f"its events were rejected ({fault}); any others were applied"
            )
        return counts


class Writes:
    """Checks and appends the events, settings and deletions of requests."""

    def __init__(
        self,
        pipeline: Pipeline,
        context: Context,
        input_ends: Callable[[], Awaitable[dict[int, int]]],
    ) -> None:
        """`input_ends` asks the broker where the partitions of the events topic end."""
        self._pipeline = pipeline
        self._log = pipeline.log
        self._context = context
        self._input_ends = input_ends

    def _check_writable(self, partition: Partition, name: str) -> None:
        setup = partition.cursor.setup
        if setup.binding_of(name):
            raise Conflict(f"{name} {BOUND_STREAM.reason}")
        if partition.find(name) is None:
            count = sum(each.stream_count for each in list(self._pipeline.partitions.values()))
            if count >= setup.max_streams:
                raise Conflict(f"{name} {TOO_MANY_STREAMS.reason}")

    # Events.

    async def check(self, partition: Partition, name: str, events: EventTable) -> int:
        """Raises unless the stream takes them all. Returns the bytes that they will need."""
        self._check_writable(partition, name)
        lag = self._log.end_offsets.get(partition.number, 0) - partition.cursor.offset
        if lag > MAX_LAG_RECORDS:
            raise Backlog(f"{lag} records wait to be applied; try again shortly")
        if cause := partition.suspensions().get(name):
            raise Backlog(f"nothing was written: {cause}")
        memory = self._context.memory
        timed = events.take(slice(None))
        timed["source"] = DIRECT
        timed["record_time"] = self._context.wall()

        def check(streams: StreamSet) -> int:
            stream = streams.find(name) or streams.new_stream(name)
            if faults := stream.check(timed):
                rows = events["row"][sorted(faults)].clip(min=0)
                raise RejectedEvents(rows.tolist(), faults[min(faults)])
            if not (events["op"] == Op.INSERT.value).any():
                return 0
            needed = stream.bytes_needed(events)
            if not memory.has_room(needed, stream.nbytes):
                raise Backlog(f"nothing was written: {memory.complaint(needed)}")
            return needed

        return await self._pipeline.on_stream(partition, name, check)

    async def write(self, partition: Partition, events: EventTable) -> Applied:
        """Events that have been checked."""
        request = secrets.token_hex(8)
        with self._pipeline.awaiting(request) as results:
            await self._append_events(partition.number, request, events)
            await self._until_applied(
                partition, lambda: _events_in(results) >= len(events), events.streams
            )
        in_order = [results[key] for key in sorted(results)]
        return Applied.concat([Applied(each.outcomes, each.faults) for each in in_order])

    async def _append_events(self, number: int, request: str, events: EventTable) -> None:
        while events:
            limit = self._log.max_record_bytes
            if len(events) > _FEW_EVENTS:
                pieces = await asyncio.to_thread(_records_of, events, request, number, limit)
            else:
                pieces = _records_of(events, request, number, limit)
            if not self._log.shared:  # so one transaction can take them all
                await self._log.append([record for _, record in pieces])
                return
            try:
                for rows, record in pieces:
                    await self._log.append([record])
                    events = events.take(slice(len(rows), None))
            except RecordTooLarge:
                if self._log.max_record_bytes >= limit:
                    raise

    async def _until_applied(
        self, partition: Partition, is_applied: Callable[[], bool], names: Sequence[str] = ()
    ) -> None:
        deadline = asyncio.get_running_loop().time() + _VISIBLE_WITHIN_S
        while not is_applied():
            if cause := next(filter(None, map(partition.suspensions().get, names)), None):
                raise NotReady(f"the write waits in the log, since {cause}")
            handed_over = self._pipeline.partitions.get(partition.number) is not partition
            if handed_over or asyncio.get_running_loop().time() > deadline:
                raise NotReady("the write is in the log, but has not been seen applied")
            await wait_for_event(self._pipeline.progress.next, 0.25)

    # Streams.

    async def configure(
        self, partition: Partition, name: str, update: dict[str, Any], reset: bool
    ) -> bool:
        """Change the given settings and keep the others. True if the stream is new."""
        self._check_writable(partition, name)
        if update.get("publish") and not self._log.shared:
            raise Conflict(
                "publish writes to a Kafka topic, and this service runs without --kafka; "
                f"follow /v1/streams/{name}/changes instead"
            )
        change = Configure(name, update)
        stream = partition.find(name) or partition.new_stream(name)
        try:
            stream.configuration.updated(update, {}, has_points=stream.has_had_points and not reset)
        except Conflict:
            if not stream.has_had_points:
                raise
            # A stream whose points have all gone may change its shape without a reset.
            change.empty_after = await self._pipeline.on_stream(
                partition, name, lambda streams: streams.ask(name, _events_if_empty)
            )
            stream.configuration.updated(update, {}, has_points=change.empty_after is None)
        if reset:
            change.reset_before = await self._input_ends()
        return (await self._write_change(partition, change)).created

    async def place(self, partition: Partition, name: str, places: PlaceChanges) -> bool:
        """Replace or remove sites or fixed centres. True if the stream is new.

        A bound stream takes them too, since they are not its points.
        """
        stream = partition.find(name) or partition.new_stream(name)
        if stream.generation is None:
            self._check_writable(partition, name)
        configuration = stream.configuration.updated({}, places, has_points=stream.has_had_points)
        check_in_bounds(configuration.settings, places)
        change = Configure(name, {}, places=dict(places))
        size = encode(change, partition.number).size
        if size > (limit := self._log.max_record_bytes):
            raise BadPlaces(f"they take {size:,} bytes, but the stream log allows {limit:,}")
        memory = self._context.memory
        needed = _COPIES_OF_PLACES * (
            sum(each.nbytes for each in configuration.places.values())
            - sum(each.nbytes for each in stream.places.values())
        )
        if stream.settings.rounds_to_float32 and not stream.places:
            needed += _GROWTH_TO_FLOAT64 * stream.nbytes
        if not memory.has_room(needed, stream.nbytes):
            raise Backlog(f"nothing was written: {memory.complaint(needed)}")
        return (await self._write_change(partition, change)).created

    async def delete(self, partition: Partition, name: str) -> None:
        if partition.find(name) is None and name not in partition.detached:
            raise NotFound(f"there is no stream {name}")
        self._check_writable(partition, name)
        await self._write_change(partition, Delete(name, await self._input_ends()))

    async def _write_change(self, partition: Partition, change: Configure | Delete) -> WriteResult:
        change.request = secrets.token_hex(8)
        with self._pipeline.awaiting(change.request) as results:
            await self._log.append([encode(change, partition.number)])
            await self._until_applied(partition, lambda: bool(results))
        (result,) = results.values()
        if result.refusal:
            raise Conflict(result.refusal)
        return result


def _events_in(results: WriteResults) -> int:
    return sum(len(result.outcomes) for result in results.values())


def _events_if_empty(stream: Stream) -> int | None:
    """How many events the stream has had, if it has no live point."""
    if stream.live_points or (stream.live_points is None and len(stream.answer().solution.ids)):
        return None
    return stream.event_count


def _records_of(
    events: EventTable, request: str, partition: int, most_bytes: int
) -> list[tuple[range, Outgoing]]:
    def piece(rows: range) -> Outgoing:
        share = events.take(slice(rows.start, rows.stop)).trimmed()
        return encode(Written(request, share), partition)

    pieces = list(in_pieces(events, piece, most_bytes))
    for rows, record in pieces:
        if record.size > most_bytes:
            reason = f"it takes {record.size:,} bytes, but the stream log allows {most_bytes:,}"
            raise BadEvent(max(0, int(events["row"][rows.start])), None, reason)
    return pieces
