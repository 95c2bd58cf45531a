"""Reads somebody else's topic as events, by the paths and rules in the config file."""

import contextlib
import hashlib
import re
from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from kcenter_service.config.limits import MAX_BODY_BYTES, STREAM_NAME_PATTERN, TOPIC_PATTERN
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.columns import EventList
from kcenter_service.events.faults import Fault, Faults
from kcenter_service.events.schema import Event
from kcenter_service.formats.json import (
    BAD_JSON,
    WHOLE_RECORD,
    Decoded,
    explain,
    key_text,
    split_rows,
)
from kcenter_service.log.base import Record

_RULE = re.compile(r"\s*([^=!<>]+?)\s*(!=|==?)\s*(['\"]?)(.*?)\3\s*")
_TUNABLE = {"k", "epsilon", "outliers"}  # in a full stream, whose state is just its points

Path = tuple[str, ...]


def _path(given: Any) -> Any:
    """A lone dot is the whole record. A list spells out names that hold dots themselves."""
    return (() if given == "." else given.split(".")) if isinstance(given, str) else given


def lookup(document: Any, path: Path) -> Any:
    """None if it is not there."""
    for step in path:
        if isinstance(document, dict):
            document = document.get(step)
        elif isinstance(document, list) and step.isdecimal() and int(step) < len(document):
            document = document[int(step)]
        else:
            return None
    return document


class Rule(NamedTuple):
    path: Path
    equal: bool
    text: str

    def holds(self, document: Any) -> bool:
        value = lookup(document, self.path)
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        return (text == self.text) == self.equal


def _rules(given: Any) -> Any:
    rules = []
    for text in [given] if isinstance(given, str) else given:
        if not isinstance(text, str) or not (match := _RULE.fullmatch(text)):
            raise ValueError('a rule is "PATH = VALUE" or "PATH != VALUE"')
        if not match[3] and re.search(r"=| (and|or) ", match[4], re.IGNORECASE):
            raise ValueError("give several rules as a list, or put such a value in quotes")
        rules.append(Rule(tuple(_path(match[1])), match[2] != "!=", match[4]))
    return rules


GivenPath = Annotated[Path | None, BeforeValidator(_path)]
Rules = Annotated[tuple[Rule, ...], BeforeValidator(_rules)]


