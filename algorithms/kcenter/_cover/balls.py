"""Works on the targets that lie within a reach of each of a few sources.

The targets are sorted along their widest axis, so a ball lies in one *window* of them. Under a
user's function the window is all of them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kcenter._cover.budget import Budget
from kcenter._distance.distance import MANHATTAN, SQUARED, length, separation
from kcenter._distance.scan import PART_ROWS, Block, measure_part, scan_steps, whole_block
from kcenter.arrays import Floats, Ints
from kcenter.compiled import inlined, kernel
from kcenter.metrics import Metric

Bits = NDArray[np.uint64]

NO_TARGET = -1
MOST_BITS = 1 << 30  # in a table of which centre reaches which witness
_VALUES_PER_CALL = 4_000_000  # coordinates that a kernel reads in a few milliseconds
_CALLBACK_VALUES = 2_000  # what one call of a user's function costs
_SAMPLED_ROWS = 1_000
_MANY_SCANS = 1_000


class Windows(NamedTuple):
    """Some sources, and for each the range of targets that may be within reach."""

    sources: Floats
    starts: Ints
    stops: Ints
    reach: float


@inlined
def _measure(
    metric: int, block: Block, targets: Floats, windows: Windows, source: int, start: int
) -> int:
    """Fill `block.gaps` for the part of a source's window from `start`, and return its end."""
    stop: int = min(windows.stops[source], start + PART_ROWS)
    if metric in (SQUARED, MANHATTAN) and len(block.axes):
        measure_part(metric, block, start, stop, windows.sources, source)
    else:
        for i in range(start, stop):
            block.gaps[i] = separation(metric, windows.sources, source, targets, i)
    return stop


@kernel
def _add_weights(
    metric: int, block: Block, targets: Floats, windows: Windows, weights: Floats, totals: Floats
) -> None:
    for source, weight in enumerate(weights):
        for start in range(windows.starts[source], windows.stops[source], PART_ROWS):
            stop = _measure(metric, block, targets, windows, source, start)
            gaps = block.gaps[start:stop]
            part = totals[start:]
            for i in range(len(gaps)):
                part[i] += weight if gaps[i] <= windows.reach else 0.0


@kernel
def _find_heaviest(
    metric: int, block: Block, targets: Floats, windows: Windows, totals: Floats, found: Ints
) -> None:
    for source in range(len(found)):
        heaviest = -math.inf
        for start in range(windows.starts[source], windows.stops[source], PART_ROWS):
            stop = _measure(metric, block, targets, windows, source, start)
            gaps = block.gaps[start:stop]
            part = totals[start:]
            for i in range(len(gaps)):
                if (part[i] > heaviest) & (gaps[i] <= windows.reach):
                    heaviest = part[i]
                    found[source] = start + i


@kernel
def _least_beyond(
    metric: int, block: Block, targets: Floats, windows: Windows, reach: float
) -> float:
    least = windows.reach
    for source in range(len(windows.sources)):
        for start in range(windows.starts[source], windows.stops[source], PART_ROWS):
            stop = _measure(metric, block, targets, windows, source, start)
            for gap in block.gaps[start:stop]:
                if (gap < least) & (gap > reach):
                    least = gap
    return least


@kernel
def _set_bits(
    metric: int, block: Block, targets: Floats, windows: Windows, first: int, bits: Bits
) -> None:
    for source in range(len(windows.sources)):
        word = (first + source) // 64
        bit = np.uint64(1) << np.uint64((first + source) % 64)
        for start in range(windows.starts[source], windows.stops[source], PART_ROWS):
            stop = _measure(metric, block, targets, windows, source, start)
            for i, gap in enumerate(block.gaps[start:stop]):
                if gap <= windows.reach:
                    bits[start + i, word] |= bit


def separation_cost(metric: Metric, vectors: Floats) -> int:
    """Of one separation, in coordinates read."""
    return int(vectors.shape[1]) if metric.name else _CALLBACK_VALUES


def parts(count: int, cost_of_each: int) -> Iterator[slice]:
    """Splits work into parts of a few milliseconds."""
    size = max(1, _VALUES_PER_CALL // max(1, cost_of_each))
    return (slice(first, first + size) for first in range(0, count, size))


class Targets:
    """Vectors laid out for scans of the balls around other vectors. Results use the given order."""

    def __init__(self, metric: Metric, vectors: Floats) -> None:
        self._metric = metric
        self._axis = int(vectors[:: 1 + len(vectors) // _SAMPLED_ROWS].std(axis=0).argmax())
        self.order = vectors[:, self._axis].argsort()
        self._vectors = vectors.take(self.order, axis=0)
        self._keys = self._vectors[:, self._axis].copy()
        self._block = whole_block(metric.code, self._vectors, _MANY_SCANS)

    def totals(self, sources: Floats, weights: Floats, reach: float, budget: Budget) -> Floats:
        """For each target, the weight of the sources within reach."""
        totals = np.empty(len(self.order))
        totals[self.order] = self._sorted_totals(sources, weights, reach, budget)
        return totals

    def heaviest(
        self, sources: Floats, weights: Floats, reach: float, bonus: Floats | None, budget: Budget
    ) -> tuple[Ints, Floats]:
        """The heaviest target of all and of each ball, and their totals with the bonus."""
        totals = self._sorted_totals(sources, weights, reach, budget)
        if bonus is not None:
            totals += bonus[self.order]
        found = np.full(len(sources), NO_TARGET)
        for part, windows in self._windows(sources, reach, budget):
            with self._metric as code:
                _find_heaviest(code, self._block, self._vectors, windows, totals, found[part])
        found = np.unique(np.append(found[found != NO_TARGET], totals.argmax()))
        return self.order[found], totals[found]

    def least_beyond(self, sources: Floats, reach: float, limit: float, budget: Budget) -> float:
        """The least separation of a source and a target that exceeds the reach, up to a limit."""
        least = limit
        for _, windows in self._windows(sources, limit, budget):
            with self._metric as code:
                least = min(least, _least_beyond(code, self._block, self._vectors, windows, reach))
        return least

    def patterns(self, sources: Floats, reach: float, budget: Budget) -> tuple[Ints, Bits]:
        """All targets, each with one bit for every source, set if that is within reach."""
        bits = np.zeros((len(self.order), 1 + len(sources) // 64), np.uint64)
        for part, windows in self._windows(sources, reach, budget):
            with self._metric as code:
                _set_bits(code, self._block, self._vectors, windows, part.start, bits)
        return self.order, bits

    def _sorted_totals(
        self, sources: Floats, weights: Floats, reach: float, budget: Budget
    ) -> Floats:
        totals = np.zeros(len(self.order))
        for part, windows in self._windows(sources, reach, budget):
            with self._metric as code:
                _add_weights(code, self._block, self._vectors, windows, weights[part], totals)
        return totals

    def _windows(
        self, sources: Floats, reach: float, budget: Budget
    ) -> Iterator[tuple[slice, Windows]]:
        metric = self._metric
        width = length(metric.code, reach) * (1 + 1e-9) if metric.name else math.inf
        keys = sources[:, self._axis]
        starts = self._keys.searchsorted(keys - width, "left")
        stops = self._keys.searchsorted(keys + width, "right")
        sizes = stops - starts
        cost = int(sizes.max(initial=0)) * separation_cost(metric, sources)
        for part in parts(len(sources), cost):
            budget.charge(scan_steps(metric.code, sources, int(sizes[part].sum())))
            yield part, Windows(sources[part], starts[part], stops[part], reach)
