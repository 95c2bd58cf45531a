"""Why events are rejected."""

from typing import NamedTuple

import msgspec
import numpy as np

from kcenter.arrays import Mask
from kcenter_service.config.limits import STREAM_NAME_RULE


class Fault(NamedTuple):
    field: str | None
    reason: str

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}" if self.field else self.reason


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


TOO_MANY_STREAMS = Fault("stream", "is new, and there are max_streams already; delete some first")
BOUND_STREAM = Fault("stream", "is bound to a topic in the config file, and takes no other writes")
BAD_STREAM_NAME = Fault("stream", STREAM_NAME_RULE)


class Faults(dict[int, Fault]):
    """The first fault of each bad event in a batch, by its index."""

    def add(self, index: int, field: str | None, reason: str) -> None:
        self.setdefault(index, Fault(field, reason))

    def add_where(self, events: Mask, field: str, reason: str) -> None:
        if events.any():
            for index in np.flatnonzero(events).tolist():
                self.add(index, field, reason)
