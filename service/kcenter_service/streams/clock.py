"""A stream's time: the present on the wall clock, and the event clocks of its sources."""

import math
from typing import NamedTuple

from kcenter_service.events.validate import Clocks

# The history is exact up to this length. Beyond it, its entries are at least this far apart.
_EXACT_HISTORY_LENGTH = 16
_HISTORY_STEP_S = 0.25


class Present(NamedTuple):
    """The moment to which a stream is brought before it is asked."""

    wall: float
    watermark: float  # no event that is yet to come was written before this
    offsets: dict[int, int]
    # Only for a suspended stream: none of its waiting renewals was written before this.
    no_renewals_before: float | None = None

    @property
    def is_suspended(self) -> bool:
        return self.no_renewals_before is not None

    @property
    def expired_by(self) -> float:
        """On the wall clock, nothing can bring back a point that has expired by this time."""
        return min(self.wall, max(self.watermark, self.no_renewals_before or 0.0))


class EventClocks:
    """The event clock of each source of a stream, as it is now and as it was lately.

    The past matters because a renewal on another partition may be read late. A point is gone for
    good only if it had expired by the clocks as they stood at the watermark.
    """

    __slots__ = ("_history", "current")

    def __init__(self) -> None:
        self.current: Clocks = {}  # replaced, never changed, so a checkpoint may share it
        self._history: list[tuple[float, Clocks]] = []  # with the record time of each

    @property
    def now(self) -> float:
        """The stream's time, which is that of the source that is furthest ahead."""
        return max((clock.now for clock in self.current.values()), default=-math.inf)

    def set(self, clocks: Clocks, record_time: float) -> None:
        self.current = clocks
        history = self._history
        is_long = len(history) > _EXACT_HISTORY_LENGTH
        if is_long and record_time - history[-2][0] < _HISTORY_STEP_S:
            history.pop()
        history.append((record_time, clocks))

    def forget_before(self, watermark: float) -> Clocks:
        """Drop the history before that record time, and return the clocks as they were then."""
        history = self._history
        while len(history) > 1 and history[1][0] <= watermark:
            del history[0]
        return history[0][1] if history and history[0][0] <= watermark else {}
