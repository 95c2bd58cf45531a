"""Decodes a bound topic: one in another application's format, which bindings map to events."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from kcenter_service.config.bindings import Binding
from kcenter_service.config.server import Settings
from kcenter_service.events.schema import Event, Fault, Faults
from kcenter_service.events.table import WHOLE_RECORD, EventTable
from kcenter_service.formats.binding_reader import BindingReader, DeleteIfRejected, Reading
from kcenter_service.formats.decoder import Decoder, add_origins, unusable
from kcenter_service.formats.framing import (
    NO_REGISTRY,
    Schemas,
    Unreadable,
    is_framed,
    schema_header,
)
from kcenter_service.formats.json import BAD_JSON, explain, split_rows
from kcenter_service.log.base import Record
lazy from kcenter_service.formats.registry import Registry


def schemas_of(settings: Settings, topic: str) -> Schemas | None:
    """The registry's schemas for a topic, or None if no registry is configured."""
    if settings.schema_registry is None:
        return None
    return Registry(settings, topic)


class BoundDecoder(Decoder):
    """Decodes a bound topic. Raises `LogUnavailable` if it needs a registry that is down."""

    def __init__(self, bindings: Sequence[Binding], schemas: Schemas | None = None) -> None:
        self.readers = [BindingReader(binding, schemas) for binding in bindings]
        self._schemas = schemas
        self._prefixes = {binding.prefix for binding in bindings} - {None}

    def decode_quickly(self, records: Sequence[Record]) -> None:
        """Bound topics have no fast path."""

    def decode(self, records: Sequence[Record]) -> EventTable:
        events: list[Event] = []
        faults = Faults()
        counts = np.zeros(len(records), np.int64)
        rows = []
        updates: dict[BindingReader, list[int]] = {}  # the inserts after a `DeleteIfRejected`
        for index, record in enumerate(records):
            before = len(events)
            for row, reader, (stream, reading) in self._read(record):
                if isinstance(reading, Fault):
                    faults[len(events)] = reading
                    reading = Event()
                elif isinstance(reading, DeleteIfRejected):
                    updates.setdefault(reader, []).append(len(events) + 1)
                reading.stream = stream
                events.append(reading)
                rows.append(row)
            counts[index] = len(events) - before
        table = EventTable.from_events(events, faults=faults)
        table["row"] = np.array(rows, np.int32)
        self._mark_family_deletes(table, events, faults)
        return _without_needless_deletes(add_origins(table, records, counts), updates)

    def _mark_family_deletes(self, table: EventTable, events: list[Event], faults: Faults) -> None:
        """A good event whose stream is a family's prefix is a delete for all of its streams."""
        if not self._prefixes.isdisjoint(table.streams):
            for_all = np.array([event.stream in self._prefixes for event in events])
            for_all[list(faults)] = False
            table["for_family"] = for_all

    def _read(self, record: Record) -> Iterator[tuple[int, BindingReader, Reading]]:
        """The events of every binding, each with the index of its document in the record."""
        if record.value is None:
            for reader in self.readers:
                for reading in reader.read_tombstone(record):
                    yield WHOLE_RECORD, reader, reading
            return
        documents = self.documents(record)
        for row, document in enumerate(documents, WHOLE_RECORD if len(documents) == 1 else 0):
            for reader in self.readers:
                if isinstance(document, Fault):
                    yield row, reader, (reader.fallback_stream, document)
                    continue
                try:
                    readings = reader.read(document, record, row)
                except BAD_JSON as error:
                    readings = [(reader.fallback_stream, explain(error))]
                for reading in readings:
                    yield row, reader, reading

    def documents(self, record: Record) -> list[Any]:
        """Parses a record's value into its documents. One that cannot be parsed is a `Fault`."""
        value = record.value or b""
        if is_framed(value) or schema_header(record, "value"):
            if self._schemas is None:
                return [Fault(None, f"it {NO_REGISTRY}")]
            try:
                return [self._schemas.read(record, "value")]
            except Unreadable as error:
                return [Fault(None, str(error))]
        if fault := unusable(value):
            return [fault]
        texts = [value] if value.startswith(b"{") and b"\n" not in value else split_rows(value)
        return list(map(_json_document, texts))


def _without_needless_deletes(
    table: EventTable, updates: dict[BindingReader, list[int]]
) -> EventTable:
    """Drops each `DeleteIfRejected` whose insert is valid. `updates` has the inserts' indices."""
    needed = np.ones(len(table), bool)
    for reader, inserts in updates.items():
        needed[reader.valid_rows(table, np.array(inserts)) - 1] = False
    return table if needed.all() else table.take(needed)


def _json_document(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except BAD_JSON as error:
        return explain(error)
