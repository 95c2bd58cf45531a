"""Reads somebody else's topic as events, by the paths and rules of its bindings."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from kcenter_service.config.bindings import Binding, lookup
from kcenter_service.events.schema import Event, Fault, Faults
from kcenter_service.events.table import WHOLE_RECORD, EventTable
from kcenter_service.formats.decoder import Decoder, add_origins, key_text, unusable
from kcenter_service.formats.json import BAD_JSON, explain, split_rows
from kcenter_service.log.base import Record

_NOT_A_POINT = Fault("geojson", "is not a GeoJSON Point, or a Feature of one")


def _event_of(binding: Binding, document: Any) -> Event | Fault | None:
    """None if the record is not for this binding's stream."""
    deleted = any(rule.holds(document) for rule in binding.delete_when)
    if not deleted and not all(rule.holds(document) for rule in binding.only_when):
        return None
    paths = binding.fields.paths
    found = {name: lookup(document, path) for name, path in paths.items()}
    if found.get("id", "") is None and not binding.id_from_key:
        return Fault("id", f"the record has nothing at {'.'.join(paths['id'])}")
    if deleted:
        found = {"op": "delete", "id": found.get("id"), "timestamp": found.get("timestamp")}
    payload = found.pop("payload", None)
    if "geojson" in found:
        place = found.pop("geojson")
        if lookup(place, ("type",)) == "Feature":
            place = place.get("geometry")
        if lookup(place, ("type",)) != "Point":
            return _NOT_A_POINT
        found["lon"] = lookup(place, ("coordinates", "0"))
        found["lat"] = lookup(place, ("coordinates", "1"))
    try:
        event = msgspec.convert(found, Event, strict=False)  # numbers often come in quotes
    except msgspec.ValidationError as error:
        return explain(error)
    event.stream = binding.stream
    if payload is not None:
        event.payload = msgspec.Raw(msgspec.json.encode(payload))
    return event


class BoundDecoder(Decoder):
    """Decodes a bound topic. Each row of a record gives at most one event for each binding."""

    def __init__(self, bindings: Sequence[Binding]) -> None:
        self._bindings = bindings

    def decode_quickly(self, records: Sequence[Record]) -> None:
        """Records of a user's own making never hold the usual events."""

    def decode(self, records: Sequence[Record]) -> EventTable:
        events: list[Event] = []
        faults = Faults()
        counts = np.zeros(len(records), np.int64)
        rows = []
        for index, record in enumerate(records):
            before = len(events)
            for row, stream, reading in self._read(record):
                if isinstance(reading, Fault):
                    faults[len(events)] = reading
                    reading = Event(stream=stream)
                if reading is not None:
                    events.append(reading)
                    rows.append(row)
            counts[index] = len(events) - before
        table = EventTable.from_events(events, faults=faults)
        table["row"] = np.array(rows, np.int32)
        return add_origins(table, records, counts)

    def _read(self, record: Record) -> Iterator[tuple[int, str, Event | Fault | None]]:
        """For each row of the record, what each stream makes of it."""
        if (value := record.value) is None:
            for binding in self._bindings:
                if binding.mode == "full":
                    event = Event("delete", binding.stream, key_text(record.key))
                    yield WHOLE_RECORD, binding.stream, event
            return
        if fault := unusable(value):
            yield from ((WHOLE_RECORD, binding.stream, fault) for binding in self._bindings)
            return
        texts = [value] if value.startswith(b"{") and b"\n" not in value else split_rows(value)
        for row, text in enumerate(texts, WHOLE_RECORD if len(texts) == 1 else 0):
            try:
                document = msgspec.json.decode(text)
                readings = [_event_of(binding, document) for binding in self._bindings]
            except BAD_JSON as error:
                readings = [explain(error)] * len(self._bindings)
            for binding, reading in zip(self._bindings, readings, strict=True):
                yield row, binding.stream, reading


def absent_paths(binding: Binding, values: list[bytes]) -> list[str]:
    """The binding's paths that none of these records has, which are likely to be misspelt."""
    documents = []
    for row in chain.from_iterable(map(split_rows, values)):
        with contextlib.suppress(*BAD_JSON):
            documents.append(msgspec.json.decode(row))
    rules = (*binding.delete_when, *binding.only_when)
    paths = dict.fromkeys([*binding.fields.paths.values(), *(rule.path for rule in rules)])
    return [".".join(p) for p in paths if all(lookup(each, p) is None for each in documents)]
