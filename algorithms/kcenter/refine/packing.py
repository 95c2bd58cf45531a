"""A lower bound that is tighter than the ladder's, for when there is time.

Every point needs a centre within the radius. If the balls of radius r around more than k points
share no live point, then k centres cannot serve them all, and the best radius is above r.
"""

from collections.abc import Callable

import numpy as np

from kcenter.arrays import Floats
from kcenter.farthest_first import farthest_first
from kcenter.metrics import ROUNDING_MARGIN, Metric
from kcenter.scan import Block, map_axes, measure

_ANCHORS_PER_CENTER = 4
_BISECTIONS = 8


def scans_needed(k: int) -> int:
    """Passes over the points before the first bound is known."""
    return 4 * _ANCHORS_PER_CENTER * k


def packing_bound(
    metric: Metric, vectors: Floats, k: int, low: float, high: float, in_time: Callable[[], bool]
) -> float:
    """The largest radius between `low` and `high` that a packing refutes, or `low`."""
    anchors = farthest_first(metric, vectors, _ANCHORS_PER_CENTER * k).centers.tolist()
    block = Block(
        np.arange(len(vectors), dtype=np.int32), map_axes(vectors), np.empty(len(vectors))
    )

    def ball(anchor: int, radius: float) -> np.ndarray:
        with metric.measuring() as code:
            measure(code, block, len(vectors), vectors, anchor)
        return block.gaps <= metric.separation(radius)

    anchors.sort(key=lambda anchor: np.count_nonzero(ball(anchor, (low + high) / 2)))
    for _ in range(_BISECTIONS):
        trial, taken, packed = (low + high) / 2, np.zeros(len(vectors), bool), 0
        for anchor in anchors:
            if packed > k or not in_time():
                break
            if not (taken & (members := ball(anchor, trial))).any():
                taken |= members
                packed += 1
        low, high = (trial * (1 - ROUNDING_MARGIN), high) if packed > k else (low, trial)
    return low
