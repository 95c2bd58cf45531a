"""The JSON form of an event."""

from typing import Literal

import msgspec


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
