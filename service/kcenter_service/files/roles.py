"""Which column plays which part in an event."""

import re
from collections.abc import Sequence

from kcenter_service.files.errors import FileError

_ALIASES = {
    "id": "id pointid eventid",
    "timestamp": "timestamp time ts datetime eventtime",
    "expires_at": "expiresat expires expiry expiration expirytime",
    "ttl": "ttl ttlseconds lifetime",
    "lon": "lon lng long longitude",
    "lat": "lat latitude",
    "group": "group",
    "op": "op operation",
    "payload": "payload",
    "stream": "stream",
}
ROLES = {alias: role for role, aliases in _ALIASES.items() for alias in aliases.split()}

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


def assign_roles(names: dict[int, str], coords: Sequence[str] | None) -> dict[str, list[int]]:
    """Column numbers by role. Columns that play no part are left out."""
    roles = {"coords": [_find(name, names) for name in coords]} if coords else {}
    if [ROLES.get(fold(name)) for name in coords or ()] == ["lat", "lon"]:
        raise FileError("--coords takes longitude first; these two columns need no --coords at all")
    for column, name in names.items():
        role = ROLES.get(fold(name))
        if role is None or (coords and (column in roles["coords"] or role in ("lon", "lat"))):
            continue
        if role in roles:
            other = names[roles[role][0]]
            raise FileError(f"columns {other!r} and {name!r} both give the {role}; rename one")
        roles[role] = [column]
    if ("lon" in roles) != ("lat" in roles):
        found, missing = ("lon", "lat") if "lon" in roles else ("lat", "lon")
        raise FileError(
            f"column {names[roles[found][0]]!r} has no {missing!r} column to go with it; "
            "add one, or name the position's columns with --coords"
        )
    if "coords" in roles or "lon" in roles:
        return roles
    if spare := [column for column, name in names.items() if fold(name) not in ROLES]:
        for column in spare:
            if not names[column] or any(
                map(_NOT_A_COORDINATE.fullmatch, _WORD.findall(names[column]))
            ):
                raise FileError(
                    f"column {column + 1} ({names[column]!r}) does not look like a coordinate; "
                    "name the position's columns with --coords"
                )
        roles["coords"] = spare
    elif "op" not in roles:  # deletions and renewals need no position
        raise FileError("the header has no position; add lon and lat, or coordinate columns")
    return roles


def _find(wanted: str, names: dict[int, str]) -> int:
    found = [column for column, name in names.items() if fold(name) == fold(wanted)]
    if len(found) != 1:
        raise FileError(
            f"--coords names {wanted!r}, which matches {len(found)} columns; "
            f"choose names that appear once among: {', '.join(names.values())}"
        )
    return found[0]
