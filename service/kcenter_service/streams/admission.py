"""Checks a request's events against the state, before any of them is written."""

import math

import msgspec
import numpy as np

from kcenter import DynamicKCenter
from kcenter.changes import Op
from kcenter_service.errors import Backlog, Conflict
from kcenter_service.events.columns import EventList, Events
from kcenter_service.events.faults import BOUND_STREAM, TOO_MANY_STREAMS, Fault, Faults
from kcenter_service.events.times import PER_SECOND
from kcenter_service.events.validate import Valid, validate_in_slices
from kcenter_service.streams.part import Part
from kcenter_service.streams.state import State


class Admitted(msgspec.Struct):
    """The verdict on one stream's share of a request."""

    faults: dict[int, Fault]  # the first, if there is any
    holders: dict[int, int]  # the partition of each event's id, if that is live
    expired_on_arrival: int = 0
    stamps: dict[int, float] = {}  # timestamps to write into events


def _stamp_renewals(events: Events, stream: Part, faults: Faults) -> dict[int, float]:
    """Give them the stream's event time, since their partition's own may be behind it."""
    if stream.settings.clock == "wall" or stream.clock.now == -math.inf:
        return {}
    if (bare := events.ops(faults) == Op.RENEW.value).any():
        bare &= np.isnan(events.times("timestamp", stream.settings, faults))
    if not isinstance(events, EventList):
        faults.add_where(bare, "timestamp", "is needed in Arrow, for a renewal on the event clock")
        return {}
    now = stream.clock.now * PER_SECOND[stream.settings.time_unit or "s"]
    return stamp(events, dict.fromkeys(np.flatnonzero(bare).tolist(), now))


def stamp(events: EventList, stamps: dict[int, float]) -> dict[int, float]:
    for index, timestamp in stamps.items():
        events.items[index].timestamp = timestamp
    return stamps


def _holders(state: State, name: str, valid: Valid) -> dict[int, int]:
    stream = state.streams.get(name)
    model = None if stream is None else stream.model()
    if not isinstance(model, DynamicKCenter) or len(state.offsets) == 1:
        return {}
    ids, holders = valid.ids, dict[int, int]()
    if isinstance(ids, list) and None in ids:
        ids = ["" if id is None else id for id in ids]  # which no point can have
    for partition in state.offsets:
        holders |= dict.fromkeys(valid.indices[model.holds(ids, partition)].tolist(), partition)
    return holders


def check_writable(state: State, name: str) -> None:
    if state.is_bound_elsewhere(name):
        raise Conflict(f"{name} {BOUND_STREAM.reason}")


def check_room_for_stream(state: State, name: str) -> None:
    if name not in state.streams and len(state.streams) >= (state.defaults.max_streams or math.inf):
        raise Conflict(f"{name} {TOO_MANY_STREAMS.reason}")


def admit(state: State, name: str, events: Events) -> Admitted:
    """On the stream's home, which knows all its partitions."""
    check_writable(state, name)
    check_room_for_stream(state, name)
    if state.memory.pressure and (events.ops(Faults()) == Op.INSERT.value).any():
        raise Backlog(f"nothing was written: {state.memory.complaint}")
    stream, faults, wall = state.summary(name), Faults(), state.wall()
    admitted = Admitted({}, {}, stamps=_stamp_renewals(events, stream, faults))
    times = np.full(len(events), wall)
    for valid in validate_in_slices(events, times, stream.settings, stream.clock, faults):
        admitted.expired_on_arrival += int(np.count_nonzero(valid.expired_on_arrival(wall)))
        admitted.holders |= _holders(state, name, valid)
    admitted.faults = dict([min(faults.items())] if faults else [])
    return admitted
