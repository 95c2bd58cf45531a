"""Reads records that were written with a Schema Registry. It needs the extra `registry`.

Confluent's client fetches the schemas. Its deserializers are not used: that for Protobuf needs
generated classes, and none tells a bad record from a registry that is down.
"""

import contextlib
import io
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.serde import SchemaId

from kcenter_service.config.limits import MAX_BODY_BYTES
from kcenter_service.config.server import Settings, revealed
from kcenter_service.formats.avro import AvroReader
from kcenter_service.formats.framing import PREFIX_BYTES, Part, Unreadable, schema_header
from kcenter_service.formats.protobuf import ProtobufReader
from kcenter_service.log.base import LogUnavailable, Record

_TIMEOUT_S = 5
_NO_SUBJECT = 40401
_NO_VERSION = 40402
_NO_SCHEMA = 40403
_GUID_PREFIX_BYTES = 17
_MOST_SCHEMAS = 1_000
_ASK_AGAIN_S = 1.0  # for a schema that the registry lacked


class _Reader(NamedTuple):
    """What reads the data of one schema."""

    kind: str
    read: Callable[..., Any]


class Registry:
    """The schemas of one topic's records, each fetched once. For one thread at a time."""

    def __init__(self, settings: Settings, topic: str) -> None:
        self._url = settings.schema_registry
        self._topic = topic
        options = {"url": self._url, "timeout": _TIMEOUT_S, "max.retries": 0}
        if (user := settings.schema_registry_username) is not None:
            password = revealed(settings.schema_registry_password)
            options["basic.auth.user.info"] = f"{user}:{password}"
        for option, file in (
            ("ssl.ca.location", settings.schema_registry_ca),
            ("ssl.certificate.location", settings.schema_registry_cert),
            ("ssl.key.location", settings.schema_registry_key),
        ):
            if file is not None:
                options[option] = str(file)
        self._client = SchemaRegistryClient(options)
        self._readers: dict[bytes, _Reader] = {}  # by prefix: a magic byte and the schema's id
        self._failures: dict[bytes, tuple[float, str]] = {}  # with when to ask again
        self._has_key_schema: bool | None = None

    def read(self, record: Record, part: Part) -> object:
        data = (record.key if part == "key" else record.value) or b""
        if len(data) > MAX_BODY_BYTES:
            raise Unreadable(f"the {part} has over {MAX_BODY_BYTES} bytes, decompressed")
        header = schema_header(record, part)
        frame = header or data
        prefix = frame[: _GUID_PREFIX_BYTES if frame.startswith(b"\1") else PREFIX_BYTES]
        kind, read = self._readers.get(prefix) or self._new_reader(prefix)
        try:
            if kind != "PROTOBUF":
                return read(data if header else data[len(prefix) :])
            rest = (schema_id := SchemaId(kind)).from_bytes(io.BytesIO(frame))
            return read(data if header else rest.read(), tuple(schema_id.message_indexes or ()))
        except Exception as error:  # the libraries raise all kinds for bad bytes
            cause = str(error)[:100] or "it ends too soon"
            raise Unreadable(f"the {part} does not fit its {kind} schema ({cause})") from None

    def has_key_schema(self) -> bool:
        if self._has_key_schema is None:
            try:
                with self._registry_errors(_NO_SUBJECT):
                    self._has_key_schema = bool(self._client.get_versions(f"{self._topic}-key"))
            except LookupError:
                self._has_key_schema = False
        return self._has_key_schema

    @contextlib.contextmanager
    def _registry_errors(self, *absent: int) -> Iterator[None]:
        """Sorts the errors of a call to the registry.

        One of the `absent` error codes raises LookupError, so the record is rejected. Any other
        failure raises `LogUnavailable`, so the record is tried again.
        """
        try:
            yield
        except Exception as error:
            if isinstance(error, SchemaRegistryError) and error.error_code in absent:
                raise LookupError from None
            cause = str(error)[:200] or type(error).__name__
            raise LogUnavailable(
                f"the schema registry at {self._url} is not available ({cause})"
            ) from None

    def _new_reader(self, prefix: bytes) -> _Reader:
        """Fetches and caches a reader. A failure is cached briefly, to spare the registry."""
        ask_at, cause = self._failures.get(prefix, (0.0, ""))
        if time.monotonic() < ask_at:
            raise Unreadable(cause)
        for cache in (self._readers, self._failures):
            if len(cache) >= _MOST_SCHEMAS:
                cache.clear()
        try:
            self._readers[prefix] = self._fetch_reader(prefix)
        except Unreadable as error:
            self._failures[prefix] = time.monotonic() + _ASK_AGAIN_S, str(error)
            raise
        return self._readers[prefix]

    def _fetch_reader(self, prefix: bytes) -> _Reader:
        schema_id = SchemaId("")
        try:
            schema_id.from_bytes(io.BytesIO(prefix))
        except Exception:
            raise Unreadable("it is not in Schema Registry's wire format") from None
        label = schema_id.guid or schema_id.id
        try:
            schema = self._schema(schema_id, None)
            kind = schema.schema_type or "AVRO"
            format = "serialized" if kind == "PROTOBUF" else None
            schema = self._schema(schema_id, format) if format else schema
        except LookupError:
            raise Unreadable(f"the registry at {self._url} has no schema {label}") from None
        if kind == "JSON":
            return _Reader(kind, msgspec.json.decode)
        references = self._references(schema, format, label)
        try:
            if kind == "PROTOBUF":
                return _Reader(kind, ProtobufReader(schema.schema_str or "", references))
            return _Reader(kind, AvroReader(schema.schema_str or "", list(references.values())))
        except Exception as error:
            raise Unreadable(f"the {kind} schema {label} is unusable ({error!s:.100})") from None

    def _schema(self, schema_id: SchemaId, format: str | None) -> Schema:
        self._client.clear_caches()  # or it would answer in whichever format it had first
        with self._registry_errors(_NO_SCHEMA):
            if schema_id.id is None:
                return self._client.get_schema_by_guid(str(schema_id.guid), format)
            return self._client.get_schema(schema_id.id, fmt=format)

    def _references(self, schema: Schema, format: str | None, label: object) -> dict[str, str]:
        """The text of every schema that this one needs, by name."""
        references: dict[str, str] = {}
        try:
            with self._registry_errors(_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA):
                self._add_references(schema, format, references)
        except LookupError:
            problem = f"the registry at {self._url} lacks a schema that schema {label} refers to"
            raise Unreadable(problem) from None
        return references

    def _add_references(self, schema: Schema, format: str | None, texts: dict[str, str]) -> None:
        """Adds the schemas that this one refers to, each after those that it depends on."""
        for each in schema.references or ():
            if each.name and each.subject and each.version and each.name not in texts:
                found = self._client.get_version(each.subject, each.version, True, format).schema
                self._add_references(found, format, texts)
                texts[each.name] = found.schema_str or ""
