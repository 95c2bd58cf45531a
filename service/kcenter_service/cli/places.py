"""The flags `--sites` and `--fixed`."""

import argparse
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kcenter_service.cli.columns import column_choice, print_columns, reading
from kcenter_service.cli.errors import CommandError
from kcenter_service.config.stream import StreamSettings, explain
from kcenter_service.errors import Conflict
from kcenter_service.events.places import NOUNS, PlaceKind, StreamPlaces
from kcenter_service.files import BadRows, ColumnChoice, FileError
from kcenter_service.files.places import PlacesRead, read_places
from kcenter_service.streams.configuration import Configuration, check_in_bounds

_POSITION = {"coords", "lon", "lat", "geometry"}
_RENAME = (
    "in this file, call the position's columns lon and lat, or x and y if it is not on a map. "
    "{lon}, {lat} and {coords} help only if the main file has the same columns"
)


def _read(kind: PlaceKind, path: Path, arguments: argparse.Namespace) -> PlacesRead:
    """A file that names no position plainly may have it in the columns that the flags name.

    The flags describe the main file, so advice to add one would not work for this one.
    """
    try:
        return read_places(kind, path)
    except FileError as error:
        if not any(map(error.advises, ("lon", "lat", "geometry"))):
            raise _without_flags(error) from None
        unnamed = FileError(error.problem, _RENAME)
    named = column_choice(arguments).model_dump(include=_POSITION, exclude_none=True)
    try:
        return read_places(kind, path, ColumnChoice(**named))
    except FileError as error:
        names_no_column = any(map(error.advises, _POSITION)) and not isinstance(error, BadRows)
        raise (unnamed if names_no_column else _without_flags(error)) from None


def _without_flags(error: FileError) -> FileError:
    clauses = [clause for clause in error.advice.split("; ") if "{" not in clause]
    return FileError(error.problem, "; ".join(clauses))


def given_places(arguments: argparse.Namespace) -> StreamPlaces:
    places: StreamPlaces = {}
    for kind, noun in NOUNS.items():
        if (path := getattr(arguments, kind)) is not None:
            with reading(path):
                places[kind], columns = _read(kind, path, arguments)
            print_columns(columns, f"columns of the {noun}")
    return places


def placed(settings: dict[str, Any], places: StreamPlaces) -> StreamSettings:
    """The settings of a new stream with these places."""
    if "sites" in places and (placement := settings.get("placement")) not in (None, "sites"):
        raise CommandError(f"--placement {placement} cannot go with --sites; leave out one of them")
    try:
        result = Configuration(StreamSettings(), places={}).updated(settings, places).settings
        check_in_bounds(result, places)
        return result
    except ValidationError as error:
        raise CommandError(explain(error)) from None
    except Conflict as error:
        raise CommandError(str(error)) from None
