"""Checks what callers pass in, before any state changes."""

import math
import numbers
import sys
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from kcenter.arrays import AnyArray, Coords, Floats, Id, Ids, Ints
from kcenter.compiled import for_kernels, kernel
from kcenter.metrics import Metric

LARGEST_EPSILON = 100.0


def checked_count(name: str, value: int, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}")
    return int(value)


def checked_epsilon(epsilon: float, least: float = 1e-6) -> float:
    if not isinstance(epsilon, numbers.Real) or not least <= epsilon <= LARGEST_EPSILON:
        raise ValueError(f"epsilon must be from {least:g} to {LARGEST_EPSILON:g}; got {epsilon!r}")
    return float(epsilon)


def checked_seconds(effort: float) -> float:
    if not isinstance(effort, numbers.Real) or not 0 <= effort < math.inf:
        raise ValueError(f"effort must be a number of seconds, at least 0; got {effort!r}")
    return float(effort)


def checked_floats(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"got {array.dtype}")
        if array.dtype.kind == "O" and {str, bytes} & set(map(type, array.flat)):
            raise TypeError("got text")  # which NumPy would parse, ids and postcodes too
        return for_kernels(array, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a regular array of real numbers: {error}") from None


def _rows(points: Any) -> ArrayLike:
    """Unpack a column of vectors, and refuse what NumPy would quietly take for coordinates."""
    if type(points) is np.ndarray and points.dtype.kind == "f":
        return points
    if np.ma.is_masked(points):
        raise ValueError("points has masked values; fill them in, or drop their rows")
    if hasattr(points, "columns") and hasattr(points, "dtypes"):
        for name, dtype in zip(points.columns, points.dtypes, strict=True):
            if str(dtype).lower().startswith(("date", "time", "duration")):
                raise ValueError(f"points has times in column {name!r}; pass only the coordinates")
    if not hasattr(points, "__array__"):
        return cast(ArrayLike, points)
    array = np.asarray(points)
    if array.dtype == object and array.size and array.shape[1:] in ((), (1,)):
        return array.ravel().tolist() if np.ndim(array.flat[0]) else array
    return array


def checked_points(points: ArrayLike, metric: Metric, dimension: int | None) -> Floats:
    return checked_coords(points, metric, dimension).astype(np.float64, copy=False)


def checked_coords(points: ArrayLike, metric: Metric, dimension: int | None) -> Coords:
    """Like `checked_points`, but an array of float32 or float16 comes back as float32."""
    if metric.name == "haversine" and hasattr(points, "columns"):
        first = str(next(iter(points.columns), "")).lower()
        if first in ("lat", "latitude"):
            raise ValueError("points has latitude first, but the order is longitude, latitude")
    rows = _rows(points)
    array: Coords
    if isinstance(rows, np.ndarray) and rows.dtype.char in "ef":
        array = for_kernels(rows, np.float32)
    else:
        array = checked_floats("points", rows)
    if array.ndim in (1, 2) and len(array) == 0:
        return np.empty((0, dimension or 2))
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(
            f"points must have shape (n, d), such as [[x, y]] for one point; got {array.shape}"
        )
    if dimension is not None and array.shape[1] != dimension:
        raise ValueError(f"points have {array.shape[1]} coordinates, earlier ones had {dimension}")
    metric.check(array)
    return array


def _in_order_of(points: Any, name: str, values: Any) -> Any:
    """If both are of pandas, the values go with the points by their index, as pandas has it."""
    if not hasattr(values, "iloc") or not hasattr(points, "iloc"):
        return values
    wanted = points.index
    if values.index.equals(wanted):
        return values
    if not values.index.is_unique or not wanted.isin(values.index).all():
        raise ValueError(
            f"{name} has another index than the points. Align the two, or pass {name}.to_numpy() "
            "to pair them by position"
        )
    return values.reindex(wanted)


def aligned(points: Any, columns: Mapping[str, Any]) -> list[Any]:
    """Each column in the order of the points. If those have no index, the columns' must agree."""
    names = [name for name, column in columns.items() if hasattr(column, "iloc")]
    if not names:
        return list(columns.values())
    for name in () if hasattr(points, "iloc") else names[1:]:
        if not columns[name].index.equals(columns[names[0]].index):
            raise ValueError(
                f"{name} has another index than {names[0]}, and there is no frame of points to "
                f"match them to. Align the two, or pass {name}.to_numpy() to pair them by position"
            )
    return [_in_order_of(points, name, column) for name, column in columns.items()]


def column_names(points: ArrayLike) -> list[str] | None:
    """Those of a data frame, if they are text."""
    if not hasattr(points, "columns"):
        return None
    names = list(points.columns)
    return names if names and all(isinstance(name, str) for name in names) else None


def check_same_columns(names: list[str] | None, earlier: list[str] | None) -> None:
    if names and earlier and names != earlier:
        differences = (pair for pair in zip(names, earlier, strict=True) if pair[0] != pair[1])
        name, expected = next(differences)
        raise ValueError(
            f"points has the column {name!r} where earlier points had {expected!r}. Give the same "
            "columns in the same order, or an array, which has no names"
        )


def _epoch_seconds(moments: Any) -> Any:
    return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def as_seconds(value: Any) -> Any:
    """A date or datetime, of Python, NumPy or pandas, is UTC unless it has a zone."""
    if not isinstance(value, np.datetime64) and not hasattr(value, "isoformat"):
        return value
    if value != value:  # NaT
        return math.nan
    if getattr(value, "tzinfo", None) is not None:
        return cast(Any, value).timestamp()
    return _epoch_seconds(np.datetime64(value, "us"))


def _times(name: str, values: ArrayLike) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind == "O":
        array = np.vectorize(as_seconds, otypes=[object])(array)
    return checked_floats(name, _epoch_seconds(array) if array.dtype.kind == "M" else array)


def _is_duration(value: object) -> bool:
    return isinstance(value, np.timedelta64) or hasattr(value, "total_seconds")


@kernel
def _has_nan(numbers: Floats) -> bool:
    has_nan = False
    for number in numbers:
        has_nan |= number != number
    return has_nan


def checked_expiries(expires_at: ArrayLike, count: int) -> Floats:
    given = np.asarray(expires_at)
    # NaT has the methods of a duration too, and is unequal to itself.
    if given.dtype.kind in "mO" and any(_is_duration(x) and x == x for x in given.flat):
        raise ValueError("expires_at must be a time, not a duration; for a lifetime, pass ttl=")
    times = _times("expires_at", given)
    if times.shape not in ((), (count,)):
        raise ValueError(f"expires_at must be one time or {count}; got shape {times.shape}")
    if _has_nan(times.ravel()):
        raise ValueError("expires_at is missing or NaN; use math.inf for a point that stays")
    return times if times.ndim else np.full(count, times)


def checked_lifetimes(ttl: Any, count: int) -> Floats:
    """In seconds, from numbers or from durations of Python, NumPy or pandas."""
    array = np.asarray(ttl)
    if array.dtype.kind in "USO" and any(isinstance(each, str | bytes) for each in array.flat):
        raise ValueError("ttl must be seconds or a timedelta, not text: for 10 minutes, pass 600")
    if array.dtype.kind == "m" and np.datetime_data(array.dtype)[0] in ("Y", "M"):
        raise ValueError("ttl is in months or years, whose length varies; give it in days")
    if array.dtype == object and all(hasattr(each, "total_seconds") for each in array.flat):
        array = np.vectorize(lambda each: each.total_seconds(), otypes=[float])(array)
    seconds = checked_floats(
        "ttl", array / np.timedelta64(1, "s") if array.dtype.kind == "m" else array
    )
    if seconds.shape not in ((), (count,)):
        raise ValueError(f"ttl must be one lifetime or {count}; got shape {seconds.shape}")
    if not (seconds >= 0).all():
        raise ValueError("ttl is negative, missing or NaN; use math.inf for a point that stays")
    return seconds


def _checked_moment(now: object) -> float:
    time = _times("now", cast(ArrayLike, now))
    if time.ndim or not math.isfinite(time):
        raise ValueError(f"now must be one finite time; got {now!r}")
    return float(time)


def checked_time(now: float | np.datetime64, previous: float) -> float:
    is_finite_number = isinstance(now, (int, float)) and abs(now) <= sys.float_info.max
    time = now if is_finite_number else _checked_moment(now)
    if time < previous:
        raise ValueError(f"time never runs backwards: now is {now}, after {previous}")
    return float(time)


def _checked_id(value: object) -> Id:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    raise ValueError(f"an id must be a string or an integer; got {value!r}")


def checked_ids(ids: Ids, count: int | None = None) -> Ints | list[Id]:
    """An array if all the ids fit one, else a list."""
    if isinstance(ids, (str, bytes)) or not hasattr(ids, "__len__"):
        raise ValueError(f"ids must be a sequence, such as [{ids!r}] for one id")
    if count is not None and len(ids) != count:
        raise ValueError(f"there are {count} points but {len(ids)} ids")
    array: AnyArray | None = np.asarray(ids) if hasattr(ids, "__array__") else None
    if array is not None and array.dtype.kind == "i" and array.ndim == 1:
        return array.astype(np.int64, copy=False)
    values: list[Id] = list(ids) if array is None else array.tolist()
    kinds = set(map(type, values))
    if not kinds <= {int, str}:
        values = [_checked_id(value) for value in values]
        kinds = set(map(type, values))
    try:
        return values if str in kinds else np.fromiter(values, np.int64, len(values))
    except OverflowError:
        return values


def checked_payloads(payloads: Sequence[object] | None, count: int) -> list[object] | None:
    if payloads is None:
        return None
    # Each of these has a length, but iterates over something other than its rows.
    if isinstance(payloads, str | bytes | Mapping) or hasattr(payloads, "columns"):
        raise ValueError(f"payloads must be a list, one per point; got {type(payloads).__name__}")
    if len(payloads) != count:
        raise ValueError(f"there are {count} points but {len(payloads)} payloads")
    return list(payloads)
