"""The clock that follows events' own timestamps."""

import math
from typing import NamedTuple

import numpy as np

from kcenter.arrays import Floats, Mask
from kcenter_service.events.faults import Faults

# A stream whose timestamps are this far behind its records' times is replaying the past.
REPLAY_LAG_S = 24 * 3600.0


class EventClock(NamedTuple):
    now: float = -math.inf
    latest_stamp: float = -math.inf  # among the timestamps that events gave themselves

    def refuse_jumps(
        self, stamps: Floats, needy: Mask, record_times: Floats, faults: Faults
    ) -> None:
        """In a replay, reject the events that would take the record's time for want of their own.

        One misspelt field would otherwise move the clock to the present, and expire everything.
        """
        if not (needy := needy & np.isnan(stamps)).any():
            return
        stamps = stamps.copy()
        stamps[list(faults)] = np.nan
        latest = np.fmax.accumulate(np.fmax(stamps, self.latest_stamp))
        replaying = (latest > -math.inf) & (latest < record_times - REPLAY_LAG_S)
        faults.add_where(needy & replaying, "timestamp", "is missing, but the stream is a replay")

    def run(self, timestamps: Floats, stamps: Floats) -> tuple[Floats, "EventClock"]:
        """The time at each valid event, and the clock after them."""
        times = np.maximum.accumulate(np.maximum(timestamps, self.now))
        latest_stamp = np.fmax.reduce(stamps, initial=self.latest_stamp)
        return times, EventClock(float(times.max(initial=self.now)), float(latest_stamp))
