"""Points as columns of arrays, with spare rows at the end. Both modes store theirs this way."""

import copy
from collections.abc import Sequence

import numpy as np

from kcenter.arrays import AnyArray, Floats, Indices, Ints
from kcenter.metrics import Metric


class Columns(dict[str, AnyArray]):
    """`vectors` and `expires_at`, the `coords` behind unit vectors, and any others."""

    def __init__(self, metric: Metric, dimension: int, **others: type) -> None:
        super().__init__({name: np.empty(0, dtype) for name, dtype in others.items()})
        self._metric = metric
        self["vectors"] = np.empty((0, 3 if metric.name == "haversine" else dimension))
        self["expires_at"] = np.empty(0)
        if metric.spherical:
            self["coords"] = np.empty((0, dimension))

    @property
    def capacity(self) -> int:
        return len(self["expires_at"])

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.values())

    def copy(self) -> "Columns":
        twin = copy.copy(self)
        twin.update({name: column.copy() for name, column in self.items()})
        return twin

    def write_points(self, rows: slice, points: Floats, expires_at: Floats) -> None:
        self["vectors"][rows], self["expires_at"][rows] = self._metric.vectors(points), expires_at
        if self._metric.spherical:
            self["coords"][rows] = points

    def write_objects(self, name: str, rows: slice, values: Sequence[object] | None) -> None:
        """A column of objects exists once it is used, and holds None in its spare rows."""
        if values is not None:
            if name not in self:
                self[name] = np.empty(self.capacity, object)
            self[name][rows] = np.fromiter(values, object, len(values))

    def keep(self, kept: Indices | Ints, capacity: int) -> None:
        """Move the kept rows to the front, and drop the rest."""
        for name, column in self.items():
            values = column.take(kept, axis=0)
            if len(column) != capacity:
                column = self[name] = np.empty((capacity, *column.shape[1:]), column.dtype)
            elif column.dtype == object:
                column[len(kept) :] = None
            column[: len(kept)] = values

    def coords(self, rows: Indices | Ints) -> Floats:
        return self["coords" if self._metric.spherical else "vectors"].take(rows, axis=0)

    def objects(self, name: str, rows: Indices | Ints) -> list[object]:
        return list(self[name][rows]) if name in self else [None] * len(rows)
