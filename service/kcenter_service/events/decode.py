"""Turns records into events. A record holds one JSON event, an array of them or JSON Lines.

Records are decoded one by one: joined into a single document, a malformed one could pass as two.
"""

import codecs
import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from kcenter.arrays import Ints
from kcenter_service.events.faults import Fault, Faults
from kcenter_service.events.schema import Event
from kcenter_service.log.base import Record

BAD_JSON = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)
WHOLE_RECORD = -1  # the row of an event that has its record to itself

_decode_one = msgspec.json.Decoder(Event).decode
_decode_array = msgspec.json.Decoder(list[Event]).decode
_decode_lines = msgspec.json.Decoder(Event).decode_lines
_AT_FIELD = re.compile(r"(.*) - at `\$\.(\w+).*`", re.DOTALL)


class _Addressed(msgspec.Struct):
    stream: str | None = None


class Decoded(NamedTuple):
    """An event that could not be decoded has a fault, and a blank in its place."""

    events: list[Event]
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


def _explain(error: Exception) -> Fault:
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
                events.append(_decode_one(row))
            except BAD_JSON as error:
                faults[index] = _explain(error)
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


def decode_records(records: Sequence[Record], most_bytes: int) -> Decoded:
    values = [record.value or b"" for record in records]
    if max(map(len, values)) <= most_bytes:
        with contextlib.suppress(*BAD_JSON):  # the usual batch: one good event in each record
            usual, count = list(map(_decode_one, values)), len(values)
            return Decoded(usual, Faults(), np.arange(count), np.full(count, WHOLE_RECORD))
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
    indices = np.repeat(np.arange(len(records)), counts)
    rows = np.arange(len(events)) - (counts.cumsum() - counts)[indices]
    rows[counts[indices] == 1] = WHOLE_RECORD
    return Decoded(events, faults, indices, rows)
