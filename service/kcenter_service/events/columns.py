"""A batch of events, a field at a time. The rules are written once, against this."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple, Protocol, Self

import msgspec
import numpy as np

from kcenter.arrays import Codes, Floats, Ints
from kcenter.changes import Op
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.faults import Faults
from kcenter_service.events.schema import Event
from kcenter_service.events.times import TimeField, floats, read_times

OPS = {op.name.lower(): op.value for op in Op}
# Spelt out, since an attribute that is known in advance is read several times faster.
_READERS: dict[str, Callable[[list[Event]], list[Any]]] = {
    "id": lambda events: [event.id for event in events],
    "group": lambda events: [event.group for event in events],
    "timestamp": lambda events: [event.timestamp for event in events],
    "expires_at": lambda events: [event.expires_at for event in events],
    "ttl": lambda events: [event.ttl for event in events],
    "lon": lambda events: [event.lon for event in events],
    "lat": lambda events: [event.lat for event in events],
    "coords": lambda events: [event.coords for event in events],
}

Labels = list[Any] | Ints  # an array if they are all integers; a list has None where one is absent
ByStream = dict[str, Sequence[int]]


class Lists(NamedTuple):
    lengths: Ints  # -1 where an event has none
    numbers: Floats  # all of them, end to end


class Events(Protocol):
    """A method gives None for a field that no event has."""

    def __len__(self) -> int: ...

    def take(self, indices: Sequence[int]) -> Self: ...

    def address(self, rows: slice, stream: str) -> None:
        """Give those that name no stream this one."""

    def by_stream(self, default: str) -> ByStream:
        """The indices of each stream's events, in order."""

    def ops(self, faults: Faults) -> Codes: ...

    def labels(self, field: Literal["id", "group"]) -> Labels | None: ...

    def payloads(self) -> list[bytes | None] | None: ...

    def times(self, field: TimeField, settings: StreamSettings, faults: Faults) -> Floats:
        """Epoch seconds, with NaN for one that is absent or has a fault."""

    def numbers(self, field: Literal["lon", "lat", "ttl"]) -> Floats | None:
        """NaN stands for one that is absent."""

    def coords(self) -> Lists | None: ...

    def text(self, index: int) -> bytes | None:
        """An event as JSON, if its record does not have it so."""

    def encode(self) -> bytes:
        """As a record or a body."""


def group_by_stream(names: list[str | None], default: str) -> ByStream:
    if names and names.count(names[0]) == len(names):
        return {default if names[0] is None else names[0]: range(len(names))}
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indices.setdefault(default if name is None else name, []).append(index)
    return dict(indices)


class EventList:
    """Events that were decoded one by one."""

    def __init__(self, events: list[Event]) -> None:
        self.items = events

    def __len__(self) -> int:
        return len(self.items)

    def _values(self, field: str) -> list[Any] | None:
        values = _READERS[field](self.items)
        return values if any(values[:1]) or values.count(None) < len(values) else None

    def take(self, indices: Sequence[int]) -> "EventList":
        if isinstance(indices, range):
            return EventList(self.items[indices.start : indices.stop])
        return EventList([self.items[index] for index in indices])

    def address(self, rows: slice, stream: str) -> None:
        for event in self.items[rows]:
            if event.stream is None:
                event.stream = stream

    def by_stream(self, default: str) -> ByStream:
        return group_by_stream([event.stream for event in self.items], default)

    def ops(self, faults: Faults) -> Codes:
        names = [event.op for event in self.items]
        if names.count("insert") == len(names):
            return np.full(len(names), Op.INSERT.value, np.uint8)
        return np.fromiter(map(OPS.__getitem__, names), np.uint8, len(names))

    def labels(self, field: Literal["id", "group"]) -> Labels | None:
        return self._values(field)

    def payloads(self) -> list[bytes | None] | None:
        texts = [event.payload for event in self.items]
        # A copy, because a `Raw` would keep its whole record alive.
        return [bytes(text) if text else None for text in texts] if any(texts) else None

    def times(self, field: TimeField, settings: StreamSettings, faults: Faults) -> Floats:
        if (values := self._values(field)) is None:
            return np.full(len(self), np.nan)
        return read_times(values, field, settings, faults)

    def numbers(self, field: Literal["lon", "lat", "ttl"]) -> Floats | None:
        return None if (values := self._values(field)) is None else floats(values)

    def coords(self) -> Lists | None:
        if (lists := self._values("coords")) is None:
            return None
        lengths = np.array([-1 if values is None else len(values) for values in lists])
        return Lists(lengths, np.fromiter(chain.from_iterable(filter(None, lists)), np.float64))

    def text(self, index: int) -> None:
        return None

    def encode(self) -> bytes:
        return msgspec.json.encode(self.items)
