"""Decodes the records of the events topic, and request bodies, whether they are JSON or Arrow.

Records are decoded one by one: joined into a single document, a malformed one could pass as two.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from kcenter.arrays import Id, Ints
from kcenter_service.config.limits import (
    DEFAULT_STREAM,
    MAX_BODY_BYTES,
    MAX_EVENTS,
    MAX_LABEL_CHARACTERS,
)
from kcenter_service.events.schema import Event, Fault, Faults
from kcenter_service.events.table import WHOLE_RECORD, EventTable, excerpt
from kcenter_service.events.validate import is_none
from kcenter_service.formats.framing import FRAMED, Unreadable, is_framed
from kcenter_service.formats.json import (
    BAD_JSON,
    decode_event,
    decode_json,
    has_too_many_rows,
    split_rows,
)
from kcenter_service.formats.keys import SHARED_KEY, Keys
from kcenter_service.log.base import Record
lazy from kcenter_service.formats.arrow import decode_arrow, rows_as_json

STREAM_HEADER = "stream"  # names the stream of a record's events that name none
_QUICK_BYTES = 2 << 20  # the largest batch that `decode_quickly` takes
_KEYS = Keys(name="id")


def is_arrow(value: bytes | None) -> bool:
    return value is not None and value.startswith((b"\xff\xff\xff\xff", b"ARROW1"))


def unusable(value: bytes) -> Fault | None:
    """Why a JSON record or body must not be decoded, or None if it may be."""
    if is_framed(value):
        return Fault(None, f"it is {FRAMED}, which only a binding reads")
    if len(value) > MAX_BODY_BYTES:
        return Fault(None, f"the record has over {MAX_BODY_BYTES} bytes, decompressed")
    if has_too_many_rows(value):
        return Fault(None, f"it has over {MAX_EVENTS} rows or JSON objects; split it")
    return None


def decode_body(value: bytes, stream: str) -> EventTable:
    """The events of a request's body. Those that name no stream go to `stream`."""
    faults = Faults()
    if is_arrow(value):
        try:
            return decode_arrow(value, stream)
        except ValueError as error:
            faults.add(0, None, f"not an Arrow stream of events: {error}")
    elif fault := unusable(value):
        faults[0] = fault
    events = [Event()] if faults else decode_json(value, faults)
    return EventTable.from_events(events, stream, faults)


class Decoder:
    """Turns the records of one input partition into an event table, a row for each event."""

    has_limits = True  # whether to refuse a JSON record that is too large

    def decode_quickly(self, records: Sequence[Record]) -> EventTable | None:
        """The fast path, which is short enough to run on the event loop.

        It takes a small batch with one valid JSON event in each record. For any other it returns
        None, and the caller must use `decode`.
        """
        return _one_event_each(records, _QUICK_BYTES)

    def decode(self, records: Sequence[Record]) -> EventTable:
        """Any records. What cannot be decoded becomes a row with a fault."""
        if (table := _one_event_each(records, MAX_BODY_BYTES)) is not None:
            return table
        tables: list[EventTable] = []
        for arrow, grouped in groupby(records, lambda record: is_arrow(record.value)):
            run = list(grouped)
            tables += map(_decode_arrow, run) if arrow else [self._decode_json(run)]
        return EventTable.concat(tables)

    def _decode_json(self, records: Sequence[Record]) -> EventTable:
        events: list[Event] = []
        faults = Faults()
        counts = np.empty(len(records), np.int64)
        for index, record in enumerate(records):
            decoded = self._events_of(record, faults, first_index=len(events))
            events += decoded
            counts[index] = len(decoded)
        return _json_table(events, faults, records, counts)

    def _events_of(self, record: Record, faults: Faults, first_index: int) -> list[Event]:
        """The events of one JSON record or tombstone. A bad one is blank, and added to `faults`."""
        value = record.value
        if value is None:
            try:
                return [Event(op="delete", id=id) for id in _deleted_ids(record)]
            except Unreadable as error:
                faults.add(first_index, "id", f"a tombstone needs the id as its key, but {error}")
                return [Event(op="delete")]
        if not value or value.isspace():
            faults.add(first_index, None, "the record is empty; a tombstone's value is null")
            return [Event()]
        if self.has_limits and (fault := unusable(value)):
            faults[first_index] = fault
            return [Event()]
        return decode_json(value, faults, first_index)


