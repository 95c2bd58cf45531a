"""Checks a request's events against the state, before any of them is written."""

import math
from typing import NamedTuple

import numpy as np

from kcenter import DynamicKCenter
from kcenter_service.events.faults import BAD_STREAM_NAME, Faults
from kcenter_service.events.schema import Event, is_stream_name
from kcenter_service.events.times import PER_SECOND
from kcenter_service.events.validate import Valid, by_stream, validate
from kcenter_service.streams.errors import BadEvent
from kcenter_service.streams.state import State
from kcenter_service.streams.stream import Part


class Admitted(NamedTuple):
    holders: dict[tuple[str | None, str], int]  # the partition of each stream and id that is live
    expired_on_arrival: int


def _stamp_renewals(events: list[Event], stream: Part) -> None:
    """Write the stream's event time into them, since their partition's own may be behind it."""
    if stream.settings.clock == "event" and stream.clock.now > -math.inf:
        for event in events:
            if event.op == "renew" and event.timestamp is None:
                event.timestamp = stream.clock.now * PER_SECOND[stream.settings.time_unit or "s"]


def _holders(state: State, name: str, valid: Valid) -> dict[str, int]:
    stream = state.streams.get(name)
    model = None if stream is None else stream.model()
    if not isinstance(model, DynamicKCenter) or len(state.offsets) == 1:
        return {}
    ids = [id for id in valid.ids if id is not None]
    return {
        str(ids[index]): partition
        for partition in state.offsets
        for index in np.flatnonzero(model.holds(ids, partition)).tolist()
    }


def admit(state: State, default: str, events: list[Event], faults: Faults) -> Admitted:
    """Raises for the first bad event."""
    holders: dict[tuple[str | None, str], int] = {}
    expired, wall = 0, state.wall()
    for name, indices in by_stream(events, default).items():
        if not is_stream_name(name):
            faults.setdefault(indices[0], BAD_STREAM_NAME)
            continue
        own, own_faults, stream = [events[i] for i in indices], Faults(), state.summary(name)
        _stamp_renewals(own, stream)
        valid = validate(own, np.full(len(own), wall), stream.settings, stream.clock, own_faults)
        for index, fault in own_faults.items():
            faults.setdefault(indices[index], fault)
        expired += int(np.count_nonzero(valid.expired_on_arrival(wall)))
        for id, partition in _holders(state, name, valid).items():
            holders[name, id] = holders[None if name == default else name, id] = partition
    if faults:
        raise BadEvent(min(faults), faults[min(faults)])
    return Admitted(holders, expired)
