"""Gower's distance between the rows of a table, as coordinates under the manhattan metric.

Gower leaves a column out where either row has a gap. That breaks the triangle inequality: a row of
gaps would be near to all others. Here a gap is a value of its own.
"""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from kcenter._fair.frames import categories, column_values, is_gap, named_columns
from kcenter.arrays import Floats, Ints
from kcenter.inputs import as_seconds

MOST_CATEGORIES = 1000  # in one column
MOST_COORDINATES = 250_000_000  # of all the rows together
# Attributes that show a date, a duration, a period and a time of day.
_MARKS_OF_TIME = ("toordinal", "total_seconds", "start_time", "utcoffset")


def gower_coordinates(table: Any) -> Floats:
    """Coordinates whose manhattan distances are the mean, over the columns, of these differences.

    The table is a frame, a mapping of columns, or rows. A *gap* is a missing value.

    - Numbers, dates, times of day, durations, periods and the ranks of an ordered pandas
      categorical differ by a share of their column's range.
    - Text, booleans and other categories differ by 1, unless they are equal.
    - A gap differs from a number by 1/2, plus that number's difference from the middle of the
      range. It differs from text by 1, and from another gap by 0.

    Gower himself skips a column with a gap, but that breaks the triangle inequality.

    A column takes one coordinate for every two labels, and may have 1,000 labels. The whole table
    may come to 250 million coordinates.

    >>> rows = gower_coordinates({"age": [20, 60, None], "job": ["cook", "cook", "nurse"]})
    >>> abs(rows - rows[0]).sum(axis=1).tolist()
    [0.0, 0.5, 1.0]
    """
    columns = named_columns("points", table) or _numbered_columns(table)
    values = [_read(f"column {name!r}", column) for name, column in columns.items()]
    count = len(values[0])
    for name, column in zip(columns, values, strict=True):
        if len(column) != count:
            raise ValueError(f"column {name!r} has {len(column)} values, but the first has {count}")
    if not count:
        raise ValueError("there are no points to choose centres from")
    widths = [_width(column) for column in values]
    if count * sum(widths) > MOST_COORDINATES:
        raise ValueError(
            f"{count:,} rows of {sum(widths):,} coordinates are more than {MOST_COORDINATES:,}; "
            f"column {list(columns)[np.argmax(widths)]!r} takes {max(widths)}, for its many values"
        )
    coordinates = np.zeros((count, sum(widths)))
    parts = np.split(coordinates, np.cumsum(widths)[:-1], axis=1)
    for column, part in zip(values, parts, strict=True):
        if column.dtype == np.float64:
            _place_numbers(column, part)
        else:
            # The ends of the axes are all 1 apart, so each axis holds two categories.
            part[np.arange(count), column.astype(np.int64) // 2] = column % 2 - 0.5
    coordinates /= len(values)
    return coordinates


def _numbered_columns(rows: Any) -> dict[int, Any]:
    array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
    if array.ndim != 2 or not array.shape[1]:
        raise ValueError(
            "points must be a frame, a mapping of columns, or rows of one length; "
            f"got shape {array.shape}"
        )
    if array.dtype.kind == "U" and np.char.isdigit(np.char.replace(array, ".", "")).any():
        raise ValueError(
            "points is an array of text, so its numbers would count as labels; pass a frame, "
            "or an array with dtype=object"
        )
    return dict(enumerate(array.T))


def _read(name: str, column: Any) -> Floats | Ints:
    """Floats, with NaN for a gap; or integers, which number the categories."""
    values = [None if is_gap(value) else value for value in column_values(name, column)]
    if (known := categories(column)) is not None:
        if not column.dtype.ordered:
            return _numbered(name, values)
        ranks = {category: rank for rank, category in enumerate(known)}
        values = [ranks.get(value) for value in values]
    kinds = set(map(type, values)) - {type(None)}
    amounts = {kind for kind in kinds if _is_amount(kind)}
    if not amounts:
        return _numbered(name, values)
    if amounts != kinds:
        odd = next(value for value in values if type(value) in kinds - amounts)
        raise ValueError(f"{name} has numbers, but also {odd!r}; write a gap as None or NaN")
    floats = np.array([np.nan if value is None else _amount(value) for value in values])
    if np.isinf(floats).any():
        raise ValueError(f"{name} is infinite in row {np.isinf(floats).argmax()}")
    return floats


def _is_amount(kind: type) -> bool:
    is_time = any(hasattr(kind, mark) for mark in _MARKS_OF_TIME)
    return is_time or (kind is not bool and issubclass(kind, numbers.Real | Decimal))


def _amount(value: Any) -> float:
    if hasattr(value, "total_seconds"):
        return float(value.total_seconds())
    if hasattr(value, "utcoffset") and not hasattr(value, "toordinal"):  # a time of day
        seconds = 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
        return float(seconds - _amount(value.utcoffset() or 0))
    return float(as_seconds(getattr(value, "start_time", value)))


def _numbered(name: str, values: list[Any]) -> Ints:
    codes: dict[Any, int] = {}
    try:
        numbered = np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)
    except TypeError as error:
        raise ValueError(f"{name} must hold numbers, times or labels: {error}") from None
    if len(codes) > MOST_CATEGORIES:
        raise ValueError(
            f"{name} has {len(codes):,} different labels, and the most is {MOST_CATEGORIES:,}. "
            "Leave it out if it names the rows"
        )
    return numbered


def _width(column: Floats | Ints) -> int:
    if column.dtype == np.float64:
        return 1 + int(np.isnan(column).any())
    return int(column.max()) // 2 + 1


def _place_numbers(column: Floats | Ints, part: Floats) -> None:
    halves = column / 2  # whose range cannot overflow
    low = np.nanmin(halves)
    span = np.nanmax(halves) - low
    gaps = np.isnan(column)
    part[:, 0] = np.where(gaps, 0.5, (halves - low) / span) if span else 0.0
    part[gaps, 1:] = 0.5
