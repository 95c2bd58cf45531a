"""A ladder of compact levels that sizes itself, so that nobody is asked for a range of distances.

Row 0 is the level γ = 0. It stands for every level whose 2γ is under the least distance between
its attractors. The top level has at most one attractor, so it stands for every coarser level. A
level that a batch will tell apart from its stand-in is copied from it first, and a level that has
a stand-in again is dropped.
"""

import math
from typing import NamedTuple

import numpy as np

from kcenter._compact.levels import (
    Levels,
    Plan,
    Pool,
    Workspace,
    extended,
    feed,
    levels_bytes,
    new_levels,
    new_workspace,
    trimmed,
    zero_level,
)
from kcenter._core.guesses import ZERO, Guesses
from kcenter._core.room import Room
from kcenter._core.saved import Saved, check_within, checked_array
from kcenter._distance.distance import separation
from kcenter.arrays import Floats, Indices, Ints
from kcenter.compiled import kernel
from kcenter.metrics import Metric

_NO_POINTS = zero_level()
_ZERO_REACH = np.zeros(1)
_ZERO_SOURCE = np.zeros(1, np.int64)
_SPARE_LEVELS = 16
_OVERHEAD_BYTES = 1_300  # the levels' Python objects, as measured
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


class Batch(NamedTuple):
    """The points of one flush, and what is needed to take them in."""

    metric: Metric
    pool: Pool
    arrivals: Indices  # live at `now`, and in falling order of expiry
    now: float
    room: Room


