"""Turns a request's events into records, once each stream's home has checked its share."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from kcenter_service.cluster.replica import Replica, patiently
from kcenter_service.config.limits import is_stream_name
from kcenter_service.errors import Backlog, BadEvent
from kcenter_service.events.columns import EventList, Events
from kcenter_service.events.faults import BAD_STREAM_NAME, Faults
from kcenter_service.events.routing import route, to_records
from kcenter_service.formats.json import read_body
from kcenter_service.log.base import Outgoing
from kcenter_service.streams.admission import Admitted, admit, check_writable, stamp
from kcenter_service.streams.state import State

MAX_LAG_RECORDS = 1_000_000


class Prepared(NamedTuple):
    events: int
    expired_on_arrival: int
    records: list[Outgoing]


class Application(msgspec.Struct):
    """To another replica: the events of some streams that are at home there, encoded."""

    events: dict[str, bytes]


async def judge(replica: Replica, application: Application) -> dict[str, Admitted]:
    def verdicts(state: State) -> dict[str, Admitted]:
        return {
            name: admit(state, name, read_body(text, Faults()))
            for name, text in application.events.items()
        }

    admitted = await replica.ask(None, verdicts)
    for name in admitted:
        replica.check(name)
    return admitted


class _Request:
    def __init__(self, replica: Replica, default: str, read: Callable[[Faults], Events]) -> None:
        self._replica, self._default, self._read = replica, default, read
        self._faults = Faults()
        self._holders: dict[int, int] = {}
        self._expired = 0
        self._elsewhere: dict[str, Sequence[int]] = {}

    def begin(self, state: State) -> Prepared | None:
        """None if some of the events are for streams that are at home elsewhere."""
        self._events = self._read(self._faults)
        for name, indices in self._events.by_stream(self._default).items():
            if not is_stream_name(name):
                self._faults.setdefault(indices[0], BAD_STREAM_NAME)
            elif name == self._default or name in self._replica.ownership.homes:
                self._take(name, indices, admit(state, name, self._events.take(indices)))
            else:
                check_writable(state, name)
                self._elsewhere[name] = indices
        return None if self._elsewhere and not self._faults else self.finish()

    async def ask_other_homes(self) -> None:
        applications: dict[str | None, Application] = {}
        for name, indices in self._elsewhere.items():
            application = applications.setdefault(
                await self._replica.home_of(name), Application({})
            )
            application.events[name] = self._events.take(indices).encode()
        verdicts: dict[str, Admitted] = {}
        for url, application in applications.items():
            verdicts |= await (
                judge(self._replica, application)
                if url is None
                else self._replica.peers.call(url, "admit", application, dict[str, Admitted])
            )
        for name, admitted in verdicts.items():
            self._take(name, self._elsewhere[name], admitted)

    def _take(self, name: str, indices: Sequence[int], admitted: Admitted) -> None:
        for index, fault in admitted.faults.items():
            self._faults.setdefault(indices[index], fault)
        if isinstance(self._events, EventList):
            stamp(self._events, {indices[index]: at for index, at in admitted.stamps.items()})
        self._expired += admitted.expired_on_arrival
        self._holders |= {indices[index]: at for index, at in admitted.holders.items()}

    def finish(self) -> Prepared:
        if self._faults:
            raise BadEvent(*min(self._faults.items()))
        log = self._replica.pipeline.log
        routed = route(self._events, log.partitions, self._holders)
        records = to_records(routed, self._default, log.max_record_bytes)
        return Prepared(len(self._events), self._expired, records)


async def prepare(replica: Replica, stream: str, read: Callable[[Faults], Events]) -> Prepared:
    """Raises for the first bad event."""
    if replica.ownership.ready.is_set() and (lag := replica.lag) > MAX_LAG_RECORDS:
        raise Backlog(f"{lag} records wait to be applied; try again shortly")
    request = _Request(replica, stream, read)
    if (prepared := await replica.ask(stream, request.begin)) is not None:
        return prepared
    await patiently(request.ask_other_homes)
    return await asyncio.to_thread(request.finish)
