"""A binding makes a stream of somebody else's topic, by paths and rules in the config file."""

import hashlib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import msgspec
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from kcenter_service.config.limits import STREAM_NAME_PATTERN, TOPIC_PATTERN
from kcenter_service.config.stream import StreamSettings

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
    """Compares the value at a path with some text."""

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

    @cached_property
    def paths(self) -> dict[str, Path]:
        given = {name: getattr(self, name) for name in Fields.model_fields}
        return {name: path for name, path in given.items() if path is not None}


class Binding(StreamSettings):
    """One stream that is fed from a topic: its settings, and how to read the records."""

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


def fingerprint(bindings: Sequence[Binding]) -> str:
    """A hash of all that decides which of a topic's points are live."""
    deciding = [
        b.model_dump(exclude=_TUNABLE if b.mode == "full" else None, exclude_defaults=True)
        for b in sorted(bindings, key=lambda binding: binding.stream)
    ]
    return hashlib.sha256(msgspec.json.encode(deciding, order="sorted")).hexdigest()[:12]
