"""Checks what callers pass in, before any state changes."""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from kcenter.arrays import Floats
from kcenter.metrics import Metric

SMALLEST_EPSILON = 1e-6
LARGEST_EPSILON = 100.0


def checked_count(name: str, value: int, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}")
    return int(value)


def checked_epsilon(epsilon: float) -> float:
    if not isinstance(epsilon, numbers.Real) or not SMALLEST_EPSILON <= epsilon <= LARGEST_EPSILON:
        raise ValueError(
            f"epsilon must be from {SMALLEST_EPSILON:g} to {LARGEST_EPSILON:g}; got {epsilon!r}"
        )
    return float(epsilon)


def _floats(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"got {array.dtype}")
        # Kernels are compiled for one layout; any other would compile them again.
        return np.require(array, np.float64, ["C", "W", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a regular array of real numbers: {error}") from None


def checked_points(points: ArrayLike, metric: Metric, dimension: int | None) -> Floats:
    array = _floats("points", points)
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


def _times(name: str, values: ArrayLike) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind == "M":
        array = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return _floats(name, array)


def checked_expiries(expires_at: ArrayLike, count: int) -> Floats:
    times = _times("expires_at", expires_at)
    if times.shape not in ((), (count,)):
        raise ValueError(f"expires_at must be one time or {count}; got shape {times.shape}")
    if np.isnan(times).any():
        raise ValueError("expires_at is missing or NaN; use math.inf for a point that stays")
    return times if times.ndim else np.full(count, times)


def checked_time(now: float | np.datetime64, previous: float) -> float:
    time = _times("now", now)
    if time.ndim or not math.isfinite(time):
        raise ValueError(f"now must be one finite time; got {now!r}")
    if time < previous:
        raise ValueError(f"time never runs backwards: now is {now}, after {previous}")
    return float(time)
