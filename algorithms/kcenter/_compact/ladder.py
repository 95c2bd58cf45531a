"""A ladder of compact levels that sizes itself, so that nobody is asked for a range of distances.

Row 0 is the level γ = 0. It stands for every level whose 2γ is under the least distance between
its attractors. The top level has at most one attractor, so it stands for every coarser level. A
level that a batch will tell apart from its stand-in is copied from it first, and a level that has
a stand-in again is dropped.
"""

import math

import numpy as np

from kcenter._compact.levels import Levels, Pool, Workspace, copy_levels, expire, feed, zero_level
from kcenter._core.guesses import Guesses
from kcenter._core.saved import Saved, check_within, checked_array
from kcenter._distance.distance import separation
from kcenter.arrays import Floats, Indices
from kcenter.compiled import kernel
from kcenter.metrics import Metric

_ONLY_ZERO = np.zeros(1, np.int64)
_WIDEST_EXPONENT = 800  # no distance is beyond e to this power, either way


@kernel
def _least_gap(metric: int, vectors: Floats, rows: Indices) -> float:
    least = np.inf
    for i, row in enumerate(rows):
        for other in rows[:i]:
            least = min(least, separation(metric, vectors, row, vectors, other))
    return least


@kernel
def _widest_gap(metric: int, vectors: Floats, anchor: int, rows: Indices) -> float:
    widest = 0.0
    for row in rows:
        widest = max(widest, separation(metric, vectors, anchor, vectors, row))
    return widest


class CompactLadder:
    """The levels of one sketch, for the range of guesses that its points need.

    It is never changed in place: `fed` gives the next one, so a failing metric harms nothing.
    """

    def __init__(self, guesses: Guesses, levels: Levels, finest: int, distances: int) -> None:
        self.guesses = guesses
        self.levels = levels
        self.finest = finest  # the index of the guess in row 1
        self.distances = distances

    @classmethod
    def empty(cls, guesses: Guesses, k: int) -> "CompactLadder":
        return cls(guesses, zero_level(k), finest=0, distances=0)

    def saved(self) -> Saved:
        levels = self.levels._asdict()
        del levels["reaches"]
        return levels | {"finest": np.array([self.finest])}

    def restored(self, saved: Saved, stored: int) -> "CompactLadder":
        """A ladder with this one's k and guesses, over a pool of `stored` points."""
        horizons = checked_array(saved, "horizons", np.float64, None)
        count = len(horizons)
        slots = self.levels.attractors.shape[1]
        finest = int(checked_array(saved, "finest", np.int64, 1)[0])
        if not count or abs(finest) * self.guesses.log_step > _WIDEST_EXPONENT:
            raise ValueError("the saved levels are out of range")
        levels = Levels(
            self._reaches(finest, finest + count - 2),
            horizons,
            checked_array(saved, "attractor_counts", np.int64, count),
            checked_array(saved, "attractors", np.int32, count, slots),
            checked_array(saved, "representatives", np.int32, count, slots),
            checked_array(saved, "orphan_counts", np.int64, count),
            checked_array(saved, "orphans", np.int32, count, None),
        )
        for counts, rows in (
            (levels.attractor_counts, levels.attractors),
            (levels.attractor_counts, levels.representatives),
            (levels.orphan_counts, levels.orphans),
        ):
            check_within("counts", counts, rows.shape[1])
            used = rows[np.arange(rows.shape[1]) < counts[:, None]]
            if len(used):
                check_within("levels", used, stored - 1)
        return CompactLadder(self.guesses, levels, finest, distances=0)

    def bounds(self, now: float) -> tuple[float, float]:
        """How far a live point may be from a live stored one, and a radius that is refuted."""
        unrefuted = int(np.count_nonzero(self.levels.horizons > now))
        if unrefuted == 0:
            return 0.0, 0.0
        index = self.finest + unrefuted - 1
        return 4 * self.guesses.gamma(index), self.guesses.gamma(index - 1)

    def fed(
        self, metric: Metric, pool: Pool, arrivals: Indices, now: float, work: Workspace
    ) -> "CompactLadder":
        """`arrivals` are live at `now`, and in falling order of expiry."""
        with metric.measuring() as code:
            ahead = copy_levels(self.levels, _ONLY_ZERO, np.zeros(1))
            expire(ahead, pool, now)
            distances = feed(code, ahead, pool, arrivals, work)
            distinct = ahead.attractors[0, : ahead.attractor_counts[0]]
            # Two of them can be 0 apart if distances underflow, or are not symmetric.
            least = max(_least_gap(code, pool.vectors, distinct), math.ulp(0))
        distances += len(distinct) * (len(distinct) - 1) // 2
        if least == np.inf:
            return CompactLadder(self.guesses, ahead, 0, self.distances + distances)

        top, anchor = self._top(pool, now)
        finest = coarsest = self.guesses.first_reaching(least)
        if top > 0:
            coarsest = max(coarsest, self.finest + top - 1)
        if len(arrivals):
            with metric.measuring() as code:
                anchor = arrivals[0] if anchor is None else anchor
                widest = _widest_gap(code, pool.vectors, int(anchor), arrivals)
            coarsest = max(coarsest, self.guesses.first_reaching(max(widest, least)))

        sources = np.arange(finest - self.finest, coarsest - self.finest + 2).clip(0, top)
        sources[0] = 0
        levels = copy_levels(self.levels, sources, self._reaches(finest, coarsest))
        expire(levels, pool, now)
        with metric.measuring() as code:
            distances += feed(code, levels, pool, arrivals, work) + len(arrivals)
        return CompactLadder(self.guesses, levels, finest, self.distances + distances)

    def _top(self, pool: Pool, now: float) -> tuple[int, int | None]:
        """The row of the finest level that can stand for all coarser ones, and its attractor."""
        levels = self.levels
        top = int(((levels.attractor_counts <= 1) & (levels.horizons <= now)).argmax())
        attractor = int(levels.attractors[top, 0])
        live = levels.attractor_counts[top] and pool.expires_at[attractor] > now
        return top, attractor if live else None

    def _reaches(self, finest: int, coarsest: int) -> Floats:
        return np.array([0.0, *map(self.guesses.reach, range(finest, coarsest + 1))])
