"""The lazy ladder: finds two adjacent guesses that bracket the best radius.

The paper updates a level for every guess γ_i = (1+ε/2)^i on every point, some 300 of them on an
ordinary map. But any i whose level is feasible while that of i−1 is not is a certificate, even
though feasibility is not monotone. So levels are a cache: each is built when a search first asks
for it and catches up when asked again, and a typical answer touches two.

A level is *feasible* if its centres reach every point within 2γ. If it is not, it proves that the
best radius is above γ. `level.py` has the details.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kcenter._core.farthest_first import farthest_first
from kcenter._core.guesses import ZERO, Guesses
from kcenter._distance.scan import Tile, new_tile, tile_bytes
from kcenter._ladder.level import (
    CLUSTER_COUNT,
    DISTANCES,
    RECLUSTERINGS,
    ROWS_SEEN,
    Level,
    catch_up,
    has_witnesses,
    level_bytes,
    new_level,
    renumber,
)
from kcenter._store.store import Compaction, PointStore
from kcenter.arrays import Floats, Indices, Ints
from kcenter.metrics import ROUNDING_MARGIN, Metric

_MOST_LEVELS = 4
_MOST_HALVINGS = 2
_OVERHEAD_BYTES = 900  # a ladder's Python objects, as measured
# Past this factor from the last answer, a farthest-first estimate is cheaper than galloping on.
_GALLOP_FACTOR = 1.5


class Bracket(NamedTuple):
    """The feasible level's clusters, and the bounds that the pair proves."""

    center_rows: Indices
    sizes: Ints
    radius: float
    lower_bound: float


@dataclass
class Work:
    """Counts the work that a model's ladders have done, for `stats`."""

    distances: int = 0
    reclusterings: int = 0


