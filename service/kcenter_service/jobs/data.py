"""What a job works on, and its stored form: an `.npz` file with the fields as its members."""

import io
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from kcenter.arrays import AnyArray, Floats
from kcenter_service.events.places import StreamPlaces
from kcenter_service.packing import decode_objects, encode_objects, object_array

_LABELS = ("ids", "groups", "site_ids", "fixed_ids", "payloads")
_TABLES = ("attributes", "table")
_LISTED_IDS = 10


def listed(ids: list[Any]) -> str:
    """The first few, for a message."""
    more = len(ids) - _LISTED_IDS
    return ", ".join(f"{id!r:.60}" for id in ids[:_LISTED_IDS]) + f" and {more:,} more" * (more > 0)


def rows_of(ids: list[Any], known: list[Any], noun: str) -> list[int]:
    """Where each id is among those of the costs. 7 and "7" are one id."""
    row_of = {str(id): row for row, id in enumerate(known)}
    if missing := [id for id in ids if str(id) not in row_of]:
        raise ValueError(f"the costs have no {noun} {listed(missing)}")
    return [row_of[str(id)] for id in ids]


@dataclass
class Data:
    """Points, or rankings with distances, or costs from points to sites.

    With costs, sites and fixed centres have only ids, and the fixed ones are among the sites.
    """

    points: Floats | None = None
    rankings: AnyArray | None = None
    distances: Floats | None = None
    ids: list[Any] | None = None
    groups: list[Any] | None = None
    costs: Floats | None = None
    sites: Floats | None = None
    site_ids: list[Any] | None = None
    fixed: Floats | None = None
    fixed_ids: list[Any] | None = None
    attributes: dict[str, list[Any]] | None = None  # the points' groups, in named columns
    table: dict[str, list[Any]] | None = None  # for Gower's distance; `points` then has no columns
    payloads: list[Any] | None = None  # as JSON text
    angle_error: float | None = None  # the most that a stream's rounding has changed an angle

    def __len__(self) -> int:
        tables = self.points, self.rankings, self.costs
        return next((len(rows) for rows in tables if rows is not None), 0)

    @property
    def names(self) -> list[Any]:
        """Rows without ids are numbered from 0."""
        return list(range(len(self))) if self.ids is None else self.ids

    @property
    def site_names(self) -> list[Any]:
        count = 0 if self.costs is None else self.costs.shape[1]
        return list(range(count)) if self.site_ids is None else self.site_ids

    def payload(self, row: int) -> msgspec.Raw | msgspec.UnsetType:
        text = None if self.payloads is None else self.payloads[row]
        return msgspec.UNSET if text is None else msgspec.Raw(text)

    def rounding_error(self, metric: str | None) -> float:
        """Widened by this much, the bounds for these points hold for those that were sent."""
        return float(self.angle_error or 0.0) if metric == "cosine" else 0.0

    def with_places(self, places: StreamPlaces) -> Data:
        data = replace(self)
        if sites := places.get("sites"):
            data.sites = sites.coords
            data.site_ids = sites.ids
        if fixed := places.get("fixed"):
            data.fixed = fixed.coords
            data.fixed_ids = fixed.ids
        return data

    def narrowed(
        self, ids: list[Any] | None, site_ids: list[Any] | None, fixed_ids: list[Any] | None
    ) -> Data:
        """The costs between these points and sites alone. None stands for all."""
        assert self.costs is not None
        names = self.names
        sites = self.site_names
        rows = rows_of(ids or names, names, "point")
        fixed = dict.fromkeys(rows_of(fixed_ids or [], sites, "fixed centre"))
        columns = list(dict.fromkeys(rows_of(site_ids or sites, sites, "site")) | fixed)
        return Data(
            costs=self.costs[np.ix_(rows, columns)],
            ids=[names[row] for row in rows],
            site_ids=[sites[column] for column in columns],
            fixed_ids=[sites[column] for column in fixed],
        )

    def check_labels(self) -> None:
        attributes = [(f"groups of {name!r}", c) for name, c in (self.attributes or {}).items()]
        for name, labels in (("ids", self.ids), ("groups", self.groups), *attributes):
            if labels is not None and len(labels) != len(self):
                raise ValueError(f"there are {len(self)} points but {len(labels)} {name}")
        if self.costs is not None and len(self.site_names) != self.costs.shape[1]:
            raise ValueError(
                f"the costs have {self.costs.shape[1]} columns but {len(self.site_names)} site_ids"
            )
        for noun, ids in (("rows", self.ids), ("sites", self.site_ids)):
            if ids is not None and len(set(map(str, ids))) < len(ids):
                (id, count), *_ = Counter(map(str, ids)).most_common(1)
                raise ValueError(f"the id {id[:60]!r} names {count} {noun}; ids must be distinct")

    def to_bytes(self) -> bytes:
        members: dict[str, Any] = {
            name: _encoded(name, column)
            for name, column in vars(self).items()
            if column is not None
        }
        np.savez(file := io.BytesIO(), **members)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Data:
        with np.load(io.BytesIO(stored), allow_pickle=False) as members:
            columns: dict[str, Any] = {
                name: _decoded(name, column) for name, column in members.items()
            }
        return cls(**columns)


def _encoded(name: str, column: Any) -> Any:
    if name in _TABLES:
        return np.frombuffer(msgspec.json.encode(column), np.uint8)
    return encode_objects(name, object_array(column)) if name in _LABELS else column


def _decoded(name: str, member: AnyArray) -> Any:
    if name in _TABLES:
        return msgspec.json.decode(member.data)
    return decode_objects(name, member).tolist() if name in _LABELS else member
