"""The roles that a file's columns can play. Each field is also a flag and a query parameter."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from kcenter_service.config.flags import Flag

TimeSpelling = Literal["epoch", "spreadsheet", "day-first", "month-first"]
Name = str | None
Names = list[str] | None

POINT_ROLES = frozenset({"coords", "lon", "lat", "id", "group"})  # all that a batch job reads


class Usual(NamedTuple):
    """The header names that take a role unasked, in lower case and without spacing."""

    names: str


class ColumnChoice(BaseModel):
    """Says which columns play which role, by header name in any case and spacing."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    coords: Annotated[
        Names,
        Flag("The position's columns, or one column of lists."),
        Usual("coords coordinates embedding embeddings vector"),
    ] = None
    group: Annotated[Names, Flag("Columns to join into one label."), Usual("group")] = None
    ignore: Annotated[Names, Flag("Columns to leave out.")] = None
    id: Annotated[Name, Flag("Names each point."), Usual("id pointid eventid")] = None
    lon: Annotated[Name, Flag("Degrees east."), Usual("lon lng long longitude")] = None
    lat: Annotated[Name, Flag("Degrees north."), Usual("lat latitude")] = None
    timestamp: Annotated[
        Name, Flag("When each row happened."), Usual("timestamp time ts datetime eventtime")
    ] = None
    expires_at: Annotated[
        Name, Flag("When each expires."), Usual("expiresat expires expiry expiration expirytime")
    ] = None
    ttl_column: Annotated[Name, Flag("Seconds to live."), Usual("ttl ttlseconds lifetime")] = None
    payload: Annotated[Name, Flag("Comes back with the point."), Usual("payload")] = None
    times: Annotated[TimeSpelling | None, Flag("How to read 45322 or 01/02/2024 as a time.")] = None

    def split_at_commas(self) -> Self:
        """For flags and query parameters, where a list is written a,b,c and may be repeated."""
        lists = {
            option: [name for text in texts if text for name in text.split(",")]
            for option, texts in self
            if isinstance(texts, list)
        }
        return self.model_copy(update=lists)

    def named(self) -> dict[str, list[str]]:
        """The header names given with each option."""
        return {
            option: [names] if isinstance(names, str) else names
            for option, names in self
            if names and option != "times"
        }


def role_of(option: str) -> str:
    """An option is named after its role, but for `ttl_column`: `ttl` is a stream's setting."""
    return option.removesuffix("_column")


# The role of each usual name. No option can name the columns of `op` and `stream`.
ROLES = {"op": "op", "operation": "op", "stream": "stream"} | {
    name: role_of(option)
    for option, field in ColumnChoice.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, Usual)
    for name in mark.names.split()
}
