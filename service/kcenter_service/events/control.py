"""Records that change streams themselves.

Partitions have no mutual order, so each control record is written to all of them, and each
partition knows the settings that were in force at any of its offsets.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec

from kcenter_service.config.limits import DEFAULT_STREAM, STREAM_NAME_PATTERN
from kcenter_service.log.base import LogBroken, Outgoing

CONTROL_HEADER = "kcenter-control"  # its value is the format's version
FORMAT_VERSION = b"1"

StreamName = Annotated[str, msgspec.Meta(pattern=rf"^{STREAM_NAME_PATTERN}\Z")]


class Control(msgspec.Struct, omit_defaults=True):
    """`create` acts only on an unknown stream; `defaults` serve streams that events create."""

    op: Literal["configure", "create", "delete", "defaults"]
    stream: StreamName = DEFAULT_STREAM
    settings: dict[str, Any] = {}
    revision: int = 0  # of two `configure` records, the higher one wins in any order
    fixed: bool = False  # some partition has had points, so none may change the shape
    max_streams: int | None = None  # with `defaults`: past this many, events create no more

    def records(self, partitions: Iterable[int]) -> list[Outgoing]:
        value, headers = msgspec.json.encode(self), [(CONTROL_HEADER, FORMAT_VERSION)]
        return [Outgoing(partition, value, headers) for partition in partitions]

    @staticmethod
    def decode(version: bytes | None, value: bytes | None) -> "Control":
        if version != FORMAT_VERSION and re.fullmatch(rb"[1-9][0-9]?", version or b""):
            raise LogBroken(f"a control record has format {int(version or 0)}; upgrade kcenter")
        return msgspec.json.decode(value or b"", type=Control)
