"""The files of batch jobs: a whole file as one array of points, and results as CSV."""

import csv
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from kcenter.arrays import Floats, Ints
from kcenter_service.config.columns import POINT_ROLES, ColumnChoice
from kcenter_service.files.cells import Block, Cells
from kcenter_service.files.errors import FileError, Skipped
from kcenter_service.files.labels import Label
from kcenter_service.files.reader import ByRole, Reader
from kcenter_service.files.table import KeptRows, mixed_column

Labels = dict[str, list[Label]]

_EVERY_COLUMN = "every column"  # as a role
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


@dataclass(frozen=True, eq=False)
class Dataset:
    """A file's rows as points, with their ids and groups if it has them."""

    points: Floats  # (n, d)
    ids: list[Label] | None
    groups: list[Label] | None
    geographic: bool  # the points are longitude and latitude
    columns: dict[str, list[str]]  # the header names taken for each role, and those "ignored"
    skipped: Skipped
    attributes: dict[str, list[Label]]  # each column of the groups, by the name that chose it
    table: dict[str, list[Any]] | None  # with `mixed`, this takes the place of the coordinates
    rows: KeptRows | None


class _PointFile(Reader):
    """Reads a file in which every row is a point, and times mean nothing."""

    roles = POINT_ROLES
    dimension = 0
    allow_missing = False
    mixed_cells: list[list[Cells]] | None = None  # by block and column
    kept: KeptRows | None = None

    def _wanted(self) -> set[int]:
        return self._taken() if self.kept is None else set(self._names)

    def _by_role(self, block: Block) -> ByRole:
        every = [] if self.kept is None else [self._cells(block, c) for c in self._names]
        return super()._by_role(block) | {_EVERY_COLUMN: every}

    def block(self, rows: Ints, by_role: ByRole) -> tuple[Floats, Labels, Labels]:
        """The points, the labels of each role, and those of each column of the groups."""
        points = np.empty((len(rows), 0)) if self.mixed else self._points(by_role)
        labels = {r: self.values(r, parts) for r, parts in by_role.items() if r in ("id", "group")}
        for role, column in labels.items():
            empty = np.array([label is None for label in column])
            by_role[role][0].refuse(empty, "is empty", f"give every row its {role}")
        if self.skipped.allowed:  # a point's place in the array no longer tells its row
            labels.setdefault("id", [f"@{row}" for row in rows.tolist()])
        parts = zip(self._choice.group or (), by_role.get("group", ()), strict=False)
        attributes = {name: self.values("group", [cells]) for name, cells in parts}
        # No row of this block can be refused any more.
        if self.mixed_cells is not None:
            if "coords" not in by_role:
                advice = "name all the columns to compare with {coords}"
                raise FileError("Gower's distance takes no longitude and latitude unasked", advice)
            self.mixed_cells.append([cells.as_text() for cells in by_role["coords"]])
        if self.kept is not None:
            self.kept.add(by_role[_EVERY_COLUMN])
        return points, labels, attributes

    def mixed_table(self) -> dict[str, list[Any]] | None:
        """Only the whole of a column shows whether it holds numbers, times or text."""
        if self.mixed_cells is None:
            return None
        names = self.columns["coords"]
        if len(self.mixed_cells[0]) != len(names) or len(set(names)) < len(names):
            advice = "name each of the columns to compare once, with {coords}"
            raise FileError("a column is repeated, or missing from the first rows", advice)
        columns = zip(names, zip(*self.mixed_cells, strict=True), strict=True)
        return {name: mixed_column(parts, self._numbers, self._choice) for name, parts in columns}

    def _points(self, by_role: ByRole) -> Floats:
        places = [by_role[role][0] for role in ("coords", "lon", "geometry") if role in by_role]
        if len(places) != 1:
            advice = "name its columns with {coords}, or with {lon} and {lat}"
            raise FileError("the position is unclear", advice)
        if "coords" in by_role:
            values, lengths = self.coords(by_role["coords"], self.allow_missing)
        else:
            values, lengths = self.degrees(by_role)
        places[0].refuse(lengths == 0, "is empty, so the row has no position")
        self.dimension = self.dimension or statistics.mode(lengths.tolist())
        problem = f"does not have {self.dimension} coordinates, as other rows do"
        places[0].refuse(lengths != self.dimension, problem)
        return values.reshape(-1, self.dimension)


class _MapFile(_PointFile):
    """Reads places, where a column such as `demand` beside x and y is no coordinate."""

    axes_first = True


class _MixedFile(_PointFile):
    """Reads a table for Gower's distance, which compares dates and categories too."""

    mixed = True


def read_dataset(
    source: Path | bytes,
    choice: ColumnChoice | None = None,
    *,
    allow_missing: bool = False,
    mixed: bool = False,
    keep_rows: bool = False,
    axes_first: bool = False,
) -> Dataset:
    """Every row is a point; times, operations and payloads are ignored.

    An empty id, group or coordinate is an error.
    With `allow_missing`, a coordinate that is empty, `NA`, `NaN`, `null` or `?` is NaN,
    unless it is in degrees. With `mixed`, those columns may also hold text and times, and make a
    `table`. With `keep_rows`, every cell is kept, so that some rows can be written again.
    With `axes_first`, columns that are plainly named as axes are the whole position.
    """
    points: list[Floats] = []
    labels: Labels = {}
    attributes: Labels = {}
    reader = _MixedFile if mixed else _MapFile if axes_first else _PointFile
    with reader(source, choice) as file:
        file.allow_missing = allow_missing
        file.mixed_cells = [] if mixed else None
        file.kept = KeptRows() if keep_rows else None
        for block, block_labels, block_attributes in file.read(file.block):
            points.append(block)
            for role, values in block_labels.items():
                labels.setdefault(role, []).extend(values)
            for name, values in block_attributes.items():
                attributes.setdefault(name, []).extend(values)
    if not points:
        raise FileError("the file has a header but no rows")
    stacked = np.concatenate(points)
    columns = file.columns
    for role, values in labels.items():
        if len(values) < len(stacked):
            raise FileError(f"the first rows have no {columns[role][0]!r}, but later ones do")
    return Dataset(
        points=stacked,
        ids=labels.get("id"),
        groups=labels.get("group"),
        geographic="coords" not in columns,
        columns=columns,
        skipped=file.skipped,
        attributes=attributes,
        table=file.mixed_table(),
        rows=file.kept,
    )


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(out: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would run gets a leading apostrophe. Numbers stay as they are.

    Open `out` with `newline=""`.
    """
    csv.writer(out).writerows(map(_inert, row) for row in chain([header], rows))
