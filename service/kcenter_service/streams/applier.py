"""Applies batches of records to the state, in order and exactly once."""

import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import ValidationError

from kcenter.changes import Op
from kcenter_service.config.limits import DEFAULT_STREAM, MAX_BODY_BYTES
from kcenter_service.config.stream import explain
from kcenter_service.errors import Conflict
from kcenter_service.events.control import CONTROL_HEADER, Control
from kcenter_service.events.faults import (
    Rejection,
)
from kcenter_service.formats.json import (
    BAD_JSON,
    Decoded,
    decode_runs,
)
from kcenter_service.log.base import Batch, Mark, Record
from kcenter_service.streams.receipts import RECEIPT_HEADER, Applied
from kcenter_service.streams.rejections import excerpt
from kcenter_service.streams.run import PRODUCER_SKEW_S, Copies, Run, reject, token_of
from kcenter_service.streams.state import State


def _runs(
    state: State, batch: Batch, records: Sequence[Record]
) -> Iterator[tuple[Sequence[Record], Decoded]]:
    if state.bindings is not None:
        return iter([(records, state.bindings.decode(records))])
    # The service's own records spell a request's events out, so they may be longer than it.
    return decode_runs(records, sys.maxsize if batch.checked else MAX_BODY_BYTES)


def _headed(state: State, records: Sequence[Record]) -> list[int]:
    """The headers in somebody else's topic mean nothing to us."""
    return [] if state.bindings else [i for i, record in enumerate(records) if record.headers]


def apply_batch(state: State, batch: Batch) -> Copies:
    """Returns the offset and a copy of each rejected event."""
    records, copies, start = batch.records, Copies(), 0
    headed = _headed(state, records)
    controls = [index for index in headed if CONTROL_HEADER in dict(records[index].headers)]
    for stop in (*controls, len(records)):
        started = time.perf_counter()
        for run, decoded in _runs(state, batch, records[start:stop]) if start < stop else ():
            copies += Run(state, batch, run, decoded).apply(bool(headed), started)
            started = time.perf_counter()
        if stop < len(records):
            copies += _apply_control(state, batch.partition, records[stop])
        start = stop + 1
    if records:
        mark = state.latest_records[batch.partition] = Mark.of(records[-1])
        if batch.checked or state.last_records.get(batch.partition) is None:
            state.last_records[batch.partition] = mark
    if batch.next_timestamp is not None:
        passed = batch.next_timestamp / 1000 - PRODUCER_SKEW_S * batch.producer_timed
        state.settled[batch.partition] = max(state.settled[batch.partition], passed)
    state.offsets[batch.partition] = batch.next_offset
    return copies


def before_new_points(state: State, batch: Batch) -> Batch:
    """Deletes and settings need no room, and requests were admitted while there was some."""
    headed = _headed(state, batch.records)
    own = {
        i
        for i in headed
        if dict(batch.records[i].headers).keys() & {CONTROL_HEADER, RECEIPT_HEADER}
    }
    for index, record in enumerate(batch.records):
        if index not in own:
            ((_, (events, faults, _, _)),) = _runs(state, batch, [record])
            if set(np.flatnonzero(events.ops(faults) == Op.INSERT.value).tolist()) - faults.keys():
                cut = batch._replace(records=batch.records[:index], next_offset=record.offset)
                return cut._replace(next_timestamp=record.timestamp)
    return batch


def _apply_control(state: State, partition: int, record: Record) -> Copies:
    stream, reason, copies = DEFAULT_STREAM, None, Copies()
    try:
        control = Control.decode(dict(record.headers)[CONTROL_HEADER], record.value)
        stream = control.stream
        state.obey(partition, control)
    except (*BAD_JSON, ValidationError, Conflict) as error:
        reason = (explain(error) if isinstance(error, ValidationError) else str(error))[:500]
        place = stream, partition, record.offset, None, record.timestamp / 1000
        rejection = Rejection(*place, None, reason, excerpt(record.value))
        copies.append(reject(state, rejection, record, record.value))
    if token := token_of(state, partition, record):
        state.acknowledge(partition, Applied(token, record.offset, {}, reason))
    return copies
