"""The rules for events, applied to one stream's batch a column at a time.

Only the events and the settings decide, never the time at which they are read, and never how they
were cut into batches. So a replay of the log rejects the same events.
"""

import re
from collections.abc import Iterator
from types import NoneType
from typing import NamedTuple

import numpy as np

from kcenter.arrays import AnyArray, Floats, Ints, Mask
from kcenter.partitioned import DIRECT, NO_CHANGES, Op
from kcenter_service.config.bounds import OUTSIDE, are_outside
from kcenter_service.config.limits import (
    MAX_LABEL_CHARACTERS,
    MAX_PAYLOAD_BYTES,
    MAX_PAYLOAD_DEPTH,
    MAX_SECONDS_AHEAD,
)
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.positions import (
    check_float32_range,
    infer_shape,
    read_positions,
    rows_at_a_time,
)
from kcenter_service.events.schema import Faults
from kcenter_service.events.table import WHOLE_RECORD, EventTable
from kcenter_service.events.times import EventClock, are_times, far_expiries

_JSON_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')
TTL_IS_A_TIME = "is a time, not a number of seconds to live; give it as expires_at"

Clocks = dict[int, EventClock]  # by source


class Valid(NamedTuple):
    """The events that passed, with what the stream's settings make of them."""

    events: EventTable
    indices: Ints  # into the batch
    ids: AnyArray  # None where the position in the log is to stand in
    points: Floats
    timestamps: Floats
    stamped: Mask  # whether the event gave its own timestamp
    expires_at: Floats
    event_times: Floats | None  # on the event clock, its source's time at each event
    settings: StreamSettings  # with whatever the first points decided
    clocks: Clocks  # after these events

    def ids_with_defaults(self) -> AnyArray:
        """An insert without an id is named by where it was written."""
        if self.ids.dtype != object or all(self.ids.tolist()):
            return self.ids
        unnamed = np.flatnonzero(is_none(self.ids))
        origins = (self.events[name][unnamed].tolist() for name in ("source", "offset", "row"))
        ids = self.ids.copy()
        ids[unnamed] = list(map(_default_id, *origins, strict=True))
        return ids


def _default_id(source: int, offset: int, row: int) -> str:
    partition = "http" if source == DIRECT else source - 1
    return f"@{partition}:{offset}" if row == WHOLE_RECORD else f"@{partition}:{offset}:{row}"


def validate(
    events: EventTable, settings: StreamSettings, clocks: Clocks, faults: Faults
) -> Iterator[Valid]:
    """Adds to `faults`, and yields the other events, a slice at a time."""
    faults.update(events.faults())
    ops = events["op"]
    inserts = ops == Op.INSERT.value
    if settings.mode == "compact":
        faults.add_where(~inserts, "op", NO_CHANGES)
    ids = _read_ids(events, inserts, settings, faults)
    if "group" in events:
        check_labels(events["group"], "group", faults)
    if "payload" in events:
        check_payloads(events["payload"], faults)
    stamps = _read_stamps(events, settings, clocks, faults)
    timestamps = np.where(np.isnan(stamps), events["record_time"], stamps)
    expiries, by_ttl = _read_expiries(events, timestamps, settings, faults)
    if settings.shape is None:
        settings = infer_shape(events, inserts, settings, faults)

    step = rows_at_a_time(settings.dimension)
    for start in range(0, len(events), step):
        rows = slice(start, start + step)
        part = events if step >= len(events) else events.take(rows)
        points = np.empty((len(part), 0))
        if (shape := settings.shape) is not None:
            own = Faults()
            points = read_positions(part, inserts[rows], shape.metric, shape.dimension, own)
            if settings.rounds_to_float32:
                check_float32_range(points, own)
            if settings.bounds is not None:
                outside = inserts[rows] & are_outside(settings.bounds, shape.metric, points)
                own.add_where(outside, "coords", f"{OUTSIDE}, {settings.bounds}"[:200])
            for index, fault in own.items():
                faults.setdefault(start + index, fault)
        indices = np.arange(start, start + len(part))
        if faults:
            indices = np.setdiff1d(indices, list(faults), assume_unique=True)
        if settings.clock == "event":
            indices = _refuse_jumps(events, indices, stamps, inserts | by_ttl, clocks, faults)
        if not len(indices):
            continue
        chosen: slice | Ints = rows
        if len(indices) < len(part):
            chosen = indices
            part = events.take(indices)
            points = points[indices - start]
        event_times = None
        if settings.clock == "event":
            # A tombstone has no timestamp, and must not move a replay's clock to the present.
            moving = np.where(inserts[chosen], timestamps[chosen], stamps[chosen])
            event_times, clocks = _run_clocks(part, moving, stamps[chosen], clocks)
        yield Valid(
            events=part,
            indices=indices,
            ids=ids[chosen],
            points=points,
            timestamps=timestamps[chosen],
            stamped=~np.isnan(stamps[chosen]),
            expires_at=expiries[chosen],
            event_times=event_times,
            settings=settings,
            clocks=clocks,
        )


