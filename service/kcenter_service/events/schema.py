"""The JSON form of an event, and the limits on its parts."""

import re
from typing import Literal

import msgspec

DEFAULT_STREAM = "default"
STREAM_NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}"
STREAM_NAME_RULE = "must be a letter or digit, then up to 127 letters, digits, '.', '_' or '-'"
TOPIC_PATTERN = r"^[A-Za-z0-9._-]{1,240}$"
MAX_BODY_BYTES = 32 << 20  # of a request or a record, decompressed
MAX_DIMENSION = 16_384
MAX_LABEL_CHARACTERS = 1_024
MAX_PAYLOAD_BYTES = 256 * 1024
MAX_PAYLOAD_DEPTH = 100
MAX_SECONDS_AHEAD = 3_600.0

is_stream_name = re.compile(STREAM_NAME_PATTERN).fullmatch


class Event(msgspec.Struct, gc=False, omit_defaults=True):
    """One change to a stream. Times are epoch numbers or ISO 8601 text."""

    op: Literal["insert", "delete", "renew"] = "insert"
    stream: str | None = None
    id: int | str | None = None
    coords: list[float] | None = None
    lon: float | None = None
    lat: float | None = None
    timestamp: float | str | None = None
    expires_at: float | str | None = None
    ttl: float | None = None
    group: int | str | None = None
    payload: msgspec.Raw | msgspec.UnsetType = msgspec.UNSET


def as_payload(text: str) -> msgspec.Raw:
    """A cell of text as the JSON that it spells, or else as a string.

    It is made compact, since a line break would split an event sent as JSON Lines.
    """
    try:
        return msgspec.Raw(msgspec.json.format(text.encode(), indent=-1))
    except (msgspec.DecodeError, RecursionError):
        return msgspec.Raw(msgspec.json.encode(text))
