"""What a user says about a file's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

TimeSpelling = Literal["epoch", "spreadsheet", "day-first", "month-first"]

_LISTS = ("coords", "group", "ignore")


@dataclass(frozen=True)
class ColumnChoice:
    """Header names by role, in any case and spacing. A role left out goes by its usual names."""

    coords: Sequence[str] | None = None
    id: str | None = None
    group: Sequence[str] | None = None  # several are joined into one label, as Female/White
    ignore: Sequence[str] | None = None
    lon: str | None = None
    lat: str | None = None
    timestamp: str | None = None
    expires_at: str | None = None
    ttl: str | None = None
    payload: str | None = None
    times: TimeSpelling | None = None  # settles what the file leaves ambiguous

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """From flags or query parameters, where a list is a,b,c and `ttl` is `ttl_column`."""
        given = {field.name: options.get(field.name) or None for field in fields(cls)}
        lists = {role: text.split(",") for role in _LISTS if (text := given[role])}
        return cls(**given | lists | {"ttl": options.get("ttl_column")})

    def named(self) -> dict[str, list[str]]:
        """The names given for each role, and for "ignore"."""
        return {
            role: [names] if isinstance(names, str) else list(names)
            for role, names in vars(self).items()
            if names and role != "times"
        }
