"""Events as JSON: one object, an array of them, or JSON Lines."""

import codecs
import contextlib
import re

import msgspec
import numpy as np

from kcenter_service.config.limits import MAX_EVENTS
from kcenter_service.events.schema import Event, Fault, Faults

BAD_JSON = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)

decode_event = msgspec.json.Decoder(Event).decode
_decode_array = msgspec.json.Decoder(list[Event]).decode
_decode_lines = msgspec.json.Decoder(Event).decode_lines
# msgspec names the field at fault only in its message.
_AT_FIELD = re.compile(r"(.*) - at `\$\.(\w+).*`", re.DOTALL)
_SCANNED_BYTES = 1 << 20


class _StreamOnly(msgspec.Struct):
    """What can still be read of a bad event: the stream that its rejection belongs to."""

    stream: str | None = None


def has_too_many_rows(value: bytes) -> bool:
    """Counts punctuation instead of decoding, since millions of tiny rows would take gigabytes."""
    if len(value) < 2 * MAX_EVENTS:
        return False
    if value.count(b"{") > MAX_EVENTS or value.count(b"\n") + value.count(b"\r") > 2 * MAX_EVENTS:
        return True
    if value.count(b",") <= MAX_EVENTS:
        return False
    is_array = value.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    return is_array and _top_level_commas(value) > MAX_EVENTS


def _top_level_commas(value: bytes) -> int:
    """Counts the commas between the items of a JSON array, but not those within an item."""
    text = np.frombuffer(value.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    commas = depth = quotes = 0
    for start in range(0, len(text), _SCANNED_BYTES):
        chunk = text[start : start + _SCANNED_BYTES]
        chunk = chunk[np.isin(chunk, list(b'"[]{},'), kind="table")]
        quoted = (quotes + np.cumsum(chunk == ord('"'))) % 2 == 1
        quotes += int(np.count_nonzero(chunk == ord('"')))
        marks = chunk[~quoted]
        steps = np.isin(marks, list(b"[{")).astype(np.int32) - np.isin(marks, list(b"]}"))
        commas += int(np.count_nonzero((marks == ord(",")) & (depth + steps.cumsum() == 1)))
        depth += int(steps.sum())
    return commas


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
    """Turns one of the `BAD_JSON` errors into a fault, with the field if the error names one."""
    if isinstance(error, RecursionError):
        return Fault(None, "the JSON is nested too deeply")
    if match := _AT_FIELD.fullmatch(str(error)):
        return Fault(match[2], match[1][:200])
    return Fault(None, f"not a JSON event in UTF-8 ({str(error)[:200]})")


def decode_json(value: bytes, faults: Faults, first_index: int = 0) -> list[Event]:
    """The events of a record or request.

    One that cannot be decoded is returned blank, and added to `faults` under its index in the
    batch. `first_index` is the index of the first event.
    """
    with contextlib.suppress(*BAD_JSON):
        return _decode_array(value) if value.startswith(b"[") else _decode_lines(value)
    events = []
    for index, row in enumerate(split_rows(value), first_index):
        try:
            if row.startswith(b"["):  # an array that cannot be split: say where it breaks
                msgspec.json.decode(row, type=msgspec.Raw)
            events.append(decode_event(row))
        except BAD_JSON as error:
            faults[index] = explain(error)
            events.append(Event(stream=_stream_of(row)))
    return events


def _stream_of(row: bytes) -> str | None:
    try:
        return msgspec.json.decode(row, type=_StreamOnly).stream
    except BAD_JSON:
        return None
