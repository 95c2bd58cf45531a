"""The JSON form of an event, and why one can be rejected."""

from typing import Literal, NamedTuple

import msgspec
import numpy as np

from kcenter.arrays import Mask
from kcenter_service.config.limits import STREAM_NAME_RULE


class Event(msgspec.Struct, gc=False, omit_defaults=True):
    """One change to a stream. Times are epoch numbers or ISO 8601 text."""

    op: Literal["insert", "delete", "renew"] = "insert"
    stream: str | None = None
    id: int | str | None = None
    coords: list[float] | None = None
    lon: float | None = None
    lat: float | None = None
    timestamp: float | str | None = None
    expires_at: float | str | None = None
    ttl: float | None = None
    group: int | str | None = None
    payload: msgspec.Raw | msgspec.UnsetType = msgspec.UNSET
    # Another name for `coords`. It is read only if the event has no other position.
    embedding: msgspec.Raw | msgspec.UnsetType = msgspec.UNSET


def as_payload(text: str) -> msgspec.Raw:
    """A cell of text as the JSON that it spells, or else as a string.

    It is made compact, since a line break would split an event sent as JSON Lines.
    """
    try:
        return msgspec.Raw(msgspec.json.format(text.encode(), indent=-1))
    except msgspec.DecodeError, RecursionError:
        return msgspec.Raw(msgspec.json.encode(text))


class Fault(NamedTuple):
    """Why an event is rejected. `field` is None if the whole event is at fault."""

    field: str | None
    reason: str

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}" if self.field else self.reason


TOO_MANY_STREAMS = Fault("stream", "is new, and there are max_streams already; delete some first")
BOUND_STREAM = Fault("stream", "is bound to a topic in the config file, and takes no other writes")
BAD_STREAM_NAME = Fault("stream", STREAM_NAME_RULE)


class Faults(dict[int, Fault]):
    """The first fault of each bad event in a batch, by the event's index."""

    def add(self, index: int, field: str | None, reason: str) -> None:
        self.setdefault(index, Fault(field, reason))

    def add_where(self, events: Mask, field: str, reason: str) -> None:
        if np.count_nonzero(events):  # for a small batch, this is much quicker than `any`
            fault = Fault(field, reason)
            for index in np.flatnonzero(events).tolist():
                self.setdefault(index, fault)
