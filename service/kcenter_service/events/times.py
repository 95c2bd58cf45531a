"""Times as events spell them, and the clock that follows them.

A decoder does not know a stream's settings. So it gives each time as a number and its `Spelling`,
and the stream turns those into epoch seconds with its own `time_unit` and `timezone`.
"""

import math
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from kcenter.arrays import Codes, Floats, Mask
from kcenter_service.config.stream import StreamSettings, TimeUnit
from kcenter_service.events.schema import Faults

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# A stream whose timestamps are this far behind its records' times is replaying the past.
REPLAY_LAG_S = 24 * 3600.0

_UNIT_BOUNDARIES = np.array([1e11, 1e14, 1e17])
_UNITS = np.array(list(PER_SECOND.values()))
_LAST_TIME = 253_402_387_200.0  # the end of the year 9999, in any zone
_YEAR_S = 365.25 * 24 * 3600
_LONGEST_TEXT = 64
_EPOCH = datetime(1970, 1, 1)

TimeField = Literal["timestamp", "expires_at"]


class Spelling(IntEnum):
    """What the number that stands for a time means."""

    EPOCH_NUMBER = 0  # in the stream's time_unit, or else in the unit that its size suggests
    UTC_SECONDS = 1
    LOCAL_SECONDS = 2  # a time without a zone, counted as if it were UTC


def parse_time(text: str, field: TimeField) -> tuple[float, Spelling]:
    """Raises ValueError, saying how to write it."""
    if field == "expires_at" and text.lower() == "never":
        return math.inf, Spelling.UTC_SECONDS
    try:
        if len(text) > _LONGEST_TEXT or text.replace(".", "").isdigit():
            raise ValueError
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text[:_LONGEST_TEXT]!r} is not ISO 8601, such as 2027-01-31T09:30:00Z; "
            "an epoch number takes no quotes"
        ) from None
    if moment.tzinfo is None:
        return moment.replace(tzinfo=UTC).timestamp(), Spelling.LOCAL_SECONDS
    return moment.timestamp(), Spelling.UTC_SECONDS


def spell_time(number: float, spelling: int) -> float | str:
    """As JSON would have it."""
    if number == math.inf:
        return "never"
    if spelling == Spelling.EPOCH_NUMBER:
        return number
    try:
        text = (_EPOCH + timedelta(seconds=number)).isoformat()
    except OverflowError:
        return number
    return f"{text}Z" if spelling == Spelling.UTC_SECONDS else text


def _from_epoch_numbers(numbers: Floats, unit: TimeUnit | None) -> Floats:
    if unit is not None:
        return numbers / PER_SECOND[unit]
    size = np.abs(numbers)
    if not (size >= _UNIT_BOUNDARIES[0]).any():
        return numbers
    per_second: Floats = _UNITS[_UNIT_BOUNDARIES.searchsorted(size, side="right")]
    return numbers / per_second


def far_expiries(expiries: Floats, numbers: Floats, timestamps: Floats) -> Floats:
    """Mends the expiries whose size gave them too small a unit.

    The year 9999, which stands for "never", has as many digits in seconds as 1978 has in
    milliseconds. An event from after 1978 cannot mean the latter.
    """
    overlap = _LAST_TIME / 1000
    far = (numbers >= _UNIT_BOUNDARIES[0]) & (expiries <= overlap) & (timestamps > overlap)
    return np.where(far, expiries * 1000, expiries)


def are_times(lifetimes: Floats, timestamps: Floats) -> Mask:
    """Which lifetimes are epoch times near their events' own, as a `ttl` is in DynamoDB."""
    near = np.abs(_from_epoch_numbers(lifetimes, None) - timestamps) < 2 * _YEAR_S
    return near & (timestamps > 10 * _YEAR_S)


class RepeatedHour(ValueError):
    """A local time came twice, because the clocks went back."""


def in_zone(local: datetime, zone: str, repeated: str | None = None) -> datetime:
    """`repeated` picks the "earlier" or the "later" of a time that came twice."""
    earlier = local.replace(tzinfo=ZoneInfo(zone))
    later = earlier.replace(fold=1)
    if earlier.timestamp() > later.timestamp():
        raise ValueError(f"is skipped by a clock change in {zone}")
    if earlier.timestamp() < later.timestamp() and repeated is None:
        raise RepeatedHour(f"is repeated by a clock change in {zone}")
    return later if repeated == "later" else earlier


def _from_local(seconds: float, zone: str | None) -> float:
    local = _EPOCH + timedelta(seconds=seconds)
    if zone is None:
        raise ValueError(f"'{local}' has no zone; add one, or set the stream's timezone")
    try:
        return in_zone(local, zone).timestamp()
    except ValueError as error:
        raise ValueError(f"'{local}' {error}; add its offset") from None


def epoch_seconds(
    numbers: Floats,
    spellings: Codes | None,
    field: TimeField,
    settings: StreamSettings,
    faults: Faults,
) -> Floats:
    """NaN stands for a time that is absent or has a fault."""
    seconds = _from_epoch_numbers(numbers, settings.time_unit)
    if spellings is None:
        return seconds
    seconds = np.where(spellings == Spelling.EPOCH_NUMBER, seconds, numbers)
    if settings.timezone is None and settings.clock == "event":  # local times count as UTC
        return seconds
    local = (spellings == Spelling.LOCAL_SECONDS) & ~np.isnan(numbers)
    for index in np.flatnonzero(local).tolist():
        try:
            seconds[index] = _from_local(numbers[index], settings.timezone)
        except (ValueError, OverflowError) as error:
            faults.add(index, field, str(error))
            seconds[index] = np.nan
    return seconds


class EventClock(NamedTuple):
    """The time of one source of a stream, as far as its events' own timestamps have brought it."""

    now: float = -math.inf
    latest_stamp: float = -math.inf  # among the timestamps that events gave themselves

    def is_replay(self, stamps: Floats, record_times: Floats) -> Mask:
        """For each event, whether the timestamps so far are long before its record's time."""
        latest = np.fmax.accumulate(np.fmax(stamps, self.latest_stamp))
        replaying: Mask = (latest > -math.inf) & (latest < record_times - REPLAY_LAG_S)
        return replaying

    def run(self, timestamps: Floats, stamps: Floats) -> tuple[Floats, EventClock]:
        """The time at each event, and the clock after them."""
        times = np.fmax.accumulate(np.fmax(timestamps, self.now))
        latest_stamp = np.fmax.reduce(stamps, initial=self.latest_stamp)
        return times, EventClock(float(times.max(initial=self.now)), float(latest_stamp))
