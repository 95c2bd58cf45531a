"""Farthest-first traversal (Gonzalez, 1985).

Its radius r is at most twice the optimum, and proves it: the centres and the point farthest from
them are k+1 points pairwise at least r apart, so no k centres reach them all within r/2.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kcenter._distance.interruption import is_set
from kcenter._distance.scan import PART_ROWS, Block, measure, measure_part, whole_block
from kcenter.arrays import Codes, Floats, Ints
from kcenter.compiled import kernel
from kcenter.metrics import Metric


class Traversal(NamedTuple):
    """The centres that farthest-first chose, and their radius."""

    centers: Ints  # rows; fewer than k when there are fewer distinct points
    radius: float


@kernel
def _add_center(metric: int, vectors: Floats, block: Block, gaps: Floats, center: int) -> int:
    """Narrow every row's gap, and return the farthest row.

    SIMD lanes find a maximum only among integers, which order as the gaps do.
    """
    bits = gaps.view(np.int64)
    scanned = block.gaps.view(np.int64)
    widest = -1
    widest_part = 0
    gaps[center] = 0.0
    for start in range(0, len(gaps), PART_ROWS):
        stop = min(len(gaps), start + PART_ROWS)
        widest_here = 0
        measure_part(metric, block, start, stop, vectors, center)
        for row in range(np.uint64(start), np.uint64(stop)):
            narrowed = bits[row] = min(bits[row], scanned[row])
            widest_here = max(widest_here, narrowed)
        if widest_here > widest:
            widest = widest_here
            widest_part = start
    block.gaps[center] = 0.0  # whatever a user's function says
    part = bits[widest_part : widest_part + PART_ROWS]
    first = len(part) - 1
    for i in range(len(part)):
        first = min(first, i if part[i] == widest else len(part))
    return widest_part + first


@kernel
def _traverse(
    metric: int, vectors: Floats, block: Block, gaps: Floats, centers: Ints, stop: Codes
) -> tuple[int, float]:
    farthest = centers[0]
    for count in range(len(centers)):
        centers[count] = farthest
        farthest = _add_center(metric, vectors, block, gaps, farthest)
        if gaps[farthest] == 0 or is_set(stop):
            return count + 1, 0.0
    return len(centers), gaps[farthest]


def farthest_first(metric: Metric, vectors: Floats, k: int, first: int = 0) -> Traversal:
    """Choose up to k of the vectors, beginning with row `first`."""
    centers = np.full(min(k, len(vectors)), first, np.int64)
    block = whole_block(metric.code, vectors, k)
    gaps = np.full(len(vectors), np.inf)
    stop = metric.interruption.current_flag
    with metric as code:
        count, widest = _traverse(code, vectors, block, gaps, centers, stop)
    return Traversal(centers[:count], metric.distance(widest))


class Coverage:
    """Runs farthest-first a centre at a time, for callers that read scans or choose centres.

    `gaps` has each row's separation from its nearest centre, and `scanned` from the latest one.
    """

    def __init__(self, metric: Metric, vectors: Floats, scans: int) -> None:
        self.metric = metric
        self._vectors = vectors
        self._block = whole_block(metric.code, vectors, scans)
        self.scanned = self._block.gaps
        self.gaps = np.full(len(vectors), np.inf)
        self.farthest = 0

    @property
    def radius(self) -> float:
        return self.metric.distance(float(self.gaps[self.farthest]))

    def clear(self) -> None:
        self.gaps.fill(np.inf)

    def scan(self, row: int) -> Floats:
        """Fill `scanned` from a row, without making it a centre."""
        with self.metric as code:
            measure(code, self._block, len(self.gaps), self._vectors, row)
        return self.scanned

    def add(self, center: int) -> None:
        with self.metric as code:
            self.farthest = _add_center(code, self._vectors, self._block, self.gaps, center)

    def traverse(self, k: int, first: int = 0) -> Iterator[int]:
        """Add up to k centres farthest-first, and yield each once it is added."""
        center = first
        for _ in range(k):
            self.add(center)
            yield center
            center = self.farthest
            if self.gaps[center] == 0:
                return
