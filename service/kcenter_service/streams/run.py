"""Applies a run of decoded records: checks their events by stream, and rejects or applies each."""

import functools
import math
import time
from collections.abc import Sequence

import numpy as np

from kcenter.arrays import Codes, Floats, Ints
from kcenter.changes import Outcome
from kcenter_service.config.limits import DEFAULT_STREAM, is_stream_name
from kcenter_service.events.columns import EventList
from kcenter_service.events.faults import (
    BAD_STREAM_NAME,
    Fault,
    Faults,
    Rejection,
)
from kcenter_service.events.validate import Valid, validate_in_slices
from kcenter_service.formats.json import (
    WHOLE_RECORD,
    Decoded,
    split_rows,
    stream_header,
    take_ids_from_keys,
)
from kcenter_service.log.base import Batch, Outgoing, Record
from kcenter_service.streams.part import Part
from kcenter_service.streams.receipts import RECEIPT_HEADER, Applied
from kcenter_service.streams.rejections import copy_of, excerpt
from kcenter_service.streams.state import State

# Where producers time their own records, this much disagreement between them changes nothing.
PRODUCER_SKEW_S = 60.0

_OUTCOMES = [*(outcome.name.lower() for outcome in Outcome), "expired_on_arrival", "rejected"]
_EXPIRED_ON_ARRIVAL, _REJECTED = len(Outcome), len(Outcome) + 1

Copies = list[tuple[int, Outgoing]]


def token_of(state: State, partition: int, record: Record) -> bytes | None:
    """That of the request that wrote the record, if it may be waiting here or elsewhere."""
    awaited = state.receipts or state.journal.is_followed(partition)
    return dict(record.headers).get(RECEIPT_HEADER) if awaited else None


def reject(
    state: State, rejection: Rejection, record: Record, text: bytes | None
) -> tuple[int, Outgoing]:
    state.reject(rejection)
    return record.offset, copy_of(rejection, record.key, text)


def _tally(outcomes: Codes) -> dict[str, int]:
    counts = zip(_OUTCOMES, np.bincount(outcomes).tolist(), strict=False)
    return {outcome: count for outcome, count in counts if count}


