"""Reads columns of times as epoch seconds."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from types import NoneType
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from kcenter.arrays import Floats
from kcenter_service.config.stream import StreamSettings, TimeUnit
from kcenter_service.events.faults import Faults

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIT_BOUNDARIES = np.array([1e11, 1e14, 1e17])
_UNITS = np.array(list(PER_SECOND.values()))
_LONGEST_TEXT = 64

TimeField = Literal["timestamp", "expires_at"]


def floats(values: Sequence[float | str | None]) -> Floats:
    """A column of numbers, with NaN for None. JSON has no NaN of its own."""
    return np.fromiter(values, np.float64, len(values))


def epoch_seconds(numbers: Floats, unit: TimeUnit | None) -> Floats:
    if unit is not None:
        return numbers / PER_SECOND[unit]
    size = np.abs(numbers)
    if not (size >= _UNIT_BOUNDARIES[0]).any():
        return numbers
    per_second: Floats = _UNITS[_UNIT_BOUNDARIES.searchsorted(size, side="right")]
    return numbers / per_second


def _parse(text: str, settings: StreamSettings) -> float:
    try:
        if len(text) > _LONGEST_TEXT or text.replace(".", "").isdigit():
            raise ValueError
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text[:_LONGEST_TEXT]!r} is not ISO 8601, such as 2027-01-31T09:30:00Z; "
            "an epoch number takes no quotes"
        ) from None
    if moment.tzinfo is not None:
        return moment.timestamp()
    if settings.timezone is None:
        if settings.clock == "wall":
            raise ValueError(f"{text!r} has no zone; add one, or set the stream's timezone")
        return moment.replace(tzinfo=UTC).timestamp()
    moment = moment.replace(tzinfo=ZoneInfo(settings.timezone))
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise ValueError(f"{text!r} falls in a clock change in {settings.timezone}; add its offset")
    return moment.timestamp()


def read_times(
    values: list[float | str | None],
    field: TimeField,
    settings: StreamSettings,
    faults: Faults,
) -> Floats:
    """NaN stands for a time that is absent or has a fault."""
    kinds = set(map(type, values))
    if kinds == {NoneType}:
        return np.full(len(values), np.nan)
    if str not in kinds:
        return epoch_seconds(floats(values), settings.time_unit)
    numbers = floats([None if isinstance(value, str) else value for value in values])
    seconds = epoch_seconds(numbers, settings.time_unit)
    for index, value in enumerate(values):
        if isinstance(value, str):
            try:
                never = field == "expires_at" and value.lower() == "never"
                seconds[index] = math.inf if never else _parse(value, settings)
            except ValueError as error:
                faults.add(index, field, str(error))
    return seconds
