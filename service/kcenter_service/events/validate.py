"""Applies the rules for events to one stream's batch, a column at a time."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import compress
from types import NoneType
from typing import NamedTuple

import numpy as np

from kcenter.arrays import Codes, Floats, Ints, Mask
from kcenter.changes import Op
from kcenter.compact.model import NO_CHANGES
from kcenter_service.config.limits import (
    MAX_DIMENSION,
    MAX_LABEL_CHARACTERS,
    MAX_PAYLOAD_BYTES,
    MAX_PAYLOAD_DEPTH,
    MAX_SECONDS_AHEAD,
)
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.columns import Events, Labels
from kcenter_service.events.event_clock import EventClock
from kcenter_service.events.faults import Faults
from kcenter_service.events.positions import infer_shape, read_positions

_SLICE_NUMBERS = 1 << 22
_JSON_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')


class Valid(NamedTuple):
    """The columns of the events that passed."""

    settings: StreamSettings  # with whatever the first point decided
    indices: Ints  # into the batch
    ops: Codes
    ids: Labels  # None where the position in the log is to stand in
    points: Floats
    timestamps: Floats
    expires_at: Floats
    groups: Labels | None
    payloads: Labels | None
    event_times: Floats | None  # on the event clock, its time at each event
    clock: EventClock  # after them

    def expired_on_arrival(self, wall: float) -> Mask:
        now = wall if self.event_times is None else self.event_times
        expired: Mask = (self.ops == Op.INSERT.value) & (self.expires_at <= now)
        return expired


def _check_labels(labels: Labels | None, field: str, faults: Faults) -> bool:
    """True if every event has one."""
    if not isinstance(labels, list):
        return labels is not None
    kinds = set(map(type, labels))
    if kinds == {int} and -(2**64) < min(labels) <= max(labels) < 2**64:
        return True
    if kinds == {str} and all(labels) and max(map(len, labels)) <= MAX_LABEL_CHARACTERS:
        return True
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


def _check_payloads(payloads: list[bytes | None] | None, faults: Faults) -> None:
    for index, payload in enumerate(payloads or ()):
        if payload and len(payload) > MAX_PAYLOAD_BYTES:
            faults.add(index, "payload", f"is larger than {MAX_PAYLOAD_BYTES} bytes")
        elif payload and _too_deep(payload):
            faults.add(index, "payload", f"is nested more than {MAX_PAYLOAD_DEPTH} deep")
        elif payload and not payload.isascii():
            try:
                payload.decode()
            except UnicodeDecodeError:
                faults.add(index, "payload", "is not UTF-8")


def _read_lifetimes(events: Events, settings: StreamSettings, faults: Faults) -> Floats | float:
    default = np.nan if settings.ttl is None else settings.ttl
    if (lifetimes := events.numbers("ttl")) is None:
        return default
    faults.add_where(lifetimes < 0, "ttl", "must not be negative")
    return np.where(np.isnan(lifetimes), default, lifetimes)


def _select(values: Labels, valid: Mask, faults: Faults) -> Labels:
    if not faults:
        return values
    return list(compress(values, valid.tolist())) if isinstance(values, list) else values[valid]


def _validate(
    events: Events,
    record_times: Floats,
    settings: StreamSettings,
    clock: EventClock,
    faults: Faults,
) -> Valid:
    """Add to `faults`, and return the rest. Only the log and the settings decide, not the time."""
    ops = events.ops(faults)
    inserts = ops == Op.INSERT.value
    if settings.mode == "compact":
        faults.add_where(~inserts, "op", NO_CHANGES)

    named = _check_labels(ids := events.labels("id"), "id", faults)
    ids = [None] * len(events) if ids is None else ids
    if not named and not inserts.all():
        unnamed = np.array([id is None for id in ids])
        faults.add_where(unnamed & ~inserts, "id", "a delete or a renewal needs the point's id")
    _check_labels(groups := events.labels("group"), "group", faults)
    _check_payloads(payloads := events.payloads(), faults)

    stamped = events.times("timestamp", settings, faults)
    faults.add_where(
        stamped > record_times + MAX_SECONDS_AHEAD,
        "timestamp",
        "is over an hour in the future; check the producer's clock, the zone and time_unit",
    )
    timestamps = np.where(np.isnan(stamped), record_times, stamped)
    expiries = events.times("expires_at", settings, faults)
    by_ttl = np.isnan(expiries) & (ops != Op.DELETE.value)
    expiries = np.where(by_ttl, timestamps + _read_lifetimes(events, settings, faults), expiries)
    faults.add_where(
        np.isnan(expiries) & (ops != Op.DELETE.value),
        "expires_at",
        'is missing; give expires_at ("never" is allowed) or ttl, or set the stream\'s ttl',
    )

    if settings.shape is None:
        settings = infer_shape(events, inserts, settings, faults)
    points = np.empty((len(events), 0))
    if (shape := settings.shape) is not None:
        points = read_positions(events, inserts, shape.metric, shape.dimension, faults)

    if settings.clock == "event":
        clock.refuse_jumps(stamped, inserts | by_ttl, record_times, faults)
        # A tombstone cannot carry a timestamp, and must not move a replay's clock to the present.
        timestamps[np.isnan(stamped) & ~inserts] = -np.inf

    valid = np.ones(len(events), bool)
    valid[list(faults)] = False
    rows = valid if faults else slice(None)
    event_times = None
    if settings.clock == "event":
        event_times, clock = clock.run(timestamps[rows], stamped[rows])
    return Valid(
        event_times=event_times,
        clock=clock,
        settings=settings,
        indices=np.flatnonzero(valid),
        ops=ops[rows],
        ids=_select(ids, valid, faults),
        points=points[rows],
        timestamps=timestamps[rows],
        expires_at=expiries[rows],
        groups=None if groups is None else _select(groups, valid, faults),
        payloads=payloads and _select(payloads, valid, faults),
    )


def validate_in_slices(
    events: Events,
    record_times: Floats,
    settings: StreamSettings,
    clock: EventClock,
    faults: Faults,
) -> Iterator[Valid]:
    """Adds to `faults`, and yields the other events, if there are any.

    A short event takes a whole row of coordinates, so only so many are laid out at a time.
    """
    start, known = 0, sorted(faults)
    while start < len(events):
        stop = min(len(events), start + _SLICE_NUMBERS // (settings.dimension or MAX_DIMENSION))
        earlier = known[bisect_left(known, start) : bisect_left(known, stop)]
        own = Faults({index - start: faults[index] for index in earlier})
        valid = _validate(
            events.take(range(start, stop)), record_times[start:stop], settings, clock, own
        )
        faults.update({start + index: fault for index, fault in own.items()})
        if len(valid.indices):
            settings, clock = valid.settings, valid.clock
            yield valid._replace(indices=start + valid.indices)
        start = stop
