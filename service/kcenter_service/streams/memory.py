"""The memory budget. It counts what the streams hold, which unlike a process's size can fall."""

import time
from enum import IntEnum

_CROWDED_SHARE = 0.9
_NEWS_LASTS_S = 3


class Pressure(IntEnum):
    NONE = 0
    CROWDED = 1  # requests may add no points
    FULL = 2  # nor are other producers' points read


class Memory:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.used = 0
        self._by_stream: dict[str, int] = {}
        self._heard_at = dict.fromkeys(Pressure, -float("inf"))

    def count(self, stream: str, size: int) -> None:
        self.used += size - self._by_stream.pop(stream, 0)
        if size:
            self._by_stream[stream] = size

    @property
    def own_pressure(self) -> Pressure:
        return Pressure((self.used > _CROWDED_SHARE * self.budget) + (self.used > self.budget))

    def hear(self, pressure: Pressure) -> None:
        """Of another replica, which any new point may have to reach."""
        self._heard_at[pressure] = time.monotonic()

    @property
    def pressure(self) -> Pressure:
        since = time.monotonic() - _NEWS_LASTS_S
        return max([self.own_pressure, *(p for p in Pressure if self._heard_at[p] > since)])

    @property
    def complaint(self) -> str:
        cause = "another replica's memory budget is full"
        if self.own_pressure:
            cause = f"the memory budget is full ({self.used:,} of {self.budget:,} bytes)"
        return f"{cause}; raise memory_budget if this lasts"