class CompactLadder:
    """The levels of one sketch, for the range of guesses that its points need.

    It is never changed in place: `fed` gives the next one, so a failure harms nothing.
    """

    def __init__(
        self,
        guesses: Guesses,
        k: int,
        levels: Levels = _NO_POINTS,
        fed_at: float = -math.inf,
        distances: int = 0,
    ) -> None:
        self.guesses = guesses
        self.k = k
        self.levels = levels
        self.fed_at = fed_at  # a horizon up to this time refutes nothing: it was only the clock
        self.distances = distances
        self.nbytes = 0
        if levels is not _NO_POINTS:
            count, slot_count = levels.attractors.shape
            self.nbytes = _OVERHEAD_BYTES + levels_bytes(count, slot_count, levels.orphans.shape[1])

    def saved(self) -> Saved:
        levels = self.levels._asdict()
        return levels | {"k": np.array([self.k]), "flushed_at": np.array([self.fed_at])}

    def restored(self, saved: Saved, stored: int) -> CompactLadder:
        """A ladder with this one's k and guesses, over a pool of `stored` points."""
        horizons = checked_array(saved, "horizons", np.float64, None)
        count = len(horizons)
        attractors = checked_array(saved, "attractors", np.int32, count, None)
        slot_count = attractors.shape[1]
        levels = Levels(
            self._saved_guesses(saved, count, slot_count),
            horizons,
            checked_array(saved, "attractor_counts", np.int64, count),
            attractors,
            checked_array(saved, "representatives", np.int32, count, slot_count),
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
        fed_at = float(checked_array(saved, "flushed_at", np.float64, 1)[0])
        levels = trimmed(levels, slice(None)) if stored or fed_at > -math.inf else _NO_POINTS
        return CompactLadder(self.guesses, self.k, levels, fed_at)

    def _saved_guesses(self, saved: Saved, count: int, slot_count: int) -> Ints:
        widest = _WIDEST_EXPONENT / self.guesses.log_step
        if "finest" in saved:  # release 0.2.0 saved a level for every guess, with k+1 slots
            finest = int(checked_array(saved, "finest", np.int64, 1)[0])
            if abs(finest) > widest:
                raise ValueError("the saved levels are out of range")
            k = slot_count - 1
            guesses = np.append(ZERO, finest + np.arange(count - 1))
        else:
            k = int(checked_array(saved, "k", np.int64, 1)[0])
            guesses = checked_array(saved, "first_guesses", np.int64, count)
        if k != self.k or slot_count > k + 1:
            raise ValueError(f"the saved levels are not for k={self.k}")
        ascending = count and guesses[0] == ZERO and (guesses[:-1] < guesses[1:]).all()
        if not ascending or np.abs(guesses[1:]).max(initial=0) > widest:
            raise ValueError("the saved levels are out of range")
        return guesses

    def bounds(self, now: float) -> tuple[float, float]:
        """How far a live point may be from a live stored one, and a radius that is refuted."""
        unrefuted = int(np.count_nonzero(self.levels.horizons[:-1] > max(now, self.fed_at)))
        if unrefuted == 0:
            return 0.0, 0.0
        index = int(self.levels.first_guesses[unrefuted])
        return 4 * self.guesses.gamma(index), self.guesses.gamma(index - 1)

    def fed(self, batch: Batch) -> CompactLadder:
        metric, pool, arrivals, now, room = batch
        if now < self.fed_at:
            return self._set_back(now).fed(batch)
        # A level is refuted when its slots are full, so with fewer than k+1, one must stay free.
        slot_count = min(self.k, self.levels.attractors.shape[1] + len(arrivals)) + 1
        room.ask(slot_count * pool.vectors.strides[0])
        work = new_workspace(slot_count, pool.vectors.shape[1])

        ahead, _, distances = self._feed(Plan(_ZERO_REACH, _ZERO_SOURCE, 0, now), batch, work)
        distinct = ahead.attractors[0, : ahead.attractor_counts[0]]
        with metric as code:
            # Two of them can be 0 apart if distances underflow, or are not symmetric.
            least = max(_least_gap(code, pool.vectors, distinct), math.ulp(0))
        distances += len(distinct) * (len(distinct) - 1) // 2
        if least == np.inf:
            return self._followed_by(ahead, 1, now, distances)

        levels, count, spent = self._feed(self._plan(batch, least), batch, work)
        return self._followed_by(levels, count, now, distances + spent + len(arrivals))

    def _followed_by(
        self, coarsest_first: Levels, count: int, now: float, distances: int
    ) -> CompactLadder:
        levels = trimmed(coarsest_first, slice(count - 1, None, -1))
        return CompactLadder(self.guesses, self.k, levels, now, self.distances + distances)

    def _plan(self, batch: Batch, least: float) -> Plan:
        """Every guess from the least gap of the zero level to the widest that the batch needs."""
        metric, pool, arrivals, now, _ = batch
        top, anchor = self._top(pool, now)
        finest = self.guesses.first_reaching(least)
        coarsest = max(finest, int(self.levels.first_guesses[top]))
        if len(arrivals):
            with metric as code:
                anchor = arrivals[0] if anchor is None else anchor
                widest = _widest_gap(code, pool.vectors, int(anchor), arrivals)
            coarsest = max(coarsest, self.guesses.first_reaching(max(widest, least)))

        indices = np.arange(finest - 1, coarsest + 1)
        sources = self.levels.first_guesses[1 : top + 1].searchsorted(indices, "right")
        sources[0] = 0
        reaches = np.array([0.0, *map(self.guesses.reach, range(finest, coarsest + 1))])
        return Plan(reaches, sources, finest, now)

    def _set_back(self, now: float) -> CompactLadder:
        """For a clock that was set back. The points that had expired meanwhile stay lost."""
        horizons = np.where(self.levels.horizons > self.fed_at, self.levels.horizons, now)
        levels = self.levels._replace(horizons=horizons)
        return CompactLadder(self.guesses, self.k, levels, now, self.distances)

    def _feed(self, plan: Plan, batch: Batch, work: Workspace) -> tuple[Levels, int, int]:
        """Gives new levels, coarsest first; how many are used; and the distances spent.

        Their number is known only at the end, so their arrays grow on the way.
        """
        metric, pool, arrivals, _, room = batch
        old = self.levels
        slot_count = len(work.all_slots)
        orphan_count = old.orphans.shape[1] + slot_count
        work_bytes = work.attractor_vectors.nbytes
        new = _NO_POINTS
        guess = len(plan.reaches) - 1
        count = 0
        distances = 0
        while guess >= 0:
            capacity = max(len(old.horizons), 3 * count // 2) + _SPARE_LEVELS
            capacity = min(capacity, count + guess + 1)
            room.ask(work_bytes + levels_bytes(capacity, slot_count, orphan_count))
            new = extended(new, new_levels(capacity, slot_count, orphan_count), count)
            with metric as code:
                guess, count, spent = feed(code, old, plan, new, pool, arrivals, work, guess, count)
            distances += spent
        return new, count, distances

    def _top(self, pool: Pool, now: float) -> tuple[int, int | None]:
        """The row of the finest level that can stand for all coarser ones, and its attractor."""
        levels = self.levels
        top = int(((levels.attractor_counts <= 1) & (levels.horizons <= now)).argmax())
        if not levels.attractor_counts[top]:
            return top, None
        attractor = int(levels.attractors[top, 0])
        return top, attractor if pool.expires_at[attractor] > now else None
