"""Events that broke a rule: the latest for people to look at, and all for the rejected topic."""

from typing import NamedTuple

import msgspec
import numpy as np

from kcenter_service.events.schema import Fault, Faults
from kcenter_service.events.table import WHOLE_RECORD, EventTable, excerpt

_KEPT_PER_STREAM = 100
_KEPT_STREAMS = 250  # in each partition


class Rejection(msgspec.Struct):
    """An event that broke a rule. `row` is its place in a record that holds several."""

    stream: str
    partition: int
    offset: int
    row: int | None
    time: float
    field: str | None
    reason: str
    event: str


class RejectedEvents(NamedTuple):
    """One stream's rejected events of one step."""

    stream: str
    topic: str | None  # None if they came over HTTP
    events: EventTable
    faults: list[Fault]
    listed: dict[int, Rejection]  # the last few, by their index in `events`

    @classmethod
    def of(
        cls, stream: str, topic: str | None, events: EventTable, faults: Faults
    ) -> RejectedEvents:
        indices = sorted(faults)
        events = events.take(np.array(indices)).trimmed()
        in_order = [faults[index] for index in indices]
        last = events.take(slice(-_KEPT_PER_STREAM, None))
        columns = (last[name].tolist() for name in ("source", "offset", "row", "record_time"))
        listed = {}
        first = len(events) - len(last)
        for index, (source, offset, row, time) in enumerate(zip(*columns, strict=True), first):
            place = max(0, source - 1), offset, None if row == WHOLE_RECORD else row, time
            listed[index] = Rejection(
                stream, *place, *in_order[index], excerpt(events.as_json(index))
            )
        return cls(stream, topic, events, in_order, listed)


class Rejections:
    """The latest rejections of each stream, also of some that have had nothing but rejections."""

    def __init__(self) -> None:
        self._latest: dict[str, list[Rejection]] = {}

    def add(self, stream: str, rejections: list[Rejection]) -> None:
        self._latest[stream] = (self._latest.pop(stream, []) + rejections)[-_KEPT_PER_STREAM:]
        for oldest in list(self._latest)[:-_KEPT_STREAMS]:
            self._latest.pop(oldest, None)

    def of(self, stream: str) -> list[Rejection]:
        """The newest first."""
        return sorted(self._latest.get(stream, ()), key=lambda rejection: rejection.time)[::-1]

    def latest_of_each(self) -> list[Rejection]:
        return [rejection for stream in self.all() for rejection in self.of(stream)[:1]]

    def all(self) -> dict[str, list[Rejection]]:
        return dict(self._latest)

    def drop(self, stream: str) -> None:
        self._latest.pop(stream, None)