def _deleted_ids(tombstone: Record) -> list[Id | None]:
    """The ids that a tombstone deletes. Raises `Unreadable` if its key cannot be decoded.

    The key {"id": 7} means the id 7, but in a stream with `id_from_key` its whole text is the id.
    The router does not know a stream's settings, so it deletes both. If the key has no id in it,
    the result is [None]: the owner then uses the whole key, or rejects the tombstone.
    """
    whole = _KEYS.whole(tombstone)
    try:
        id = _KEYS.id(tombstone)
    except Unreadable:
        return [None]
    return [id] if whole == id or len(str(whole)) > MAX_LABEL_CHARACTERS else [id, whole]


def originals(value: bytes | None, rows: list[int]) -> list[bytes]:
    """The text of some events of a record, to show with their rejections. Arrow becomes JSON."""
    if value is None or WHOLE_RECORD in rows:
        return [value or b""] * len(rows)
    if is_arrow(value):
        return rows_as_json(value, rows)
    texts = split_rows(value)
    return [texts[row] if row < len(texts) else value for row in rows]


def _one_event_each(records: Sequence[Record], most_bytes: int) -> EventTable | None:
    """The fast path. None if the records exceed `most_bytes`, or one is not one JSON event."""
    values = [record.value or b"" for record in records]
    if sum(map(len, values)) > most_bytes:
        return None
    try:
        events = list(map(decode_event, values))
    except BAD_JSON:
        return None
    return _json_table(events, Faults(), records, np.ones(len(records), np.int64))


def _stream_of(record: Record) -> str:
    name = dict(record.headers).get(STREAM_HEADER)
    return name.decode(errors="replace") if name else DEFAULT_STREAM


def _decode_arrow(record: Record) -> EventTable:
    table = decode_body(record.value or b"", _stream_of(record))
    table["offset"] = record.offset
    table["record_time"] = record.timestamp / 1000
    if len(table) > 1:
        table["row"] = np.arange(len(table), dtype=np.int32)
    return table


def _json_table(
    events: list[Event], faults: Faults, records: Sequence[Record], counts: Ints
) -> EventTable:
    """The table of the decoded events. `counts` has the number of events in each record."""
    starts = counts.cumsum() - counts
    _apply_stream_headers(events, records, starts, counts)
    table = EventTable.from_events(events, faults=faults)
    if counts.max(initial=0) > 1:
        rows = np.arange(len(events)) - starts.repeat(counts)
        table["row"] = np.where(counts.repeat(counts) == 1, WHOLE_RECORD, rows).astype(np.int32)
    return add_origins(table, records, counts)


def _apply_stream_headers(
    events: list[Event], records: Sequence[Record], starts: Ints, counts: Ints
) -> None:
    """An event that names no stream goes to the one in its record's header."""
    for index in [index for index, record in enumerate(records) if record.headers]:
        stream = _stream_of(records[index])
        for event in events[starts[index] : starts[index] + counts[index]]:
            event.stream = stream if event.stream is None else event.stream


def add_origins(table: EventTable, records: Sequence[Record], counts: Ints) -> EventTable:
    """Gives each event the offset and time of its record. `counts` has the events per record.

    An event without an id also gets the record's key, and a bad event the start of its text.
    """
    record_of = np.arange(len(records)).repeat(counts)
    offsets = np.fromiter([record.offset for record in records], np.int64, len(records))
    times = np.fromiter([record.timestamp for record in records], np.int64, len(records))
    table["offset"] = offsets[record_of]
    table["record_time"] = times[record_of] / 1000
    if table["id"].dtype == object and not all(table["id"].tolist()):
        _add_keys(table, records, record_of)
    if "fault_reason" in table:
        _add_excerpts(table, records, record_of)
    return table


def _add_excerpts(table: EventTable, records: Sequence[Record], record_of: Ints) -> None:
    """Gives each bad event the start of its text, to show with its rejection."""
    excerpts = table.add("text")
    rows = table["row"]
    for index, run in groupby(table.faults(), record_of.__getitem__):
        bad = list(run)
        texts = originals(records[index].value, rows[bad].tolist())
        excerpts[bad] = list(map(excerpt, texts))


def _add_keys(table: EventTable, records: Sequence[Record], record_of: Ints) -> None:
    """Gives the record's key to each event without an id, in case its stream has `id_from_key`."""
    has_key = np.array([bool(record.key) for record in records])
    without_id = np.flatnonzero(is_none(table["id"]) & has_key[record_of]).tolist()
    if not without_id:
        return
    keys = table.add("key")
    key_faults = table.add("key_fault")
    rows = table["row"]
    for index in without_id:
        try:
            if rows[index] != WHOLE_RECORD:
                raise Unreadable(SHARED_KEY)
            keys[index] = str(_KEYS.whole(records[record_of[index]]))[: MAX_LABEL_CHARACTERS + 1]
        except Unreadable as error:
            key_faults[index] = f"is missing, and {error}"