def _read_ids(
    events: EventTable, inserts: Mask, settings: StreamSettings, faults: Faults
) -> AnyArray:
    ids = events["id"]
    if settings.id_from_key and "key" in events:
        ids = np.where(is_none(ids), events["key"], ids)
        for index in np.flatnonzero(~is_none(events["key_fault"])).tolist():
            faults.add(index, "id", events["key_fault"][index])
    if not check_labels(ids, "id", faults):
        faults.add_where(
            is_none(ids) & ~inserts, "id", "a delete or a renewal needs the point's id"
        )
    return ids


def is_none(labels: AnyArray) -> Mask:
    absent: Mask = np.equal(labels, np.array(None))
    return absent


def check_labels(column: AnyArray, field: str, faults: Faults) -> bool:
    """True if every event has one."""
    if column.dtype != object:
        return True
    labels = column.tolist()
    kinds = set(map(type, labels))
    if kinds == {str} and all(labels) and max(map(len, labels)) <= MAX_LABEL_CHARACTERS:
        return True
    if kinds != {NoneType}:
        lengths = np.fromiter(map(len, map(str, labels)), np.int64, len(labels))
        reason = f"must have from 1 to {MAX_LABEL_CHARACTERS} characters"
        faults.add_where((lengths == 0) | (lengths > MAX_LABEL_CHARACTERS), field, reason)
    return NoneType not in kinds


def _too_deep(payload: bytes) -> bool:
    if len(payload) <= 2 * MAX_PAYLOAD_DEPTH:
        return False
    if payload.count(b"[") + payload.count(b"{") <= MAX_PAYLOAD_DEPTH:
        return False
    marks = np.frombuffer(_JSON_STRING.sub(b"", payload), np.uint8)
    steps = np.isin(marks, list(b"[{")).astype(int) - np.isin(marks, list(b"]}"))
    return bool(steps.cumsum().max(initial=0) > MAX_PAYLOAD_DEPTH)


def check_payloads(payloads: AnyArray, faults: Faults) -> None:
    for index, payload in enumerate(payloads.tolist()):
        if payload and len(payload) > MAX_PAYLOAD_BYTES:
            faults.add(index, "payload", f"is larger than {MAX_PAYLOAD_BYTES} bytes")
        elif payload and _too_deep(payload):
            faults.add(index, "payload", f"is nested more than {MAX_PAYLOAD_DEPTH} deep")
        elif payload and not payload.isascii():
            try:
                payload.decode()
            except UnicodeDecodeError:
                faults.add(index, "payload", "is not UTF-8")


def _read_stamps(
    events: EventTable, settings: StreamSettings, clocks: Clocks, faults: Faults
) -> Floats:
    """The events' own timestamps, with NaN where there is none."""
    stamps = events.times("timestamp", settings, faults)
    faults.add_where(
        stamps > events["record_time"] + MAX_SECONDS_AHEAD,
        "timestamp",
        "is over an hour in the future; check the producer's clock, the zone and time_unit",
    )
    if settings.clock == "event" and "op" in events:
        # On the event clock, a renewal over HTTP happens at the stream's own time.
        direct = (events["op"] == Op.RENEW.value) & (events["source"] == DIRECT)
        stream_times, _ = _clock_of(DIRECT, clocks).run(stamps, stamps)
        stamps = np.where(
            direct & np.isnan(stamps) & (stream_times > -np.inf), stream_times, stamps
        )
    return stamps