class Ladder:
    """Proves bounds on the best radius, from a small cache of levels.

    They hold for k centres anywhere beside the `fixed` ones, and so in every placement.
    """

    def __init__(self, k: int, epsilon: float, metric: Metric, work: Work, fixed: Floats) -> None:
        self._k = k
        self._fixed = fixed
        self._work = work
        self.guesses = Guesses(metric, epsilon / 2)
        self._tile: Tile | None = None  # all the levels share it
        self._last: int | None = None  # the index of the last bracket's upper level
        self._halvings = 0
        self.levels: dict[int, Level] = {}  # the least recently used first

    @property
    def nbytes(self) -> int:
        for level in self.levels.values():
            return self.bytes_over(len(level.homes), level.center_vectors.shape[1], searched=False)
        return self.bytes_over(0, 0, searched=False)

    def bytes_over(self, capacity: int, axes: int, searched: bool) -> int:
        """The memory for a store of that size: of the present levels, or after a full search."""
        count = _MOST_LEVELS if searched else len(self.levels)
        levels = count and count * level_bytes(self._k, capacity, axes) + tile_bytes(capacity)
        return _OVERHEAD_BYTES + levels + self.guesses.nbytes

    def rest(self) -> None:
        """Drop the levels. The next search still starts where the last one ended."""
        self.levels.clear()
        self.guesses.rest()
        self._tile = None

    def _tile_for(self, store: PointStore, capacity: int) -> Tile:
        if self._tile is None:
            self._tile = new_tile(capacity, store.metric.interruption.flag)
        return self._tile

    def bracket(self, store: PointStore) -> Bracket:
        """Find a feasible level just above an infeasible one. The store must have live points."""
        index = None
        if self._last is not None:
            index = self._search(
                store, self._last, math.log(_GALLOP_FACTOR) / self.guesses.log_step
            )
        if index is None:
            index = self._search(store, self._estimate(store), math.inf)
        if index is None:
            raise ValueError("the metric is not symmetric, or breaks the triangle inequality")
        self._last = index
        level = self.levels[index]
        numbers = level.numbers[: level.tally[CLUSTER_COUNT]]
        exact = level.reach == 0
        return Bracket(
            center_rows=level.center_rows[: len(numbers)].copy(),
            sizes=level.counters[2 * numbers] + level.counters[2 * numbers + 1],
            radius=0.0 if exact else 2 * self.guesses.gamma(index) * (1 + ROUNDING_MARGIN),
            lower_bound=0.0 if exact else self._bound_from(index - 1),
        )

    def lower_bound(self, store: PointStore) -> float:
        """The last bracket's bound if its lower level is still infeasible, or else a new one."""
        if self._last is None or self._last == ZERO:
            return self.bracket(store).lower_bound
        lower = self._last - 1
        is_witnessed = lower in self.levels and has_witnesses(self.levels[lower], store.rows)
        if not is_witnessed and self._feasible(store, lower):
            return self.bracket(store).lower_bound
        return self._bound_from(lower)

    def try_to_prove(self, store: PointStore, lower_bound: float) -> float:
        """Test the one level that could prove this bound. Returns the bound it proves, or 0."""
        index = self.guesses.near(2 * lower_bound * (1 + 2 * ROUNDING_MARGIN))
        if self._feasible(store, index):
            return 0.0
        self._last = index + 1
        return self._bound_from(index)

    def make_finer(self) -> bool:
        """Put a level between every two, for tighter bounds. False if it is as fine as it gets."""
        if self._halvings == _MOST_HALVINGS or self._last is None or self._last == ZERO:
            return False
        self._halvings += 1
        self.guesses.halve_step()
        self._last *= 2
        self.levels = {2 * index: level for index, level in self.levels.items() if index != ZERO}
        return True

    def _bound_from(self, infeasible: int) -> float:
        return self.guesses.gamma(infeasible) * (1 - ROUNDING_MARGIN)

    def _estimate(self, store: PointStore) -> int:
        """The index of a level near the best radius, from farthest-first."""
        vectors = store.rows.vectors.take(store.live_rows(), axis=0)
        centers, radius = farthest_first(store.metric, vectors, self._k)
        self._work.distances += len(centers) * len(vectors)
        return self.guesses.near(radius)

    def _search(self, store: PointStore, start: int, farthest: float) -> int | None:
        """The index of a feasible level just above an infeasible one, or None if none is found.

        It doubles its stride from `start` until feasibility flips, and then bisects. It gives up
        once it is more than `farthest` levels away.
        """
        feasible = self._feasible(store, start)
        if start == ZERO:
            return start if feasible else None
        near = start
        stride = -1 if feasible else 1
        while self._feasible(store, far := near + stride) == feasible:
            if feasible and self.levels[far].reach == 0:
                return far
            if abs(far - start) > farthest:
                return None
            near = far
            stride = 2 * stride
        low = min(near, far)
        high = max(near, far)
        while high - low > 1:
            middle = (low + high) // 2
            if self._feasible(store, middle):
                high = middle
            else:
                low = middle
        if high not in self.levels:
            self._feasible(store, high)
        return high

    def _feasible(self, store: PointStore, index: int) -> bool:
        """Build a level or bring it up to date, and say whether it is feasible."""
        # It is out of the cache while it changes, so it is dropped if the metric fails.
        level = self.levels.pop(index, None)
        if level is None:
            tile = self._tile_for(store, store.columns.capacity)
            reach = self.guesses.reach(index)
            fixed_reach = store.metric.separation(self.guesses.gamma(index))
            level = new_level(reach, self._k, store.rows, tile, self._fixed, fixed_reach)
        feasible = catch_up(store.metric.code, level, store.rows)
        store.metric.raise_failure()
        self._work.distances += int(level.tally[DISTANCES])
        self._work.reclusterings += int(level.tally[RECLUSTERINGS])
        level.tally[DISTANCES] = level.tally[RECLUSTERINGS] = 0
        self.levels[index] = level
        if len(self.levels) > _MOST_LEVELS:
            del self.levels[next(iter(self.levels))]
        return feasible

    def follow(self, store: PointStore, compaction: Compaction) -> None:
        """Renumber the levels' rows. Those that have missed most of them are cheaper to rebuild."""
        kept, capacity = compaction
        if capacity != store.columns.capacity:
            self._tile = None
        for index, level in list(self.levels.items()):
            seen = kept[: kept.searchsorted(level.tally[ROWS_SEEN])]
            is_behind = 2 * len(seen) <= len(kept) and not has_witnesses(level, store.rows)
            if is_behind or len(level.numbers) != min(self._k, capacity):
                del self.levels[index]
                continue
            homes = level.homes
            next_member = level.next_member
            if len(homes) != capacity:
                homes = np.empty(capacity, np.int32)
                next_member = np.empty(capacity, np.int32)
            renumber(level, store.rows, seen, homes, next_member)
            tile = self._tile_for(store, capacity)
            self.levels[index] = level._replace(homes=homes, next_member=next_member, tile=tile)
