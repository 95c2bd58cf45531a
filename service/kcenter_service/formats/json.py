"""Turns records into events. A record holds one JSON event, an array, JSON Lines or Arrow.

They are decoded one by one: joined into a single document, a malformed one could pass as two.
"""

import codecs
import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from kcenter.arrays import Ints
from kcenter_service.events.columns import EventList, Events
from kcenter_service.events.faults import Fault, Faults
from kcenter_service.events.routing import STREAM_HEADER
from kcenter_service.events.schema import Event
from kcenter_service.log.base import Record

if TYPE_CHECKING:
    from kcenter_service.formats.arrow import ArrowEvents

BAD_JSON = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)
WHOLE_RECORD = -1  # the row of an event that has its record to itself
_JOINED_BYTES = 2 << 20

_decode_one = msgspec.json.Decoder(Event).decode
_decode_array = msgspec.json.Decoder(list[Event]).decode
_decode_lines = msgspec.json.Decoder(Event).decode_lines
_AT_FIELD = re.compile(r"(.*) - at `\$\.(\w+).*`", re.DOTALL)


class _Addressed(msgspec.Struct):
    stream: str | None = None


class Decoded(NamedTuple):
    """An event that could not be decoded has a fault, and a blank in its place."""

    events: Events
    faults: Faults
    records: Ints  # for each event, the index of its record
    rows: Ints  # and its place in that record


def split_rows(value: bytes) -> list[bytes]:
    """The text of each event in a record. What cannot be split is one row."""
    value = value.removeprefix(codecs.BOM_UTF8).strip()
    try:
        if value.startswith(b"["):
            return list(map(bytes, msgspec.json.decode(value, type=list[msgspec.Raw])))
        msgspec.json.decode(value, type=msgspec.Raw)
    except BAD_JSON:
        lines = [line for line in map(bytes.strip, value.splitlines()) if line]
        if value.startswith(b"{") and lines[0] != b"{":  # not one event spread over lines
            return lines
    return [value]


def explain(error: Exception) -> Fault:
    if isinstance(error, RecursionError):
        return Fault(None, "the JSON is nested too deeply")
    if match := _AT_FIELD.fullmatch(str(error)):
        return Fault(match[2], match[1][:200])
    return Fault(None, f"not a JSON event in UTF-8 ({str(error)[:200]})")


def decode_body(value: bytes, faults: Faults, first_index: int = 0) -> list[Event]:
    """The events of a record or request, whatever its form."""
    try:
        return _decode_array(value) if value.startswith(b"[") else _decode_lines(value)
    except BAD_JSON:
        events = []
        for index, row in enumerate(split_rows(value), first_index):
            try:
                if row.startswith(b"["):  # an array that cannot be split: say where it breaks
                    msgspec.json.decode(row, type=msgspec.Raw)
                events.append(_decode_one(row))
            except BAD_JSON as error:
                faults[index] = explain(error)
                events.append(Event(stream=_stream_of(row)))
        return events


def _stream_of(row: bytes) -> str | None:
    try:
        return msgspec.json.decode(row, type=_Addressed).stream
    except BAD_JSON:
        return None


def key_text(key: bytes | None) -> str | None:
    try:
        return key.decode() if key else None
    except UnicodeDecodeError:
        return None


def take_ids_from_keys(
    events: list[Event], keys: Iterable[bytes | None], rows: Iterable[int], faults: Faults
) -> None:
    """Each event comes with its record's key, and its place in that record."""
    for index, (event, key, row) in enumerate(zip(events, keys, rows, strict=True)):
        if event.id is None and key:
            event.id = key_text(key)
            if event.id is None:
                faults.add(index, "id", "is missing, and the record's key is not UTF-8")
            elif row != WHOLE_RECORD:
                faults.add(index, "id", "is missing, and one key cannot name several events")


def is_arrow(value: bytes | None) -> bool:
    return value is not None and value.startswith((b"\xff\xff\xff\xff", b"ARROW1"))


def _read_arrow(value: bytes) -> "ArrowEvents | Fault":
    from kcenter_service.formats.arrow import ArrowEvents  # pyarrow is slow to import

    try:
        return ArrowEvents.read(value)
    except ValueError as error:
        return Fault(None, str(error))


def read_body(value: bytes, faults: Faults) -> Events:
    """A request's events, as JSON or as Arrow."""
    if not is_arrow(value):
        return EventList(decode_body(value, faults))
    if isinstance(events := _read_arrow(value), Fault):
        faults[0] = events
        return EventList([Event()])
    return events


def decode_runs(
    records: Sequence[Record], most_bytes: int
) -> Iterator[tuple[Sequence[Record], Decoded]]:
    """The records in runs that are all JSON, or all Arrow of one schema, each with its events."""
    values = [record.value or b"" for record in records]
    usual = None
    if max(map(len, values)) <= most_bytes:
        with contextlib.suppress(*BAD_JSON):  # one good event in each record
            usual = EventList(list(map(_decode_one, values)))
    if usual is not None:
        yield records, _placed(usual, Faults(), np.ones(len(usual), np.int64))
        return
    for arrow, grouped in groupby(records, lambda record: is_arrow(record.value)):
        run = list(grouped)
        yield from _arrow_runs(run) if arrow else [(run, _decode_json(run, most_bytes))]


def _arrow_runs(records: list[Record]) -> Iterator[tuple[Sequence[Record], Decoded]]:
    run: list[Record] = []
    parts: list[ArrowEvents] = []
    size = 0

    def joined() -> tuple[Sequence[Record], Decoded]:
        return run, _placed(parts[0].joined(parts), Faults(), np.array(list(map(len, parts))))

    for record in records:
        events = _read_arrow(record.value or b"")
        if parts and not (
            not isinstance(events, Fault)
            and events.table.schema == parts[0].table.schema
            and stream_header(record) == stream_header(run[0])
            and size < _JOINED_BYTES
        ):
            yield joined()
            run, parts, size = [], [], 0
        if isinstance(events, Fault):
            yield [record], _placed(EventList([Event()]), Faults({0: events}), np.ones(1, np.int64))
        else:
            run.append(record)
            parts.append(events)
            size += events.table.get_total_buffer_size()
    if parts:
        yield joined()


def stream_header(record: Record) -> str | None:
    name = dict(record.headers).get(STREAM_HEADER)
    return name.decode(errors="replace") if name else None


def _decode_json(records: Sequence[Record], most_bytes: int) -> Decoded:
    events: list[Event] = []
    faults = Faults()
    counts = np.ones(len(records), np.int64)
    for index, record in enumerate(records):
        value = record.value
        if value is None:
            if (id := key_text(record.key)) is None:
                faults.add(len(events), "id", "a tombstone needs the id as its key, in UTF-8")
            events.append(Event(op="delete", id=id))
            continue
        if len(value) > most_bytes:
            faults.add(len(events), None, f"the record has over {most_bytes} bytes, decompressed")
            events.append(Event())
            continue
        try:
            events.append(_decode_one(value))
        except BAD_JSON:
            before = len(events)
            events += decode_body(value, faults, before)
            if not value.strip():
                faults.add(before, None, "the record is empty; a tombstone's value is null")
                events.append(Event())
            counts[index] = len(events) - before
    return _placed(EventList(events), faults, counts)


def _placed(events: Events, faults: Faults, counts: Ints) -> Decoded:
    """`counts` has the number of events in each record."""
    indices = np.repeat(np.arange(len(counts)), counts)
    firsts = np.where(counts == 1, -WHOLE_RECORD, 0) + counts.cumsum() - counts
    return Decoded(events, faults, indices, np.arange(len(events)) - firsts.repeat(counts))
