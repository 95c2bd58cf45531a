"""Reads the sites and fixed centres that bindings give, for the `Setup`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from kcenter_service.config.bindings import Binding
from kcenter_service.config.limits import MAX_PLACES_BYTES
from kcenter_service.config.stream import StreamSettings
from kcenter_service.errors import BadEvent, Conflict
from kcenter_service.events.places import (
    NOUNS,
    BadPlaces,
    GivenPlaces,
    PlaceKind,
    PlaceList,
    StreamPlaces,
)
from kcenter_service.streams.configuration import Configuration
lazy from kcenter_service.files import FileError
lazy from kcenter_service.files.places import read_places


def places_of(bindings: Sequence[Binding]) -> dict[str, StreamPlaces]:
    """By each binding's `stream`, if it has any. Raises `BadPlaces`."""
    places = {each.stream: own for each in bindings if (own := _checked_places(each))}
    if sum(len(each.data) for own in places.values() for each in own.values()) > MAX_PLACES_BYTES:
        raise BadPlaces(
            f"the places of all bindings may take {MAX_PLACES_BYTES:,} bytes when compressed; PUT "
            "some of them to their streams instead"
        )
    return places


def _checked_places(binding: Binding) -> StreamPlaces:
    try:
        given = {kind: getattr(binding, kind) for kind in NOUNS}
        places = {kind: _read(kind, each) for kind, each in given.items() if each is not None}
        settings = StreamSettings.model_validate(binding.settings)
        Configuration(settings, places={}).updated({}, places)  # which raises unless they fit
    except (ValueError, BadEvent, Conflict, msgspec.MsgspecError) as error:
        raise BadPlaces(f"the places in the binding of {binding.stream}: {error}") from None
    return places


def _read(kind: PlaceKind, given: Path | list[Any]) -> PlaceList:
    if not isinstance(given, Path):
        return PlaceList.of(kind, msgspec.json.decode(msgspec.json.encode(given), type=GivenPlaces))
    try:
        return read_places(kind, given).places
    except FileError as error:
        raise BadPlaces(f"{given}: {error}") from None
