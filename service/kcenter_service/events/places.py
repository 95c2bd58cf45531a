"""A stream's sites or fixed centres, as the stream log and checkpoints hold them."""

import re
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np

from kcenter import Places
from kcenter.arrays import Floats
from kcenter.metrics import MetricName
from kcenter_service.config.limits import (
    MAX_BODY_BYTES,
    MAX_DIMENSION,
    MAX_PLACES,
    MAX_PLACES_BYTES,
)
from kcenter_service.errors import BadEvent
from kcenter_service.events.positions import read_positions
from kcenter_service.events.schema import Event
from kcenter_service.events.table import EventTable
from kcenter_service.events.validate import check_labels, check_payloads

PlaceKind = Literal["sites", "fixed"]
NOUNS: dict[PlaceKind, str] = {"sites": "sites", "fixed": "fixed centres"}
KINDS_OF_PLACE = "site|station|stop|depot|base"
_NAME = re.compile(rf"(({KINDS_OF_PLACE})[\s_-]*)?name|{KINDS_OF_PLACE}", re.IGNORECASE)
_OBJECT_BYTES = 120  # for each place, beside its text


Details = dict[str, msgspec.Raw]  # a place's columns or fields, but for its id and position


class BadPlaces(ValueError):
    """A list of places cannot be taken as a whole, though no one row is at fault."""


class NamedPlace(msgspec.Struct):
    """A site or a fixed centre."""

    id: int | str
    coords: list[float]
    payload: Any = None


class _Columns(msgspec.Struct):
    """What `PlaceList.data` holds, as JSON."""

    ids: list[int | str]
    coords: list[list[float]]
    payloads: list[msgspec.Raw]


class PlaceList(msgspec.Struct, frozen=True, dict=True):
    """Places that have been checked. They are compressed, so that one record holds them all."""

    count: Annotated[int, msgspec.Meta(ge=1)]
    dimension: Annotated[int, msgspec.Meta(ge=1)]
    degrees: bool  # they were given as longitude and latitude
    text_bytes: int
    data: bytes

    @classmethod
    def of(cls, kind: PlaceKind, given: Sequence[list[float] | Event]) -> Self:
        """From positions, or events without times. Raises `BadEvent` or `BadPlaces`."""
        check_count(kind, len(given))
        events = [Event(coords=item) if isinstance(item, list) else item for item in given]
        degrees = any(event.coords is None for event in events)
        ids = [row if event.id is None else event.id for row, event in enumerate(events)]
        coords = _checked_coords(events, ids, "haversine" if degrees else "euclidean")
        payloads = [event.payload or msgspec.Raw(b"null") for event in events]
        text = msgspec.json.encode(_Columns(ids, coords.tolist(), payloads))
        if len(text) > MAX_BODY_BYTES or len(data := zlib.compress(text)) > MAX_PLACES_BYTES:
            raise BadPlaces(
                f"the {NOUNS[kind]} may take {MAX_PLACES_BYTES:,} bytes when compressed; give "
                "fewer, or shorter ids and payloads"
            )
        return cls(len(events), coords.shape[1], degrees, len(text), data)

    @cached_property
    def _columns(self) -> tuple[Floats, list[int | str], list[bytes | None]]:
        try:
            text = zlib.decompressobj().decompress(self.data, MAX_BODY_BYTES)
            columns = msgspec.json.decode(text, type=_Columns)
        except (zlib.error, msgspec.DecodeError) as error:
            raise ValueError(f"the stored places are damaged: {error}") from None
        payloads = [None if text == b"null" else text for text in map(bytes, columns.payloads)]
        return np.array(columns.coords), columns.ids, payloads

    @property
    def coords(self) -> Floats:
        return self._columns[0]

    @property
    def ids(self) -> list[int | str]:
        return self._columns[1]

    @property
    def nbytes(self) -> int:
        """Unpacked, and without a model's copy."""
        each = _OBJECT_BYTES + 8 * self.dimension
        return len(self.data) + self.text_bytes + each * self.count

    def for_model(self) -> Places:
        return Places(*self._columns)

    def listed(self) -> list[NamedPlace]:
        coords, ids, payloads = self._columns
        as_sent = (payload and msgspec.Raw(payload) for payload in payloads)
        return list(map(NamedPlace, ids, coords.tolist(), as_sent, strict=True))

    def without(self, kind: PlaceKind, id: str) -> PlaceList | None:
        """None if no other is left. The others keep their ids."""
        others = [event for event in self.as_events() if str(event.id) != id]
        return self.of(kind, others) if others else None

    def as_events(self) -> list[Event]:
        """What `of` makes the same list from."""
        return [
            Event(
                id=place.id, payload=place.payload or msgspec.UNSET, **self._position(place.coords)
            )
            for place in self.listed()
        ]

    def _position(self, coords: list[float]) -> dict[str, Any]:
        return {"lon": coords[0], "lat": coords[1]} if self.degrees else {"coords": coords}


