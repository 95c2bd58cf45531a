"""A binding makes a stream of somebody else's topic, by paths and rules in the config file."""

import hashlib
import pathlib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from kcenter_service.config.limits import STREAM_NAME_RULE, TOPIC_PATTERN, is_stream_name
from kcenter_service.config.stream import StreamSettings

_RULE = re.compile(r"\s*([^=!<>]+?)\s*(!=|==?)\s*(['\"]?)(.*?)\3\s*")
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
# In a full stream, whose state is just its points.
_TUNABLE = {"k", "epsilon", "outliers", "placement", "slack", "sites", "fixed", "publish"}

Path = tuple[str, ...]
KeyFormat = Literal["auto", "text", "int", "long", "registry"]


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


class NameTemplate(NamedTuple):
    """A stream's name with fields in it, such as `orders-{city}`: text, and paths between."""

    texts: list[str]
    paths: list[Path]

    @classmethod
    def parse(cls, template: str) -> Self:
        parts = _PLACEHOLDER.split(template)
        return cls(parts[::2], [tuple(_path(part)) for part in parts[1::2]])

    def fill(self, values: Sequence[Any]) -> str:
        """Raises ValueError unless these values of its paths make a stream's name."""
        name = self.texts[0]
        for path, value, text in zip(self.paths, values, self.texts[1:], strict=True):
            if type(value) not in (str, int) or value == "":
                raise ValueError(f"the record has no text or integer at {'.'.join(path)}")
            name += f"{value}{text}"
        if not is_stream_name(name):
            raise ValueError(f"{name[:140]!r} {STREAM_NAME_RULE}")
        return name


def _checked_name(name: str) -> str:
    template = NameTemplate.parse(name)
    if template.paths and not template.texts[0]:
        raise ValueError("must begin with text of its own, as orders-{city} does")
    if not is_stream_name("x".join(template.texts)):
        raise ValueError(STREAM_NAME_RULE)
    return name


GivenPath = Annotated[Path | None, BeforeValidator(_path)]
Rules = Annotated[tuple[Rule, ...], BeforeValidator(_rules)]

# A file, or a list of positions or of tables such as {id, lon, lat, payload}.
GivenPlaces = pathlib.Path | list[list[float] | dict[str, Any]] | None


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
    """A stream that is fed from a topic: its settings, and how to read the records.

    If its name has fields in it, it stands for a family of streams, one for each of their values.
    """

    topic: str = Field(pattern=TOPIC_PATTERN)
    stream: Annotated[str, AfterValidator(_checked_name)]
    format: Literal["plain", "debezium"] = "plain"
    fields: Fields
    key: GivenPath = None  # where a record's key has the id
    key_format: KeyFormat = "auto"
    delete_when: Rules = ()  # any of them
    only_when: Rules = ()  # all of them
    sites: GivenPlaces = None
    fixed: GivenPlaces = None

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
        if self.format == "debezium" and self.mode == "compact":
            raise ValueError("a compact stream cannot delete, so it cannot follow a table")
        if self.delete_when and "id" not in paths and not self.takes_id_from_key:
            raise ValueError("delete_when needs fields.id, or id_from_key")
        if self.placement == "sites" and self.sites is None:
            raise ValueError("placement sites needs sites")
        if self.slack and self.placement == "points" and self.sites is None:
            raise ValueError("slack needs placement anywhere, or sites")
        if (
            self.sites is not None
            and self.placement != "sites"
            and "placement" in self.model_fields_set
        ):
            raise ValueError("sites imply their own placement; leave it out")
        return self

    @property
    def takes_id_from_key(self) -> bool:
        """A table's rows are told apart by its primary key, unless a column is named for that."""
        return self.id_from_key or (self.format == "debezium" and self.fields.id is None)

    @property
    def prefix(self) -> str | None:
        """What the names in its family begin with. None if it feeds one stream."""
        return self.stream.partition("{")[0] if "{" in self.stream else None

    def claims(self, name: str) -> bool:
        return name == self.stream if self.prefix is None else name.startswith(self.prefix)

    @property
    def settings(self) -> dict[str, Any]:
        settings = self.model_dump(include=set(StreamSettings.model_fields))
        if self.sites is not None:
            settings["placement"] = "sites"
        if self.sites is not None or self.fixed is not None:  # which must not decide the metric
            on_a_map = "coords" not in self.fields.paths
            settings["metric"] = self.metric or ("haversine" if on_a_map else "euclidean")
        return settings


def fingerprint(bindings: Sequence[Binding]) -> str:
    """A hash of all that decides which of a topic's points are live.

    Defaults are left out, so that a release can add a setting without emptying anybody's streams.
    """
    deciding = [
        b.model_dump(exclude=_TUNABLE if b.mode == "full" else None, exclude_defaults=True)
        for b in sorted(bindings, key=lambda binding: binding.stream)
    ]
    return hashlib.sha256(msgspec.json.encode(deciding, order="sorted")).hexdigest()[:12]
