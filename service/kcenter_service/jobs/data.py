"""What a job works on, and its stored form: an `.npz` file with the fields as its members."""

import io
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from kcenter.arrays import AnyArray, Floats
from kcenter_service.packing import decode_objects, encode_objects, object_array

_LABELS = ("ids", "groups")


@dataclass
class Data:
    """Either points, or rankings with distances."""

    points: Floats | None = None
    rankings: AnyArray | None = None
    distances: Floats | None = None
    ids: list[Any] | None = None
    groups: list[Any] | None = None

    def __len__(self) -> int:
        rows = self.points if self.rankings is None else self.rankings
        return 0 if rows is None else len(rows)

    @property
    def names(self) -> list[Any]:
        """Rows without ids are numbered from 0."""
        return list(range(len(self))) if self.ids is None else self.ids

    def check_labels(self) -> None:
        for name, labels in (("ids", self.ids), ("groups", self.groups)):
            if labels is not None and len(labels) != len(self):
                raise ValueError(f"there are {len(self)} points but {len(labels)} {name}")
        if self.ids is not None and len(set(map(str, self.ids))) < len(self):
            (id, count), *_ = Counter(map(str, self.ids)).most_common(1)
            raise ValueError(f"the id {id[:60]!r} names {count} rows; ids must be distinct")

    def to_bytes(self) -> bytes:
        members: dict[str, Any] = {
            name: encode_objects(name, object_array(column)) if name in _LABELS else column
            for name, column in vars(self).items()
            if column is not None
        }
        np.savez(file := io.BytesIO(), **members)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Data":
        with np.load(io.BytesIO(stored), allow_pickle=False) as members:
            columns: dict[str, Any] = {
                name: decode_objects(name, column).tolist() if name in _LABELS else column
                for name, column in members.items()
            }
        return cls(**columns)
