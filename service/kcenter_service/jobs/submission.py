"""What a client sends to start a job: a task, and where its points come from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from kcenter.arrays import AnyArray
from kcenter_service.config.columns import ColumnChoice
from kcenter_service.config.limits import MAX_DIMENSION, MAX_PLACES
from kcenter_service.errors import BadEvent
from kcenter_service.events.places import (
    NOUNS,
    PlaceChanges,
    PlaceKind,
    PlaceList,
    StreamPlaces,
    changed,
)
from kcenter_service.events.records import StreamName
from kcenter_service.events.schema import Event
from kcenter_service.jobs.data import Data
from kcenter_service.jobs.fair import Fair
from kcenter_service.jobs.kernel import Kernel
from kcenter_service.jobs.solve import Solve
from kcenter_service.jobs.worker import KINDS, Task
lazy from kcenter_service.files import Dataset, FileError, read_dataset
lazy from kcenter_service.files.costs import read_costs

# A position, an object with an id and a position or, with costs, the id of a site.
Place = list[float] | Event | int | str
_FOR_SOLVE = ("costs", "site_ids", "sites", "fixed")


class Places(msgspec.Struct):
    """The sites and the fixed centres of a solve job."""

    sites: list[Place] | None = None
    fixed: list[Place] | None = None

    def positions(self) -> PlaceChanges:
        """`"fixed": []` takes a stream's away."""
        changes: dict[PlaceKind, PlaceList | None] = {}
        for kind, noun in NOUNS.items():
            if (given := getattr(self, kind)) is None:
                continue
            if any(isinstance(place, int | str) for place in given):
                raise ValueError(f"without costs, the {noun} need positions, not only ids")
            events = [Event(coords=place) if isinstance(place, list) else place for place in given]
            try:
                changes[kind] = PlaceList.of(kind, events) if events or kind == "sites" else None
            except BadEvent as error:
                raise ValueError(f"{kind}[{error.row}]: {error.field}: {error.reason}") from None
        return changes

    def added_to(self, data: Data, task: Task) -> Data:
        if data.costs is None:
            return with_places(task, data, changed({}, self.positions()))
        if self.sites == []:
            raise ValueError("there are no sites")
        if not all(isinstance(id, int | str) for id in (self.sites or []) + (self.fixed or [])):
            raise ValueError("with costs, sites and fixed centres are given by their ids alone")
        return data.narrowed(None, self.sites, self.fixed)

    def check_suits(self, task: Task) -> None:
        given = [name for name in _FOR_SOLVE if getattr(self, name, None) is not None]
        if given and not isinstance(task, Solve):
            raise ValueError(f"only a solve job takes {given[0]}")


def with_places(task: Task, data: Data, places: StreamPlaces) -> Data:
    """Like those of the points, a longitude and latitude give the task its metric."""
    if any(each.degrees for each in places.values()):
        task.metric = task.metric or "haversine"
    return data.with_places(places)


class Upload(Places):
    """What the query says of a file beside its columns."""

    costs: bool | None = None  # the file is a table of costs


class Source(Places):
    """The input: `stream`, `points`, `costs`, or `rankings` (nearest first) with `distances`."""

    stream: StreamName | None = None
    points: list[list[float]] | None = None
    rankings: list[list[int]] | None = None
    distances: list[list[float]] | None = None
    costs: list[list[float | None]] | None = None
    ids: list[int | str] | None = None
    site_ids: list[int | str] | None = None
    groups: list[int | str] | dict[str, list[int | str]] | None = None

    def __post_init__(self) -> None:
        given = {name for name in self.__struct_fields__ if getattr(self, name) is not None}
        given -= set(Places.__struct_fields__)
        supplied = {"points"}, {"rankings", "distances"}, {"costs"}, {"costs", "site_ids"}
        if given != {"stream"} and given - {"ids", "groups"} not in supplied:
            raise ValueError(
                "give a `stream` alone, or `points`, or `rankings` with `distances`, "
                "or `costs` with their `site_ids`"
            )

    def data(self, task: Task) -> Data:
        matrices: dict[str, Any] = {
            name: _matrix(name, rows, np.int64 if name == "rankings" else np.float64)
            for name in ("points", "rankings", "distances", "costs")
            if (rows := getattr(self, name)) is not None
        }
        groups: dict[str, Any] = {
            "attributes" if isinstance(self.groups, dict) else "groups": self.groups
        }
        data = Data(ids=self.ids, site_ids=self.site_ids, **groups, **matrices)
        data.check_labels()
        if data.costs is not None:
            data.costs[np.isnan(data.costs)] = np.inf  # null: there is no way
        return self.added_to(data, task)


