"""The files of batch jobs: a whole file as one array of points, and results as CSV."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from kcenter.arrays import Floats
from kcenter_service.config.columns import POINT_ROLES, ColumnChoice
from kcenter_service.files.cells import Cells
from kcenter_service.files.errors import FileError
from kcenter_service.files.labels import Label
from kcenter_service.files.positions import FIX
from kcenter_service.files.reader import ByRole, Reader

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


@dataclass(frozen=True, eq=False)
class Dataset:
    """A file's rows as points, with their ids and groups if it has them."""

    points: Floats  # (n, d)
    ids: list[Label] | None
    groups: list[Label] | None
    geographic: bool  # the points are longitude and latitude
    columns: dict[str, list[str]]  # the header names taken for each role, and those "ignored"


class _PointFile(Reader):
    """Reads a file in which every row is a point, and times mean nothing."""

    roles = POINT_ROLES

    def points(self, by_role: ByRole, dimension: int | None, allow_missing: bool) -> Floats:
        parts = _position_columns(by_role)
        values, lengths = self.positions(parts, allow_missing)
        if not lengths.all():
            raise parts[0].error(int(lengths.argmin()), "is empty", FIX)
        dimension = dimension or int(lengths[0])
        if (odd := np.flatnonzero(lengths != dimension)).size:
            raise parts[0].error(
                odd[0], f"makes {lengths[odd[0]]} coordinates, but earlier rows have {dimension}"
            )
        return values.reshape(-1, dimension)

    def labels(self, role: str, parts: list[Cells]) -> list[Label]:
        labels = self.values(role, parts)
        if None in labels:
            raise parts[0].error(labels.index(None), f"is empty; give every row its {role}")
        return labels


def _position_columns(by_role: ByRole) -> list[Cells]:
    if ("coords" in by_role) == ("lon" in by_role):
        advice = "name its columns with {coords}, or with {lon} and {lat}"
        raise FileError("the position is unclear", advice)
    return by_role.get("coords") or by_role["lon"] + by_role["lat"]


def read_dataset(
    source: Path | bytes, choice: ColumnChoice | None = None, *, allow_missing: bool = False
) -> Dataset:
    """Every row is a point; times, operations and payloads are ignored.

    With `allow_missing`, a coordinate that is empty, `NA`, `NaN`, `null` or `?` is NaN.
    """
    points: list[Floats] = []
    labels: dict[str, list[Label]] = {}
    with _PointFile(source, choice) as file:
        for _, by_role in file.blocks():
            points.append(
                file.points(by_role, points[0].shape[1] if points else None, allow_missing)
            )
            for role in by_role.keys() & {"id", "group"}:
                labels.setdefault(role, []).extend(file.labels(role, by_role[role]))
    if not points:
        raise FileError("the file has a header but no rows")
    stacked = np.concatenate(points)
    columns = file.columns
    for role, values in labels.items():
        if len(values) < len(stacked):
            raise FileError(f"the first rows have no {columns[role][0]!r}, but later ones do")
    return Dataset(stacked, labels.get("id"), labels.get("group"), "lon" in columns, columns)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(out: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would run gets a leading apostrophe. Numbers stay as they are.

    Open `out` with `newline=""`.
    """
    csv.writer(out).writerows(map(_inert, row) for row in chain([header], rows))