GivenPlaces = list[list[float] | Event]  # as JSON
StreamPlaces = dict[PlaceKind, PlaceList]
PlaceChanges = Mapping[PlaceKind, PlaceList | None]  # None removes them


def changed(places: StreamPlaces, changes: PlaceChanges) -> StreamPlaces:
    return {kind: each for kind, each in {**places, **changes}.items() if each is not None}


def with_details(events: list[Event], details: list[Details]) -> tuple[list[Event], str | None]:
    """Places without ids take their names, if each has its own. The rest becomes the payload.

    Also returns the key that gave the ids, if one did.
    """
    keys = list(dict.fromkeys(key for each in details for key in each))
    ids = [event.id for event in events]
    id_key = None
    if all(id is None for id in ids):
        for key in filter(_NAME.fullmatch, keys):
            if names := _as_ids([each.get(key) for each in details]):
                ids, id_key = names, key
                keys.remove(key)
                break
    is_bare = len(keys) == 1 and (keys[0].lower() == "payload" or _NAME.fullmatch(keys[0]))

    def payload(own: Details) -> msgspec.Raw | msgspec.UnsetType:
        if not (rest := {key: value for key, value in own.items() if key != id_key}):
            return msgspec.UNSET
        return rest[keys[0]] if is_bare else msgspec.Raw(msgspec.json.encode(rest))

    return [
        msgspec.structs.replace(event, id=id, payload=payload(own))
        for event, id, own in zip(events, ids, details, strict=True)
    ], id_key


def _as_ids(names: list[msgspec.Raw | None]) -> list[int | str | None] | None:
    try:
        ids = msgspec.json.decode(msgspec.json.encode(names), type=list[int | str])
    except msgspec.ValidationError:
        return None
    table = EventTable.from_events([Event(id=id) for id in ids])
    faults = table.faults()
    check_labels(table["id"], "id", faults)
    return None if faults or len(set(map(str, ids))) < len(ids) else list(ids)


def check_count(kind: PlaceKind, count: int) -> None:
    if not 1 <= count <= MAX_PLACES[kind]:
        raise BadPlaces(f"give from 1 to {MAX_PLACES[kind]:,} {NOUNS[kind]}")


def _checked_coords(events: list[Event], ids: list[int | str], metric: MetricName) -> Floats:
    dimension = 2 if metric == "haversine" else len(events[0].coords or ())
    if not 1 <= dimension <= MAX_DIMENSION or dimension * len(events) > MAX_BODY_BYTES // 8:
        raise BadPlaces("the places have no coordinates, or too many")
    table = EventTable.from_events(
        [Event(id=e.id, coords=e.coords, lon=e.lon, lat=e.lat, payload=e.payload) for e in events]
    )
    faults = table.faults()
    check_labels(table["id"], "id", faults)
    check_payloads(table["payload"], faults)
    coords = read_positions(table, np.ones(len(table), bool), metric, dimension, faults)
    first_rows: dict[str, int] = {}
    for row, id in enumerate(ids):
        if first_rows.setdefault(str(id), row) != row:
            faults.add(row, "id", "is that of an earlier row too")
    if faults:
        raise BadEvent(min(faults), *faults[min(faults)])
    return coords
