"""Farthest-first traversal (Gonzalez, 1985).

Its radius r is at most twice the optimum, and proves it: the centres and the point farthest from
them are k+1 points pairwise at least r apart, so no k centres reach them all within r/2.
"""

from typing import NamedTuple

import numpy as np

from kcenter.arrays import Floats, Ints
from kcenter.compiled import kernel
from kcenter.distance import separation
from kcenter.metrics import Metric


class Traversal(NamedTuple):
    centers: Ints  # rows; fewer than k when there are fewer distinct points
    radius: float


@kernel
def _traverse(metric: int, vectors: Floats, centers: Ints, gaps: Floats) -> tuple[int, float]:
    farthest, widest = centers[0], 0.0
    for count in range(len(centers)):
        center = centers[count] = farthest
        gaps[center] = widest = 0.0
        for row in range(len(vectors)):
            gap = gaps[row] = min(gaps[row], separation(metric, vectors, center, vectors, row))
            if gap > widest:
                farthest, widest = row, gap
        if widest == 0:
            return count + 1, widest
    return len(centers), widest


def farthest_first(metric: Metric, vectors: Floats, k: int, first: int = 0) -> Traversal:
    """Choose up to k of the vectors, beginning with row `first`."""
    centers = np.full(min(k, len(vectors)), first, np.int64)
    with metric.measuring() as code:
        count, widest = _traverse(code, vectors, centers, np.full(len(vectors), np.inf))
    return Traversal(centers[:count], metric.distance(widest))