def _matrix(name: str, rows: list[list[Any]], dtype: type) -> AnyArray:
    widths = set(map(len, rows))
    most = MAX_PLACES["sites"] if name == "costs" else MAX_DIMENSION
    if len(widths) != 1 or not 1 <= widths.pop() <= most:
        raise ValueError(f"{name} needs rows of one length, from 1 to {most}")
    try:
        return np.array(rows, dtype)
    except OverflowError:
        raise ValueError(f"{name} holds a number that is too large") from None


@contextmanager
def _listing_options() -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        known = "; ".join(
            f"{kind} takes {', '.join(task.__struct_fields__)}" for kind, task in KINDS.items()
        )
        raise ValueError(f"{error} ({known})") from None


def read_json(body: bytes) -> tuple[Task, Source]:
    try:
        fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    except msgspec.MsgspecError as error:
        raise ValueError(
            f"{error}; send a JSON object, or a file with ?kind= in the query"
        ) from None
    options = {name: raw for name, raw in fields.items() if name not in Source.__struct_fields__}
    with _listing_options():
        task: Task = msgspec.json.decode(msgspec.json.encode(options), type=Task)
    (source := msgspec.json.decode(body, type=Source)).check_suits(task)
    return task, source


def read_options(texts: Mapping[str, str]) -> tuple[Task, Upload]:
    """From a query string, where `quotas`, `sites` and `fixed` are written as JSON."""
    options: dict[str, object] = dict(texts)
    if texts.get("quotas", "proportional") != "proportional":
        options["quotas"] = msgspec.json.decode(texts["quotas"])
    upload = Upload()
    for field in msgspec.structs.fields(Upload):
        if options.pop(field.name, None) is not None:
            try:
                setattr(upload, field.name, msgspec.json.decode(texts[field.name], type=field.type))
            except msgspec.MsgspecError as error:
                raise ValueError(f"{field.name} must be JSON: {error}") from None
    with _listing_options():
        task: Task = msgspec.convert(options, Task, strict=False)
    upload.check_suits(task)
    return task, upload


def read_cost_file(source: Path | bytes) -> Data:
    table = read_costs(source)
    return Data(costs=table.costs, ids=table.ids, site_ids=table.site_ids)


def read_file(
    task: Task, source: Path | bytes, choice: ColumnChoice, keep_rows: bool = False
) -> tuple[Data, Dataset]:
    """With how the file was read. Longitude and latitude give the task its metric."""
    features = isinstance(task, Kernel) and task.metric is None
    mixed = task.metric == "gower"
    try:
        dataset = read_dataset(
            source,
            choice,
            allow_missing=features,
            mixed=mixed,
            keep_rows=keep_rows,
            axes_first=isinstance(task, Solve),
        )
    except FileError as error:
        if isinstance(task, Fair) and not choice.group and error.advises("ignore"):
            error.advice += "; the groups are named with {group}"
        if isinstance(task, Fair) and not mixed and error.advises("ignore"):
            error.advice += "; {metric:gower} takes text and gaps"
        raise
    if isinstance(task, Fair) and dataset.groups is None:
        raise FileError("there is no column named group", "name one with {group}")
    if dataset.geographic:
        task.metric = task.metric or "haversine"
    data = Data(dataset.points, ids=dataset.ids, groups=dataset.groups, table=dataset.table)
    if isinstance(task, Fair):
        data.attributes = dataset.attributes or None
    data.check_labels()
    return data, dataset
