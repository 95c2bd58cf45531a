"""Points as columns of arrays, with spare rows at the end. Both modes store theirs this way."""

from collections.abc import Sequence
from functools import lru_cache
from operator import length_hint

import numpy as np

from kcenter._distance import float32
from kcenter.arrays import AnyArray, Coords, Floats, Indices, Ints
from kcenter.compiled import kernel
from kcenter.metrics import Float32Metric, Metric

_OBJECT_OVERHEAD_BYTES = 52  # between that of `bytes` and that of `str`, as allocated
_CONVERTED_ROWS = 1024
_UNSIGNED = {1: np.uint8, 4: np.uint32, 8: np.uint64}  # so that few kernels move all columns


@lru_cache(maxsize=256)
def _record_type(fields: tuple[tuple[str, np.dtype, tuple[int, ...]], ...]) -> np.dtype:
    """Shared, because it takes more memory than a few records do."""
    return np.dtype(list(fields))


def point_bytes(metric: Metric, dimension: int) -> int:
    """What a row takes in the columns that every point has."""
    coords = dimension if metric.loses_coords else 0
    return 8 * (metric.axis_count(dimension) + coords + 1)


@kernel
def _move_up(numbers: AnyArray, kept: Ints) -> None:
    for new in range(len(kept)):
        numbers[new] = numbers[np.uint64(kept[new])]


@kernel
def _move_rows_up(table: Floats, kept: Ints) -> None:
    for new in range(len(kept)):
        old = np.uint64(kept[new])
        for axis in range(table.shape[1]):
            table[new, axis] = table[old, axis]


def _close_up(column: AnyArray, kept: Ints) -> None:
    """Move the kept rows, which must ascend, to the front of their own column."""
    if column.dtype == object:
        column[: len(kept)] = column.take(kept)
        column[len(kept) :] = None
    elif column.ndim == 2:
        _move_rows_up(column, kept)
    else:
        _move_up(column.view(_UNSIGNED[column.itemsize]), kept)


class Columns(dict[str, AnyArray]):
    """Stores points as named columns: `vectors`, `expires_at` and any others.

    Where the vectors lose them, `coords` has the positions as they were given.
    """

    def __init__(self, metric: Metric, dimension: int, **others: type) -> None:
        super().__init__({name: np.empty(0, dtype) for name, dtype in others.items()})
        self.metric = metric
        self.dimension = dimension
        self.row_bytes = point_bytes(metric, dimension) + sum(c.itemsize for c in self.values())
        self.object_bytes = 0
        self["vectors"] = np.empty((0, metric.axis_count(dimension)))
        self["expires_at"] = np.empty(0)
        if metric.loses_coords:
            self["coords"] = np.empty((0, dimension))

    @property
    def capacity(self) -> int:
        return len(self["expires_at"])

    @property
    def nbytes(self) -> int:
        """An object counts by its length, which is right for the text that a service stores."""
        return self.capacity * self.row_bytes + self.object_bytes

    def add(self, name: str, column: AnyArray) -> None:
        self[name] = column
        self.row_bytes += column.itemsize

    def records(self, count: int) -> AnyArray:
        """A copy of the first rows, in one array with a field for each column."""
        fields = tuple((name, column.dtype, column.shape[1:]) for name, column in self.items())
        records = np.empty(count, _record_type(fields))
        for name, column in self.items():
            records[name] = column[:count]
        return records

    def load(self, records: AnyArray) -> None:
        """Replace all rows by a copy of what `records` gave."""
        for name in records.dtype.names or ():
            if name in self:
                self[name] = records[name].copy()
            else:
                self.add(name, records[name].copy())

    def view(self) -> Columns:
        """The same arrays, in a mapping of their own."""
        twin = Columns.__new__(Columns)
        twin.update(self)
        vars(twin).update(vars(self))
        return twin

    def write_points(self, rows: slice, points: Coords, expires_at: Floats) -> None:
        self.metric.write_vectors(points, self["vectors"][rows])
        self["expires_at"][rows] = expires_at
        if "coords" in self:
            self["coords"][rows] = points

    def convert_to_float64(self, count: int) -> None:
        """Hold the first rows, and all later ones, as float64 rather than float32."""
        old_metric = self.metric
        assert isinstance(old_metric, Float32Metric)
        old = self["vectors"]
        self.metric = old_metric.plain
        self.row_bytes -= point_bytes(old_metric, self.dimension)
        self.row_bytes += point_bytes(self.metric, self.dimension)
        self["vectors"] = np.empty((self.capacity, self.dimension))
        if self.metric.loses_coords:
            self["coords"] = np.empty((self.capacity, self.dimension))
        for start in range(0, count, _CONVERTED_ROWS):
            rows = slice(start, min(count, start + _CONVERTED_ROWS))
            self.write_points(rows, old_metric.coords(old[rows]), self["expires_at"][rows])

    def write_objects(self, name: str, rows: slice, values: Sequence[object] | None) -> None:
        """A column of objects exists once it is used, and holds None in its spare rows."""
        if values is not None:
            if name not in self:
                self.add(name, np.empty(self.capacity, object))
                self.add(f"{name}_bytes", np.zeros(self.capacity, np.uint32))
            self[name][rows] = np.fromiter(values, object, len(values))
            sizes = np.fromiter(map(length_hint, values), np.int64, len(values))
            sizes[sizes > 0] += _OBJECT_OVERHEAD_BYTES
            self[f"{name}_bytes"][rows] = sizes
            self.object_bytes += int(sizes.sum())

    def clear_objects(self, name: str, rows: Ints) -> None:
        if name in self:
            self.object_bytes -= int(self[f"{name}_bytes"][rows].sum())
            self[f"{name}_bytes"][rows] = 0
            self[name][rows] = None

    def keep(self, kept: Indices | Ints, capacity: int, in_place: bool = False) -> None:
        """Move the kept rows to the front, and drop the rest. In place, they must ascend."""
        self.object_bytes = 0
        count = len(kept)
        for name, old in self.items():
            column = old
            if len(old) != capacity or not in_place:
                column = self[name] = np.empty((capacity, *old.shape[1:]), old.dtype)
                old.take(kept, axis=0, out=column[:count], mode="clip")
            else:
                _close_up(column, kept.astype(np.int64, copy=False))
            if name.endswith("_bytes"):
                column[count:] = 0
                self.object_bytes += int(column[:count].sum())

    def coords(self, rows: Indices | Ints) -> Floats:
        if "coords" in self:
            return self["coords"].take(rows, axis=0)
        return self.metric.coords(self["vectors"].take(rows, axis=0))

    def coords_as_held(self, rows: Indices | Ints) -> Coords:
        """As float32, if that is how they are held."""
        if isinstance(self.metric, Float32Metric):
            return float32.coordinates(self["vectors"], self.dimension)[rows]
        return self.coords(rows)

    def plain_vectors(self, rows: Indices | Ints) -> Floats:
        """Vectors that are plain numbers, for those who compute with their axes."""
        if isinstance(self.metric, Float32Metric):
            return self.metric.plain.vectors(self.coords_as_held(rows))
        return self["vectors"].take(rows, axis=0)

    def objects(self, name: str, rows: Indices | Ints) -> list[object]:
        return list(self[name][rows]) if name in self else [None] * len(rows)