def given_expiries(
    events: EventTable, timestamps: Floats, settings: StreamSettings, faults: Faults
) -> Floats:
    """The events' own `expires_at`, with NaN where there is none."""
    expiries = events.times("expires_at", settings, faults)
    if "expires_at" in events and settings.time_unit is None:
        return far_expiries(expiries, events["expires_at"], timestamps)
    return expiries


def _read_expiries(
    events: EventTable, timestamps: Floats, settings: StreamSettings, faults: Faults
) -> tuple[Floats, Mask]:
    """With which of them were worked out from a ttl."""
    expiries = given_expiries(events, timestamps, settings, faults)
    by_ttl = np.isnan(expiries) & (events["op"] != Op.DELETE.value)
    lifetimes: Floats | float = settings.ttl or np.nan
    if "ttl" in events:
        faults.add_where(events["ttl"] < 0, "ttl", "must not be negative")
        faults.add_where(by_ttl & are_times(events["ttl"], timestamps), "ttl", TTL_IS_A_TIME)
        lifetimes = np.where(np.isnan(events["ttl"]), lifetimes, events["ttl"])
    if by_ttl.any():
        expiries = np.where(by_ttl, timestamps + lifetimes, expiries)
        faults.add_where(
            by_ttl & np.isnan(expiries),
            "expires_at",
            'is missing; give expires_at ("never" is allowed) or ttl, or set the stream\'s ttl',
        )
    return expiries, by_ttl


def announced_expiries(events: EventTable, settings: StreamSettings) -> Floats:
    """Without checking the events. NaN stands for one that names none."""
    stamps = events.times("timestamp", settings, Faults())
    timestamps = np.where(np.isnan(stamps), events["record_time"], stamps)
    return _read_expiries(events, timestamps, settings, Faults())[0]


def _clock_of(source: int, clocks: Clocks) -> EventClock:
    """Each input partition has its own. Writes over HTTP go by the latest of all."""
    if source == DIRECT and clocks:
        return EventClock(*map(max, zip(*clocks.values(), strict=True)))
    return clocks.get(source, EventClock())


def _by_source(sources: Ints) -> Iterator[tuple[int, slice | Mask]]:
    if sources.min() == sources.max():
        yield int(sources[0]), slice(None)
    else:
        for source in np.flatnonzero(np.bincount(sources)).tolist():
            yield source, sources == source


def _refuse_jumps(
    events: EventTable, indices: Ints, stamps: Floats, timed: Mask, clocks: Clocks, faults: Faults
) -> Ints:
    """In a replay, reject the events that would take the record's time for want of their own.

    One misspelt field would otherwise move the clock to the present, and expire everything.
    Returns the indices that remain.
    """
    unstamped = (timed & np.isnan(stamps))[indices]
    if not unstamped.any():
        return indices
    jumping = np.zeros(len(indices), bool)
    for source, rows in _by_source(events["source"][indices]):
        own = indices[rows]
        replay = _clock_of(source, clocks).is_replay(stamps[own], events["record_time"][own])
        jumping[rows] = replay & unstamped[rows]
    for index in indices[jumping].tolist():
        faults.add(index, "timestamp", "is missing, but the stream is a replay")
    return indices[~jumping]


def _run_clocks(
    events: EventTable, timestamps: Floats, stamps: Floats, clocks: Clocks
) -> tuple[Floats, Clocks]:
    times = np.empty(len(events))
    after = dict(clocks)
    for source, rows in _by_source(events["source"]):
        times[rows], after[source] = _clock_of(source, clocks).run(timestamps[rows], stamps[rows])
    return times, after
