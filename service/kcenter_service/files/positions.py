"""Positions, from a column for each coordinate or from one column of lists."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kcenter.arrays import Floats, Ints
from kcenter_service.files.cells import Cells, Form, is_list, without
from kcenter_service.files.errors import NAME_THE_POSITION
from kcenter_service.files.numbers import Numbers

FIX = f"give a number, {NAME_THE_POSITION}"
_MISSING = pa.array(["na", "n/a", "#n/a", "nan", "null", "none", "?"])


class Positions(NamedTuple):
    """The coordinates of a block's rows, which may differ in length."""

    values: Floats  # row after row
    lengths: Ints  # of each row; 0 where it has no position

    def as_lists(self) -> list[list[float] | None]:
        values = self.values.tolist()
        ends = self.lengths.cumsum().tolist()
        return [values[start:end] or None for start, end in pairwise([0, *ends])]


def holds_lists(cells: Cells) -> bool:
    if cells.form is Form.TYPED:
        return is_list(cells.text)
    return bool(pc.any(pc.starts_with(cells.text, "[")).as_py())


def read_positions(parts: Sequence[Cells], numbers: Numbers, allow_missing: bool) -> Positions:
    """With `allow_missing` an empty coordinate is NaN. Without, a row has all or none."""
    if len(parts) == 1 and holds_lists(parts[0]):
        cells, lengths = _items(parts[0])
        values = _floats([cells], Numbers(","), allow_missing, advice="")
        if not allow_missing:
            cells.refuse(np.isnan(values), "is not a finite number")
        return Positions(values, lengths)
    table = _floats(parts, numbers, allow_missing, FIX).reshape(len(parts), -1).T
    empty = np.zeros(table.shape, bool) if allow_missing else np.isnan(table)
    absent = np.count_nonzero(empty, axis=1) == len(parts)
    if (holes := empty & ~absent[:, None]).any():
        cells = Cells.joined([part.as_text() for part in parts])
        cells.refuse(holes.T.ravel(), "is empty, but the row has other coordinates", FIX)
    return Positions(table[~absent].ravel(), np.where(absent, 0, len(parts)))


def _items(cells: Cells) -> tuple[Cells, Ints]:
    """The items of a column of lists, end to end, and the length of each list."""
    lists: Any = cells.text
    if cells.form is not Form.TYPED:
        odd = cells.matching(r"^[^\[]|[^\]]$")
        cells.refuse(odd, "is not a list such as [1.5, 2], as the others are")
        inner = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(cells.text, 1, -1))
        if pc.any(empty := pc.equal(inner, pa.scalar(""))).as_py():  # [] would split into one item
            inner = without(inner, empty)
        lists = pc.split_pattern(pc.replace_substring(inner, '"', ""), ",")
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    rows = cells.rows.repeat(lengths)
    return Cells(lists.flatten(), cells.names, rows, Form.TYPED, are_items=True), lengths


def _floats(parts: Sequence[Cells], numbers: Numbers, allow_missing: bool, advice: str) -> Floats:
    """The columns end to end, with NaN for an empty cell."""
    if all(pa.types.is_floating(p.text.type) or pa.types.is_integer(p.text.type) for p in parts):
        values = np.concatenate([p.text.to_numpy(zero_copy_only=False) for p in parts], dtype=float)
        if not np.isinf(values).any():
            return values
    cells = Cells.joined([part.as_text() for part in parts])
    if allow_missing:
        cells = without_gaps(cells)
    return numbers.read(cells, advice).to_numpy(zero_copy_only=False)


def without_gaps(cells: Cells) -> Cells:
    """The usual words for a missing value become empty cells."""
    missing = pc.is_in(pc.ascii_lower(cells.text), _MISSING)
    return cells._replace(text=without(cells.text, missing))
