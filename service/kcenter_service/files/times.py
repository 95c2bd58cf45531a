"""Times as epoch numbers or ISO 8601 text. Units and zones are the service's to judge."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kcenter_service.config.columns import TimeSpelling
from kcenter_service.files.cells import Cells, as_list
from kcenter_service.files.errors import FileError
from kcenter_service.files.numbers import Numbers

_FIX = "write times as 2024-01-31T08:30:00Z or as epoch numbers"
_NUMBER = r"^[+-]?[\d ,']*(\.\d*|(\.\d{3})+(,\d+)?)?([eE][+-]?\d+)?$"
_SPELLED = re.compile(
    r"(?P<date>.+?)(?:[ T,]+(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_ORDERS = {
    "%d %m %Y": r"^(1[3-9]|[23]\d)[/-]\d\d?[/-]\d{4}",
    "%m %d %Y": r"^\d\d?[/-](1[3-9]|[23]\d)[/-]\d{4}",
}
_CHOSEN_ORDERS = {"day-first": "%d %m %Y", "month-first": "%m %d %Y"}
_DAY_COUNT = r"^[2-6]\d{4}([.,]\d*)?$"  # a spreadsheet's years 1954 to 2091
_SMALL_NUMBER = r"^[+-]?\d{1,6}([.,]\d*)?$"
_DIGITS_OF_A_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6})?$"
_DAY_ZERO = np.datetime64("1899-12-30", "ms")
_LAST_DAY = 2_958_465  # 9999-12-31


class Times:
    """Reads 01/02/2024 or 45322 only when the file or the user shows what it means."""

    def __init__(self, numbers: Numbers, spelling: TimeSpelling | None) -> None:
        self._numbers = numbers
        self._spelling = spelling
        self._orders = {_CHOSEN_ORDERS[spelling]} if spelling in _CHOSEN_ORDERS else set()
        self._numbers_settled = spelling in ("epoch", "spreadsheet")

    def learn(self, cells: Cells) -> None:
        """From all the time columns of a block."""
        if self._spelling not in _CHOSEN_ORDERS:
            self._orders |= {key for key, proof in _ORDERS.items() if cells.matching(proof).size}
        if not self._numbers_settled and (count := cells.matching(_NUMBER).size):
            _refuse_dates_as_numbers(cells, count)
            self._numbers_settled = True

    def read(self, cells: Cells) -> list[Any]:
        with suppress(pa.ArrowInvalid):
            cells.text[:1].cast(pa.float64())  # a cast that fails on every cell is slow
            cells.text.cast(pa.float64())
            return self._numeric(cells)
        numeric = cells.matching(_NUMBER)
        never = cells.matching("(?i)^never$")
        dated = np.delete(np.arange(len(cells.rows)), np.concatenate([numeric, never]))
        values = np.full(len(cells.rows), "never", dtype=object)
        values[numeric] = np.array(self._numeric(cells.only(numeric)), dtype=object)
        values[dated] = np.array(self._dates(cells.only(dated)), dtype=object)
        return list(values.tolist())

    def _numeric(self, cells: Cells) -> list[Any]:
        numbers = self._numbers.read(cells, _FIX)
        if self._spelling != "spreadsheet":
            return as_list(numbers)
        days = numbers.to_numpy(zero_copy_only=False)
        if (beyond := np.flatnonzero((days < 0) | (days >= _LAST_DAY + 1))).size:
            raise cells.error(beyond[0], "is not a spreadsheet's count of days")
        moments = _DAY_ZERO + np.round(days * 86_400_000).astype("timedelta64[ms]")
        return [None if text == "NaT" else text for text in moments.astype(str).tolist()]

    def _dates(self, cells: Cells) -> list[Any]:
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):
                cells.text.cast(pa.timestamp("us", zone))
                return as_list(pc.replace_substring(cells.text, " ", "T"))
        return cells.convert(self._parse)

    def _parse(self, text: str) -> str:
        parts = _SPELLED.fullmatch(" ".join(text.upper().split()))
        assert parts is not None
        day = _date(parts["date"], frozenset(self._orders))
        if parts["hour"] is None:
            return day
        hour = int(parts["hour"])
        if parts["half"] and hour <= 12:
            hour = hour % 12 + (12 if parts["half"] == "PM" else 0)
        iso = f"{day}T{hour:02}{parts['rest']}{re.sub('UTC|GMT', 'Z', parts['zone'] or '')}"
        try:
            datetime.fromisoformat(iso)
        except ValueError:
            raise ValueError(f"is not a time; {_FIX}") from None
        return iso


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
        advice = _FIX + ", and pass {times:epoch} for those"
        raise cells.error(dates[0], "may be a date or an epoch number", advice)


@lru_cache(maxsize=1024)
def _date(text: str, proven: frozenset[str]) -> str:
    orders = ["%d %m %Y"] if "." in text else proven or _ORDERS
    readings = set()
    for form in ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", *orders):
        with suppress(ValueError):
            readings.add(datetime.strptime(re.sub(r"[ ,./-]+", " ", text), form).date())
    if len(readings) > 1:
        raise FileError("is ambiguous", "say which with {times:day-first} or {times:month-first}")
    if not readings:
        raise ValueError(f"is not a time; {_FIX}")
    return readings.pop().isoformat()
