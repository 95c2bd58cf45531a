"""Joins small writes to one stream, as a database joins commits.

Checking, appending and applying cost about the same for one event as for a hundred. So the
requests that arrive while a stream's last write is under way go into the log together. Each still
gets its own outcomes, and a bad event fails only its own request.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import numpy as np

from kcenter_service.errors import Backlog, BadEvent, Conflict
from kcenter_service.events.table import EventTable
from kcenter_service.owner.writes import Applied

_SMALL_BYTES = 4_096
_MOST_JOINED = 200  # requests

NeededBytes = dict[str, int]  # by stream


class _Request(NamedTuple):
    """One request's events, and where it waits for their outcomes."""

    events: EventTable
    outcomes: asyncio.Future[Counter[str]]


def is_small(events: EventTable) -> bool:
    return len(events) > 0 and len(events.streams) == 1 and events.nbytes <= _SMALL_BYTES


class SmallWrites:
    """A queue of small requests for each stream that is being written to."""

    def __init__(
        self,
        check: Callable[[EventTable], Awaitable[NeededBytes]],
        write: Callable[[EventTable, NeededBytes], Awaitable[Applied]],
    ) -> None:
        self._check = check
        self._write = write
        self._queues: dict[str, deque[_Request]] = {}
        self._writers: dict[str, asyncio.Task[None]] = {}  # or they could be collected as garbage

    async def write(self, events: EventTable) -> Counter[str]:
        """Returns how many of these events had each outcome."""
        (name,) = events.streams
        if name not in self._queues:
            self._queues[name] = deque()
            self._writers[name] = asyncio.create_task(self._drain(name))
        request = _Request(events, asyncio.get_running_loop().create_future())
        self._queues[name].append(request)
        return await asyncio.shield(request.outcomes)

    async def _drain(self, name: str) -> None:
        queue = self._queues[name]
        while queue:
            await self._answer([queue.popleft() for _ in range(min(len(queue), _MOST_JOINED))])
        del self._queues[name]
        del self._writers[name]

    async def _answer(self, requests: list[_Request]) -> None:
        try:
            await self._write_together(requests)
        except Exception as error:
            for request in requests:
                request.outcomes.set_exception(error)

    async def _write_together(self, requests: list[_Request]) -> None:
        events = EventTable.concat([request.events for request in requests])
        if len(requests) > 1:  # an event without an id is named by its row in the record
            events["row"] = np.arange(len(events), dtype=np.int32)
        try:
            needed = await self._check(events)
        except BadEvent, Backlog, Conflict:
            if len(requests) == 1:
                raise
            await asyncio.gather(*(self._answer([request]) for request in requests))
            return
        applied = await self._write(events, needed)
        start = 0
        for request in requests:
            stop = start + len(request.events)
            try:
                request.outcomes.set_result(applied.counts(slice(start, stop)))
            except Conflict as error:
                request.outcomes.set_exception(error)
            start = stop
