"""Which column plays which part in an event."""

import re

from kcenter_service.config.columns import ROLES, ColumnChoice, role_of
from kcenter_service.files.errors import NAME_THE_POSITION, FileError

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NOT_A_COORDINATE = re.compile(
    r"(?!(grid|centroid|mid)$).*id|idx|index|key|no|number|row|seq|unnamed|code|zip"
    r"|.*(time|timestamp|date)|at|ts|epoch|year|month|day|hour|created|updated|expires|expiry"
    r"|duration|ttl|label|class|category|cluster|group|name|target|type",
    re.IGNORECASE,
)


def fold(name: str) -> str:
    """A header name without the case and spacing that people vary."""
    return re.sub(r"[\s_-]", "", name).casefold()


def assign_roles(names: dict[int, str], choice: ColumnChoice) -> dict[str, list[int]]:
    """Column numbers by role. Columns that play no part are left out."""
    roles = {
        role_of(option): [_find(option, name, names) for name in wanted]
        for option, wanted in choice.named().items()
    }
    _check_choice(roles, choice)
    free = {c: name for c, name in names.items() if not any(c in taken for taken in roles.values())}
    settled = set(roles)
    if "coords" in roles:
        settled |= {"lon", "lat"}
    elif settled & {"lon", "lat"}:
        settled.add("coords")
    roles.pop("ignore", None)
    for column, name in free.items():
        if (role := ROLES.get(fold(name))) is None or role in settled:
            continue
        if role in roles:
            raise FileError(
                f"columns {names[roles[role][0]]!r} and {name!r} both give the {role}",
                "leave one out with {ignore}",
            )
        roles[role] = [column]
    if ("lon" in roles) != ("lat" in roles):
        found = "lon" if "lon" in roles else "lat"
        missing = "lat" if "lon" in roles else "lon"
        raise FileError(
            f"column {names[roles[found][0]]!r} has no {missing!r} column to go with it",
            "name one with {" + missing + "}, or the position's columns with {coords}",
        )
    if "coords" not in roles and "lon" not in roles:
        if spare := _spare_coordinates(free):
            roles["coords"] = spare
        elif "op" not in roles:  # deletions and renewals need no position
            raise FileError("the header has no position; add lon and lat, or coordinate columns")
    return roles


def _check_choice(roles: dict[str, list[int]], choice: ColumnChoice) -> None:
    if [ROLES.get(fold(name)) for name in choice.coords or ()] == ["lat", "lon"]:
        raise FileError(
            "a position has longitude first", "these two columns need no {coords} at all"
        )
    if "coords" in roles and roles.keys() & {"lon", "lat"}:
        raise FileError("the position is named twice", "give either {coords}, or {lon} and {lat}")


def _spare_coordinates(free: dict[int, str]) -> list[int]:
    spare = {column: name for column, name in free.items() if fold(name) not in ROLES}
    if spare.get(0) == "":  # a data frame's index
        del spare[0]
    for column, name in spare.items():
        if not name or any(map(_NOT_A_COORDINATE.fullmatch, _WORD.findall(name))):
            problem = f"column {column + 1} ({name!r}) does not look like a coordinate"
            raise FileError(problem, NAME_THE_POSITION)
    return list(spare)


def _find(option: str, wanted: str, names: dict[int, str]) -> int:
    found = [column for column, name in names.items() if fold(name) == fold(wanted)]
    if len(found) > 1:
        found = [column for column in found if names[column] == wanted] or found
    if len(found) != 1:
        raise FileError(
            f"{wanted!r} matches {len(found)} of the columns {', '.join(names.values())[:1000]}",
            "give {" + option + "} a name that appears once",
        )
    return found[0]
