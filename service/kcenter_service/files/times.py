"""Times as epoch numbers or ISO 8601 text. Units and zones are the service's to judge."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kcenter_service.files.cells import Cells, as_list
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


class Times:
    """Reads 01/02/2024 only when other dates in the file show whether the day comes first."""

    def __init__(self, numbers: Numbers) -> None:
        self._numbers = numbers
        self._orders: set[str] = set()

    def learn(self, cells: Cells) -> None:
        self._orders |= {order for order, proof in _ORDERS.items() if cells.matching(proof).size}

    def read(self, cells: Cells) -> list[Any]:
        with suppress(pa.ArrowInvalid):
            cells.text[:1].cast(pa.float64())  # a cast that fails on every cell is slow
            cells.text.cast(pa.float64())
            return as_list(self._numbers.read(cells, _FIX))
        numeric, never = cells.matching(_NUMBER), cells.matching("(?i)^never$")
        dated = np.delete(np.arange(len(cells.rows)), np.concatenate([numeric, never]))
        values = np.full(len(cells.rows), "never", dtype=object)
        values[numeric] = as_list(self._numbers.read(cells.only(numeric), _FIX))
        values[dated] = np.array(self._dates(cells.only(dated)), dtype=object)
        return list(values.tolist())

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


@lru_cache(maxsize=1024)
def _date(text: str, proven: frozenset[str]) -> str:
    orders = ["%d %m %Y"] if "." in text else proven or _ORDERS
    readings = set()
    for form in ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", *orders):
        with suppress(ValueError):
            readings.add(datetime.strptime(re.sub(r"[ ,./-]+", " ", text), form).date())
    if len(readings) > 1:
        raise ValueError(f"is ambiguous, as the day or the month may come first; {_FIX}")
    if not readings:
        raise ValueError(f"is not a time; {_FIX}")
    return readings.pop().isoformat()