class Run:
    """Consecutive records of one partition, with no control record among them."""

    def __init__(
        self, state: State, batch: Batch, records: Sequence[Record], decoded: Decoded
    ) -> None:
        self._state, self._partition, self._records = state, batch.partition, records
        self._events, self._faults, self._record_of, self._rows = decoded
        self._outcomes = np.full(len(self._events), _REJECTED, np.uint8)
        self._wall = state.wall()

        # A renewal counts if it was written before its point expired, however late it is read.
        # It cannot count once the point may have been forgotten, which takes both clocks.
        times = np.array([record.timestamp for record in records]) / 1000
        settled = np.maximum(
            np.maximum.accumulate(times) - PRODUCER_SKEW_S * batch.producer_timed,
            state.settled.setdefault(batch.partition, -math.inf),
        )
        self._settled = float(settled[-1])
        self._record_times: Floats = times[self._record_of]
        self._passed: Floats = np.minimum(settled, self._wall)[self._record_of]
        self._written_at: Floats = np.maximum(self._record_times, self._passed)

    def apply(self, has_headers: bool, began_decoding: float) -> Copies:
        receipts = self._read_headers() if has_headers else []
        copies, streams, all_faults = Copies(), [], Faults()
        decoding = (time.perf_counter() - began_decoding) / max(1, len(self._events))
        for name, indices in self._events.by_stream(DEFAULT_STREAM).items():
            started, chosen = time.perf_counter(), _as_array(indices)
            self._state.stream_visits += 1
            own = self._apply_stream(name, indices, chosen)
            faults = {indices[i]: own[i] for i in sorted(own)}
            copies += self._reject(name, faults) if faults else ()
            all_faults |= faults
            # Names that were only ever rejected get no series of their own: they have no bound.
            known = name in self._state.streams
            self._state.metrics.count(name if known else "", _tally(self._outcomes[chosen]))
            if faults:
                self._state.metrics.rejected(name if known else "", faults.values())
            if known:
                seconds = time.perf_counter() - started + decoding * len(indices)
                self._state.metrics.applied(name, len(indices), seconds)
                streams.append(name)
        self._state.settled[self._partition] = self._settled
        for name in streams:
            self._state.stream(name)
        for token, offset, events in receipts:
            outcomes = self._outcomes[events]
            rejected = events.start + np.flatnonzero(outcomes == _REJECTED)
            fault = str(all_faults[rejected[0]]) if len(rejected) else None
            applied = Applied(token, offset, _tally(outcomes), fault)
            self._state.acknowledge(self._partition, applied)
        return copies

    def _read_headers(self) -> list[tuple[bytes, int, slice]]:
        """Give events their record's default stream, and find the requests that wait on them."""
        receipts = []
        headed = [index for index, record in enumerate(self._records) if record.headers]
        starts = self._record_of.searchsorted(headed, "left").tolist()
        stops = self._record_of.searchsorted(headed, "right").tolist()
        for index, start, stop in zip(headed, starts, stops, strict=True):
            record = self._records[index]
            if name := stream_header(record):
                self._events.address(slice(start, stop), name)
            if token := token_of(self._state, self._partition, record):
                receipts.append((token, record.offset, slice(start, stop)))
        return receipts

    def _apply_stream(self, name: str, indices: Sequence[int], chosen: Ints) -> Faults:
        state, partition = self._state, self._partition
        whole = len(indices) == len(self._events)
        events = self._events if whole else self._events.take(indices)
        faults = Faults()
        if self._faults:
            faults.update(
                {i: self._faults[at] for i, at in enumerate(indices) if at in self._faults}
            )
        if fault := state.refusal(name, partition) if is_stream_name(name) else BAD_STREAM_NAME:
            return Faults(dict.fromkeys(range(len(events)), fault) | faults)
        part = state.part(name, partition)
        if part.settings.id_from_key and isinstance(events, EventList):
            keys = (self._records[record].key for record in self._record_of[chosen].tolist())
            take_ids_from_keys(events.items, keys, self._rows[chosen].tolist(), faults)
        times = self._record_times[chosen]
        slices = validate_in_slices(events, times, part.settings, part.clock, faults)
        for number, valid in enumerate(slices):
            if number:  # so that making room clears away nothing that a late renewal needs
                state.stream(name)
            self._apply_valid(name, part, valid, chosen[valid.indices])
        return faults

    def _apply_valid(self, name: str, part: Part, valid: Valid, chosen: Ints) -> None:
        self._name_by_position(valid, chosen)
        # A sketch forgets for good, so it goes by a time that both clocks have passed.
        times = self._written_at if part.settings.mode == "full" else self._passed
        changes = part.take(self._partition, valid, times[chosen])
        outcomes = self._state.edit(name, self._partition, part, changes)
        if outcomes is None:
            outcomes = np.full(len(chosen), Outcome.UNMATCHED.value, np.uint8)
        expired = valid.expired_on_arrival(self._wall)
        outcomes[expired & (outcomes != Outcome.STALE.value)] = _EXPIRED_ON_ARRIVAL
        self._outcomes[chosen] = outcomes

    def _name_by_position(self, valid: Valid, chosen: Ints) -> None:
        if not isinstance(valid.ids, list) or None not in valid.ids:
            return
        places = zip(self._record_of[chosen].tolist(), self._rows[chosen].tolist(), strict=True)
        prefix = f"@{self._partition}:"
        for i, (record, row) in enumerate(places):
            if valid.ids[i] is None:
                offset = self._records[record].offset
                valid.ids[i] = f"{prefix}{offset}:{row}" if row >= 0 else f"{prefix}{offset}"

    def _reject(self, stream: str, faults: dict[int, Fault]) -> Copies:
        copies, split = Copies(), functools.lru_cache(1)(split_rows)
        stream = stream if is_stream_name(stream) else DEFAULT_STREAM
        for index, fault in faults.items():
            record, row = self._records[self._record_of[index]], int(self._rows[index])
            if (text := self._events.text(index)) is None:
                rows = split(record.value) if record.value and row != WHOLE_RECORD else []
                text = rows[row] if 0 <= row < len(rows) else record.value
            place = self._partition, record.offset, None if row == WHOLE_RECORD else row
            rejection = Rejection(stream, *place, record.timestamp / 1000, *fault, excerpt(text))
            copies.append(reject(self._state, rejection, record, text))
        return copies


def _as_array(indices: Sequence[int]) -> Ints:
    return np.arange(len(indices)) if isinstance(indices, range) else np.array(indices)
