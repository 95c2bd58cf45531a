"""Times as epoch numbers or ISO 8601 text, and lifetimes as seconds.

dateutil reads the dates. It would guess where a date has two readings, so those are settled here.
"""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kcenter_service.config.columns import TTL_UNITS, ColumnChoice
from kcenter_service.config.durations import duration
from kcenter_service.events.times import RepeatedHour, in_zone
from kcenter_service.files.cells import Cells, as_list
from kcenter_service.files.errors import FileError
from kcenter_service.files.numbers import Numbers
from kcenter_service.files.roles import words

_FIX = "write times as 2024-01-31T08:30:00Z or as epoch numbers, or give their {time_format}"
_NUMBER = r"^[+-]?(\d*|\d{1,3}([\p{Zs},']\d{3})+)([.,]\d*|(\.\d{3})+(,\d+)?)?([eE][+-]?\d+)?$"
_DAY_AND_MONTH = re.compile(r"(?:^|[ ,])(\d\d?)([/. -])(\d\d?)[/. -](\d{4}|\d\d)(?![\d:])")
_PROOFS = {
    "day-first": r"^(1[3-9]|[23]\d)[/-]\d\d?[/-]\d{4}",  # 21/05/24 may start with its year
    "month-first": r"^\d\d?[/.-](1[3-9]|[23]\d)[/.-]\d\d",
}
_MINUTES_AND_SECONDS = re.compile(r"^([^:]*\d):([0-5]\d)(?::([0-5]\d))?(?![\d:])")
_MISREAD = re.compile(r"^\d{6}\b|:\d\d.* \d+:\d\d")  # 010224, or two times of day
_MIDNIGHT = r"[T ](00?:00(:00[.0]*)?|12:00(:00)? AM)$"
# A two-digit year is read as one of the hundred years from a first year on.
_FIRST_YEAR = datetime.now().year - 89  # the libraries would read 7/1/62 as 2062
_FIRST_EXPIRY_YEAR = datetime.now().year - 50  # in a row whose timestamp is no date
_MOST_YEARS_EXPIRED = 10  # before the row's timestamp
_NO_YEAR = 1900  # from a format that has none
_DAY_COUNT = r"^[2-6]\d{4}([.,]\d*)?$"  # a spreadsheet's years 1954 to 2091
_SMALL_NUMBER = r"^[+-]?\d{1,6}([.,]\d*)?$"
_DIGITS_OF_A_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}$"
_DAY_ZERO = np.datetime64("1899-12-30", "ms")
_LAST_DAY = 2_958_465  # 9999-12-31


class Times:
    """Reads 01/02/2024 or 45322 only when the file or the user shows what it means."""

    def __init__(self, numbers: Numbers, choice: ColumnChoice) -> None:
        self._numbers = numbers
        self._choice = choice
        self._orders: set[str] = {order for order in _PROOFS if order == choice.times}
        self._numbers_settled = choice.time_format or choice.times in ("epoch", "spreadsheet")

    def learn(self, cells: Cells) -> None:
        """From all the time columns of a block."""
        if self._choice.times not in _PROOFS:
            self._orders |= {key for key, proof in _PROOFS.items() if cells.matching(proof).size}
        if not self._numbers_settled and (count := cells.matching(_NUMBER).size):
            _refuse_dates_as_numbers(cells, count)
            self._numbers_settled = True

    def read_expiries(self, cells: Cells, timestamps: list[Any] | None) -> list[Any]:
        """A two-digit year takes its century from the row's timestamp."""
        if timestamps is None:
            return self.read(cells, _FIRST_EXPIRY_YEAR)
        first_years = np.array(list(map(_first_expiry_year, timestamps)))
        expiries = np.full(len(first_years), None)
        for year in np.unique(first_years).tolist():
            where = first_years == year
            expiries[where] = np.array(self.read(cells.only(where), year), dtype=object)
        return list(expiries.tolist())

    def read(self, cells: Cells, first_year: int = _FIRST_YEAR) -> list[Any]:
        dates = partial(self._dates, first_year=first_year)
        if self._choice.time_format:
            return dates(cells)
        with suppress(pa.ArrowInvalid):
            cells.text[:1].cast(pa.float64())  # a cast that fails on every cell is slow
            cells.text.cast(pa.float64())
            return self._numeric(cells)
        return cells.read_apart(_NUMBER, self._numeric, dates)

    def _numeric(self, cells: Cells) -> list[Any]:
        numbers = self._numbers.read(cells, _FIX)
        if self._choice.times != "spreadsheet":
            return as_list(numbers)
        days = numbers.to_numpy(zero_copy_only=False)
        cells.refuse((days < 0) | (days >= _LAST_DAY + 1), "is not a spreadsheet's count of days")
        moments = _DAY_ZERO + np.round(days * 86_400_000).astype("timedelta64[ms]")
        texts = pa.array(moments.astype(str), pa.string(), mask=np.isnan(days))
        return self._dates(cells._replace(text=texts))

    def _dates(self, cells: Cells, first_year: int = _FIRST_YEAR) -> list[Any]:
        for zone in () if self._choice.timezone or self._choice.time_format else ("UTC", None):
            with suppress(pa.ArrowInvalid):
                cells.text.cast(pa.timestamp("us", zone))
                return as_list(pc.replace_substring(cells.text, " ", "T"))
        return cells.convert(partial(self._iso, first_year), advice=_FIX)

    def _iso(self, first_year: int, text: str) -> str:
        if text.lower() == "never":
            return "never"
        try:
            moment = self._moment(text)
            if moment.year != _NO_YEAR and str(moment.year) not in text:
                moment = moment.replace(year=first_year + (moment.year - first_year) % 100)
        except FileError:
            raise
        except ValueError, ArithmeticError, re.error:
            raise ValueError("is not a time") from None
        if moment.tzinfo is None and self._choice.timezone:
            try:
                moment = in_zone(moment, self._choice.timezone, self._choice.repeated_hour)
            except RepeatedHour as error:
                advice = "say which with {repeated_hour:earlier} or {repeated_hour:later}"
                raise FileError(str(error), advice) from None
        return moment.isoformat()

    def _moment(self, text: str) -> datetime:
        if self._choice.time_format:
            with suppress(ValueError):
                return datetime.strptime(text, self._choice.time_format)
            if text[4:5] != "-":  # another column may well be ISO 8601
                raise ValueError
            return datetime.fromisoformat(text)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        # dateutil is slow, so it is asked once for each hour.
        clock = _MINUTES_AND_SECONDS.match(text)
        if clock is None:
            return _spelled(text, frozenset(self._orders))
        hour = _spelled(f"{clock[1]}:00:00{text[clock.end() :]}", frozenset(self._orders))
        return hour.replace(minute=int(clock[2]), second=int(clock[3] or 0))


