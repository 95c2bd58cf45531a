"""Checks a request's events against the state, before any of them is written."""

import math

import msgspec
import numpy as np

from kcenter import DynamicKCenter
from kcenter_service.events.faults import TOO_MANY_STREAMS, Fault, Faults
from kcenter_service.events.schema import Event
from kcenter_service.events.times import PER_SECOND
from kcenter_service.events.validate import Valid, validate_in_slices
from kcenter_service.streams.errors import Backlog, Conflict
from kcenter_service.streams.part import Part
from kcenter_service.streams.state import State


class Admitted(msgspec.Struct):
    """The verdict on one stream's share of a request."""

    faults: dict[int, Fault]  # the first, if there is any
    holders: dict[str, int]  # the partition of each id that is live
    expired_on_arrival: int = 0
    stamps: dict[int, float] = {}  # timestamps to write into events


def _stamp_renewals(events: list[Event], stream: Part) -> dict[int, float]:
    """Give them the stream's event time, since their partition's own may be behind it."""
    stamps = {}
    if stream.settings.clock == "event" and stream.clock.now > -math.inf:
        now = stream.clock.now * PER_SECOND[stream.settings.time_unit or "s"]
        for index, event in enumerate(events):
            if event.op == "renew" and event.timestamp is None:
                event.timestamp = stamps[index] = now
    return stamps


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


def check_room_for_stream(state: State, name: str) -> None:
    if name not in state.streams and len(state.streams) >= (state.defaults.max_streams or math.inf):
        raise Conflict(f"{name} {TOO_MANY_STREAMS.reason}")


def admit(state: State, name: str, events: list[Event]) -> Admitted:
    """On the stream's home, which knows all its partitions."""
    check_room_for_stream(state, name)
    if state.memory.pressure and any(event.op == "insert" for event in events):
        raise Backlog(f"nothing was written: {state.memory.complaint}")
    stream, faults, wall = state.summary(name), Faults(), state.wall()
    admitted = Admitted({}, {}, stamps=_stamp_renewals(events, stream))
    times = np.full(len(events), wall)
    for valid in validate_in_slices(events, times, stream.settings, stream.clock, faults):
        admitted.expired_on_arrival += int(np.count_nonzero(valid.expired_on_arrival(wall)))
        admitted.holders |= _holders(state, name, valid)
    admitted.faults = dict([min(faults.items())] if faults else [])
    return admitted
