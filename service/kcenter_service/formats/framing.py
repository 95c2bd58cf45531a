"""Recognises Schema Registry's wire format: a zero byte, a schema's id, and then the data.

Unlike `registry`, this module needs none of the optional libraries.
"""

from typing import Literal, Protocol

from kcenter_service.log.base import Record

Part = Literal["key", "value"]

FRAMED = "Avro, Protobuf or JSON in Schema Registry's wire format"
NO_REGISTRY = f"is {FRAMED}; set schema_registry"
PREFIX_BYTES = 5  # a zero, then the schema's id
_HEADERS = {"key": "__key_schema_id", "value": "__value_schema_id"}


class Unreadable(Exception):
    """A record, or its key, cannot be understood. The message says why."""


class Schemas(Protocol):
    """Decodes data with a registry's schemas. Raises `LogUnavailable` if the registry is down."""

    def read(self, record: Record, part: Part) -> object:
        """The record's key or value, as dicts, lists, text and numbers."""

    def has_key_schema(self) -> bool:
        """Whether the registry has the subject `<topic>-key`."""


def is_framed(data: bytes) -> bool:
    """Whether the data starts with a zero byte and a plausible schema id.

    No schema has the id 0. A zero before { or [ is taken for JSON in UTF-16, not for a huge id.
    """
    if len(data) < PREFIX_BYTES or data[0] != 0:
        return False
    return any(data[1:PREFIX_BYTES]) and data[1] not in b"{["


def schema_header(record: Record, part: Part) -> bytes | None:
    """Newer serializers can name the schema in a header, and leave the data bare."""
    return dict(record.headers).get(_HEADERS[part]) if record.headers else None
