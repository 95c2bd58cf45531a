"""Reads the id in a record's key, as the key's producer wrote it."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from kcenter.arrays import Id
from kcenter_service.config.bindings import KeyFormat, Path, lookup
from kcenter_service.formats.connect import unwrap
from kcenter_service.formats.framing import (
    NO_REGISTRY,
    Schemas,
    Unreadable,
    is_framed,
    schema_header,
)
from kcenter_service.formats.json import BAD_JSON
from kcenter_service.log.base import Record

SHARED_KEY = "one key cannot name several events"

_JAVA_BYTES = {"int": 4, "long": 8}
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
# How Kafka Connect's StringConverter writes a key with fields: Struct{id=1,city=Rome}
_STRUCT = re.compile(r"Struct\{(\w+=.*)\}", re.DOTALL)
_STRUCT_FIELD = re.compile(r"(?:^|,)(\w+)=")


@dataclass(frozen=True)
class Keys:
    """Reads the keys of one topic. Every method raises `Unreadable` if it cannot read the key."""

    format: KeyFormat = "auto"
    path: Path | None = None  # where the id is within the key
    name: str | None = None  # without a path, the field to prefer for the id
    schemas: Schemas | None = None

    def id(self, record: Record) -> Id:
        """The value at the path, the field with the id's name, or else the key's only value."""
        content = self.content(record)
        if self.path is not None:
            if type(found := lookup(content, self.path)) not in (str, int):
                raise Unreadable(f"the key has no text or integer at {'.'.join(self.path) or '.'}")
            return found  # type: ignore[no-any-return]
        if isinstance(content, dict) and self.name in content:
            content = content[self.name]
        if (only := _only_value(content)) is None:
            raise Unreadable(f"the key is {_as_json(content)[:100]}; set key to the path of the id")
        return only

    def whole(self, record: Record, parsed: bool = False) -> Id:
        """The whole key as an id, as `id_from_key` takes it. Several fields become JSON text.

        A text key is taken literally, unless `parsed` asks to read it as JSON or a Struct.
        """
        content = self.content(record) if parsed else self._decoded(record)
        only = _only_value(content)
        return _as_json(content) if only is None else only

    def content(self, record: Record) -> Any:
        """The key as text, a number or a dict of its fields."""
        content = self._decoded(record)
        return _parsed(content) if isinstance(content, str) and self.format == "auto" else content

    def _decoded(self, record: Record) -> Any:
        """Undoes the key's serializer. Text is not parsed any further."""
        if not (key := record.key):
            raise Unreadable("the record has no key")
        format = self._detect_format(record, key) if self.format == "auto" else self.format
        if format == "registry":
            if self.schemas is None:
                raise Unreadable(f"the key {NO_REGISTRY} and bind the topic")
            return self.schemas.read(record, "key")
        if format == "text":
            if (text := _utf8(key)) is None:
                raise Unreadable("the record's key is not UTF-8")
            return text
        if len(key) != _JAVA_BYTES[format]:
            raise Unreadable(f"the key has {len(key)} bytes, so it is no Java {format}")
        return int.from_bytes(key, signed=True)

    def _detect_format(self, record: Record, key: bytes) -> KeyFormat:
        if schema_header(record, "key"):
            return "registry"
        if len(key) not in _JAVA_BYTES.values():
            return "registry" if is_framed(key) else "text"
        if not _CONTROL.search(key) and _utf8(key) is not None:
            return "text"
        # A long from 2²⁴ on looks just like a schema's id with three bytes of data.
        if is_framed(key) and self.schemas is not None and self.schemas.has_key_schema():
            return "registry"
        return "int" if len(key) == _JAVA_BYTES["int"] else "long"


def _utf8(key: bytes) -> str | None:
    try:
        return key.decode()
    except UnicodeDecodeError:
        return None


def _parsed(text: str) -> Any:
    """Reads a text key as JSON or a Struct, if it is one. Numbers such as 007 stay text."""
    if text.startswith(('"', "{")):
        with contextlib.suppress(*BAD_JSON):
            return unwrap(msgspec.json.decode(text))
    if match := _STRUCT.fullmatch(text):
        parts = _STRUCT_FIELD.split(match[1])
        return dict(zip(parts[1::2], parts[2::2], strict=True))
    return text


def _only_value(content: Any) -> Id | None:
    """The 7 of 7, {"id": 7} or {"order": {"id": 7}}. None unless there is one text or integer."""
    while isinstance(content, dict) and len(content) == 1:
        (content,) = content.values()
    return content if type(content) in (str, int) else None


def _as_json(content: Any) -> str:
    return msgspec.json.encode(content, order="sorted").decode()
