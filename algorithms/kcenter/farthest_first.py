"""Farthest-first traversal (Gonzalez, 1985).

Its radius r is at most twice the optimum, and proves it: the centres and the point farthest from
them are k+1 points pairwise at least r apart, so no k centres reach them all within r/2.
"""

from typing import NamedTuple

import numpy as np

from kcenter.arrays import Floats, Ints
from kcenter.compiled import kernel
from kcenter.distance import on_map, separation
from kcenter.metrics import Metric
from kcenter.scan import gap_on_map, map_axes


class Traversal(NamedTuple):
    centers: Ints  # rows; fewer than k when there are fewer distinct points
    radius: float


@kernel
def _traverse_map(axes: Floats, centers: Ints, gaps: Floats) -> tuple[int, float]:
    """In SIMD lanes. Those find a maximum only among integers, which order as the gaps do."""
    farthest, bits, x, y, z = centers[0], gaps.view(np.int64), axes[0], axes[1], axes[2]
    for count in range(len(centers)):
        centers[count], center = farthest, (x[farthest], y[farthest], z[farthest])
        for row in range(len(gaps)):
            gaps[row] = min(gaps[row], gap_on_map(axes, row, center))
        widest, farthest = 0, len(gaps)
        for row in range(len(gaps)):
            widest = max(widest, bits[row])
        for row in range(len(gaps)):
            farthest = min(farthest, row if bits[row] == widest else len(gaps))
        if widest == 0:
            return count + 1, 0.0
    return len(centers), gaps[farthest]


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
    gaps = np.full(len(vectors), np.inf)
    if on_map(metric.code, vectors):
        count, widest = _traverse_map(map_axes(vectors), centers, gaps)
    else:
        with metric.measuring() as code:
            count, widest = _traverse(code, vectors, centers, gaps)
    return Traversal(centers[:count], metric.distance(widest))