def _first_expiry_year(timestamp: object) -> int:
    if isinstance(timestamp, str) and timestamp[:4].isdigit():
        return int(timestamp[:4]) - _MOST_YEARS_EXPIRED
    return _FIRST_EXPIRY_YEAR


@lru_cache(maxsize=1 << 14)
def _spelled(text: str, proven: frozenset[str]) -> datetime:
    if len(text) > 80 or _MISREAD.search(text):
        raise ValueError
    text = re.sub(r"(GMT|UTC)(?=[+-])", " ", text)  # dateutil takes GMT+2 to be west, as POSIX does
    text = re.sub(r"(:\S+ +[+-]\d{4}) [A-Z(+-].*", r"\1", text)  # Go adds a name to the offset
    day = None
    day_first = False
    if not re.match(r"\d{4}", text) and (date := _DAY_AND_MONTH.search(text)):
        orders = proven or ({"day-first"} if date[2] == "." else set())
        if len(orders) != 1 and (date[1] != date[3] or len(date[4]) == 2):
            advice = "say which with {times:day-first}, {times:month-first} or {time_format}"
            raise FileError("is ambiguous", advice)
        day_first = "day-first" in orders
        day = int(date[1] if day_first else date[3])
    moment = dateutil.parser.parse(text, default=datetime.min, dayfirst=day_first, tzinfos=_offset)
    if moment.year == datetime.min.year or day not in (None, moment.day):
        raise ValueError  # it has no year, or dateutil has swapped the day and the month
    return moment


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        advice = "give the zone with {timezone}, and write the name into a {time_format}"
        raise FileError("names its zone by letters, which several zones may share", advice)
    return seconds


def _refuse_dates_as_numbers(cells: Cells, numbers: int) -> None:
    """Ticks from 0 pass through the range of day counts, so one small number outside settles it."""
    days = cells.matching(_DAY_COUNT)
    if days.size and np.isin(cells.matching(_SMALL_NUMBER), days).all():
        raise cells.error(
            days[0],
            "may be a spreadsheet's count of days or an epoch number",
            "say which with {times:spreadsheet} or {times:epoch}",
        )
    if (dates := cells.matching(_DIGITS_OF_A_DATE)).size == numbers:
        form = "%Y%m%d%H%M%S"[: len(cells.text[dates[0]].as_py()) - 2]
        advice = "say which with {time_format:" + form + "} or {times:epoch}"
        raise cells.error(dates[0], "may be a date or an epoch number", advice)


def joined_times(parts: list[Cells]) -> Cells:
    """One column of text from several, such as a date and a time of day."""
    if len(parts) == 1:
        return parts[0].as_text()
    texts: list[Any] = [part.as_text().text for part in parts]
    empty = np.array([text.is_null().to_numpy(zero_copy_only=False) for text in texts])
    for part, gaps in zip(parts, empty & ~empty.all(axis=0), strict=True):
        part.refuse(gaps, "is empty, but the row has other parts of a time")
    texts[0] = pc.replace_substring_regex(texts[0], _MIDNIGHT, "")
    if len(parts) == 2 and pc.all(pc.utf8_is_digit(texts[1])).as_py():
        # As a number, ten past midnight has lost the zeros of 0010.
        longest = pc.max(pc.utf8_length(texts[1])).as_py()
        width = max(longest + longest % 2, 2 if "hour" in words(parts[1].names[0]) else 4)
        texts[1] = pc.utf8_lpad(texts[1], width, "0")
    text: Any = pc.binary_join_element_wise(*texts, pa.scalar(" "))
    return Cells(text, [",".join(part.names[0] for part in parts)], parts[0].rows)


def read_lifetimes(cells: Cells, numbers: Numbers, unit: str | None) -> list[Any]:
    """A bare number is in `unit`, else in the unit that ends the column's name, else in seconds."""
    last_word = "".join(words(cells.names[0])[-1:])
    scale = TTL_UNITS.get(unit or last_word, 1.0)
    if pa.types.is_duration(cells.text.type):
        scale = 1.0
    elif unit is None:
        with suppress(ValueError):
            scale = duration(f"1 {last_word}")

    def bare(cells: Cells) -> list[Any]:
        return as_list(pc.multiply(numbers.read(cells, ""), pa.scalar(scale)))

    return cells.as_text().read_apart(_NUMBER, bare, lambda spelled: spelled.convert(duration))
