"""What became of events and changes of settings, for the metrics and the request that waits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kcenter.arrays import Codes
from kcenter.partitioned import Outcome

# An event's outcome is an index into this list: the library's outcomes, then the service's.
OUTCOMES = [*(outcome.name.lower() for outcome in Outcome), "expired_on_arrival", "rejected"]
EXPIRED_ON_ARRIVAL = OUTCOMES.index("expired_on_arrival")
REJECTED = OUTCOMES.index("rejected")
_NO_EVENTS = np.empty(0, np.uint8)


class WriteResult(NamedTuple):
    """What became of one stream's share of a record that a request wrote."""

    request: str
    offset: int
    stream: str
    # For events: the outcome of each, and the reason for each rejection, by the event's index.
    outcomes: Codes = _NO_EVENTS
    faults: Mapping[int, str] = {}
    # For settings: whether they created the stream, or why they were refused.
    created: bool = False
    refusal: str | None = None


def tally(outcomes: Codes) -> dict[str, int]:
    """How many events had each outcome, by its name."""
    counts = zip(OUTCOMES, np.bincount(outcomes).tolist(), strict=False)
    return {outcome: count for outcome, count in counts if count}