class Fields(BaseModel):
    """Where a record has each field of an event."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: GivenPath = None
    lon: GivenPath = None
    lat: GivenPath = None
    coords: GivenPath = None
    geojson: GivenPath = None
    timestamp: GivenPath = None
    expires_at: GivenPath = None
    ttl: GivenPath = None
    group: GivenPath = None
    payload: GivenPath = None

    @property
    def paths(self) -> dict[str, Path]:
        return {name: path for name, path in vars(self).items() if path is not None}


class Binding(StreamSettings):
    topic: str = Field(pattern=TOPIC_PATTERN)
    stream: str = Field(pattern=f"^{STREAM_NAME_PATTERN}$")
    fields: Fields
    delete_when: Rules = ()  # any of them
    only_when: Rules = ()  # all of them

    @model_validator(mode="after")
    def _workable(self) -> Self:
        paths = self.fields.paths.keys()
        if paths & {"lon", "lat", "coords", "geojson"} not in (
            {"lon", "lat"},
            {"coords"},
            {"geojson"},
        ):
            raise ValueError("fields needs lon and lat, or coords, or geojson")
        if self.ttl is None and not paths & {"expires_at", "ttl"}:
            raise ValueError("points need an expiry: set ttl, or fields.expires_at or fields.ttl")
        if self.delete_when and self.mode == "compact":
            raise ValueError("a compact stream cannot delete, so it cannot have delete_when")
        if self.delete_when and "id" not in paths and not self.id_from_key:
            raise ValueError("delete_when needs fields.id, or id_from_key")
        return self

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(StreamSettings.model_fields))

    def absent_from(self, values: list[bytes]) -> list[str]:
        """The paths that none of these records has, which are likely to be misspelt."""
        documents = []
        for row in chain.from_iterable(map(split_rows, values)):
            with contextlib.suppress(*BAD_JSON):
                documents.append(msgspec.json.decode(row))
        rules = (*self.delete_when, *self.only_when)
        paths = dict.fromkeys([*self.fields.paths.values(), *(rule.path for rule in rules)])
        return [".".join(p) for p in paths if all(lookup(each, p) is None for each in documents)]


def _lon_lat(place: Any) -> dict[str, Any]:
    if lookup(place, ("type",)) == "Feature":
        place = place.get("geometry")
    if lookup(place, ("type",)) != "Point":
        raise msgspec.ValidationError(
            "is not a GeoJSON Point, or a Feature of one - at `$.geojson`"
        )
    return {"lon": lookup(place, ("coordinates", "0")), "lat": lookup(place, ("coordinates", "1"))}


class _Mapper:
    def __init__(self, binding: Binding) -> None:
        self._binding, self.stream, self._paths = binding, binding.stream, binding.fields.paths

    def event(self, document: Any) -> Event | Fault | None:
        """None if the record is not for this stream."""
        binding = self._binding
        deleted = any(rule.holds(document) for rule in binding.delete_when)
        if not deleted and not all(rule.holds(document) for rule in binding.only_when):
            return None
        found = {name: lookup(document, path) for name, path in self._paths.items()}
        if found.get("id", "") is None and not binding.id_from_key:
            return Fault("id", f"the record has nothing at {'.'.join(self._paths['id'])}")
        if deleted:
            found = {"op": "delete", "id": found.get("id"), "timestamp": found.get("timestamp")}
        payload = found.pop("payload", None)
        try:
            if "geojson" in found:
                found |= _lon_lat(found.pop("geojson"))
            event = msgspec.convert(found, Event, strict=False)  # numbers often come in quotes
        except msgspec.ValidationError as error:
            return explain(error)
        event.stream = self.stream
        if payload is not None:
            event.payload = msgspec.Raw(msgspec.json.encode(payload))
        return event


class Bindings:
    """Those of one topic."""

    def __init__(self, bindings: Sequence[Binding]) -> None:
        self.topic = bindings[0].topic
        self.settings = {binding.stream: binding.settings for binding in bindings}
        self._mappers = list(map(_Mapper, bindings))
        deciding = [
            b.model_dump(exclude=_TUNABLE if b.mode == "full" else None, exclude_defaults=True)
            for b in sorted(bindings, key=lambda binding: binding.stream)
        ]
        # Of all that decides which points are live. A checkpoint serves only the same.
        self.fingerprint = hashlib.sha256(
            msgspec.json.encode(deciding, order="sorted")
        ).hexdigest()[:12]

    def _read_row(self, text: bytes) -> list[tuple[str, Event | Fault | None]]:
        try:
            document = msgspec.json.decode(text)
            return [(mapper.stream, mapper.event(document)) for mapper in self._mappers]
        except BAD_JSON as error:
            return [(stream, explain(error)) for stream in self.settings]

    def _read(self, record: Record) -> list[list[tuple[str, Event | Fault | None]]]:
        """For each row of the record, what each stream makes of it."""
        if (value := record.value) is None:
            id, streams = key_text(record.key), self.settings.items()
            return [[(s, Event("delete", s, id)) for s, own in streams if own["mode"] == "full"]]
        if len(value) > MAX_BODY_BYTES:
            fault = Fault(None, f"the record has over {MAX_BODY_BYTES} bytes, decompressed")
            return [[(stream, fault) for stream in self.settings]]
        one = value.startswith(b"{") and b"\n" not in value
        return list(map(self._read_row, [value] if one else split_rows(value)))

    def decode(self, records: Sequence[Record]) -> Decoded:
        events, faults, places = list[Event](), Faults(), []
        for index, record in enumerate(records):
            rows = self._read(record)
            for row, readings in enumerate(rows):
                for stream, reading in readings:
                    if isinstance(reading, Fault):
                        faults[len(events)], reading = reading, Event(stream=stream)
                    if reading is not None:
                        events.append(reading)
                        places.append((index, row if len(rows) > 1 else WHOLE_RECORD))
        indices, row_numbers = np.array(places, np.int64).reshape(-1, 2).T
        return Decoded(EventList(events), faults, indices, row_numbers)
