"""The paper's compact state machine, for every guess γ of a ladder at once.

A level keeps at most k+1 *attractors*, pairwise more than 2γ apart. Each has a *representative*,
the longest-lived point that it has attracted. An *orphan* is a representative whose attractor is
gone. Nothing else is stored, and levels share their points as rows of one pool.

k+1 attractors *refute* the level: no k centres reach γ until the first of them expires, at the
level's *horizon*. What expires by then is of no use to it. Every other point is within 4γ of a
representative or an orphan that lives at least as long.
"""

from typing import NamedTuple

import numpy as np

from kcenter._distance.distance import copy_vector, separation
from kcenter._distance.scan import TILE_ROWS, Tile, first_in_reach, new_tile
from kcenter.arrays import Floats, Indices, Ints, Mask
from kcenter.compiled import inlined, kernel

_NONE = -1


class Levels(NamedTuple):
    """The state of all a ladder's levels: one per row of each array, the finest first."""

    reaches: Floats  # 2γ, as a separation
    horizons: Floats
    attractor_counts: Ints
    attractors: Indices
    representatives: Indices
    orphan_counts: Ints
    orphans: Indices


class Pool(NamedTuple):
    """The stored points, which levels refer to by row."""

    vectors: Floats
    expires_at: Floats


class Workspace(NamedTuple):
    """Scratch space for the level in hand, by attractor slot."""

    tile: Tile
    attractor_vectors: Floats
    attractor_expiries: Floats
    is_fresh: Mask
    fresh_slots: Ints
    all_slots: Ints


def new_workspace(k: int, axes: int) -> Workspace:
    vectors = np.empty((k + 1, axes))
    expiries = np.empty(k + 1)
    slots = np.arange(k + 1)
    return Workspace(new_tile(), vectors, expiries, np.empty(k + 1, bool), slots.copy(), slots)


def zero_level(k: int) -> Levels:
    """With γ = 0, the attractors are the k+1 longest-lived distinct points."""
    rows = np.zeros((3, 1, k + 1), np.int32)
    counts = np.zeros((2, 1), np.int64)
    return Levels(np.zeros(1), np.full(1, -np.inf), counts[0], rows[0], rows[1], counts[1], rows[2])


def copy_levels(levels: Levels, sources: Ints, reaches: Floats) -> Levels:
    """New levels, each in the state of its source, with room to orphan every attractor."""
    counts = levels.orphan_counts.take(sources)
    most = counts.max()
    orphans = np.zeros((len(sources), most + levels.attractors.shape[1]), np.int32)
    orphans[:, :most] = levels.orphans[sources, :most]
    return Levels(
        reaches=reaches,
        horizons=levels.horizons.take(sources),
        attractor_counts=levels.attractor_counts.take(sources),
        attractors=levels.attractors.take(sources, axis=0),
        representatives=levels.representatives.take(sources, axis=0),
        orphan_counts=counts,
        orphans=orphans,
    )


@inlined
def _orphan(levels: Levels, level: int, slot: int) -> None:
    levels.orphans[level, levels.orphan_counts[level]] = levels.representatives[level, slot]
    levels.orphan_counts[level] += 1


@kernel
def expire(levels: Levels, pool: Pool, now: float) -> None:
    """An expired attractor's representative becomes an orphan."""
    for level in range(len(levels.reaches)):
        levels.horizons[level] = max(levels.horizons[level], now)
        for slot in range(levels.attractor_counts[level] - 1, -1, -1):
            if pool.expires_at[levels.attractors[level, slot]] <= now:
                _orphan(levels, level, slot)
                last = levels.attractor_counts[level] = levels.attractor_counts[level] - 1
                levels.attractors[level, slot] = levels.attractors[level, last]
                levels.representatives[level, slot] = levels.representatives[level, last]


@inlined
def _load_attractor(work: Workspace, slot: int, pool: Pool, row: int) -> None:
    work.attractor_expiries[slot] = pool.expires_at[row]
    copy_vector(pool.vectors, row, work.attractor_vectors, slot)


@inlined
def _refute(levels: Levels, level: int, work: Workspace) -> int:
    """With k+1 attractors, move the horizon to the first of their expiries, and give its slot."""
    first = 0
    soonest = np.inf
    if levels.attractor_counts[level] == len(work.attractor_expiries):
        for slot, expiry in enumerate(work.attractor_expiries):
            if expiry < soonest:
                first = slot
                soonest = expiry
        levels.horizons[level] = max(levels.horizons[level], soonest)
    return first


@inlined
def _search(
    metric: int, reach: float, pool: Pool, row: int, work: Workspace, slots: Ints
) -> tuple[int, int]:
    """The first of the slots whose attractor reaches a row, or `_NONE`; and the distances spent."""
    for tried, slot in enumerate(slots):
        if separation(metric, work.attractor_vectors, slot, pool.vectors, row) <= reach:
            return slot, tried + 1
    return _NONE, len(slots)


@kernel
def _insert(
    metric: int, levels: Levels, level: int, pool: Pool, arrivals: Indices, work: Workspace
) -> int:
    """Arrivals come in falling order of expiry, so the horizon ends them. Counts distances."""
    reach = levels.reaches[level]
    distances = 0
    attractors = levels.attractors[level]
    representatives = levels.representatives[level]
    for slot in range(levels.attractor_counts[level]):
        _load_attractor(work, slot, pool, attractors[slot])
    first_to_expire = _refute(levels, level, work)
    for first in range(0, len(arrivals), TILE_ROWS):
        part = arrivals[first : first + TILE_ROWS]
        known = levels.attractor_counts[level]
        while len(part) and pool.expires_at[part[-1]] <= levels.horizons[level]:
            part = part[:-1]
        first_in_reach(metric, reach, work.attractor_vectors[:known], pool.vectors, part, work.tile)
        # That scan knows nothing of the attractors that this tile goes on to make.
        work.is_fresh[:] = False
        fresh = 0
        for i, row in enumerate(part):
            if pool.expires_at[row] <= levels.horizons[level]:
                return distances
            slot = work.tile.positions[i]
            count = levels.attractor_counts[level]
            distances += min(slot + 1, known)
            if slot == known or work.is_fresh[slot]:
                slots = work.fresh_slots[:fresh] if slot == known else work.all_slots[:count]
                slot, tried = _search(metric, reach, pool, row, work, slots)
                distances += tried
            if slot == _NONE:
                slot = count
                if count < len(attractors):
                    levels.attractor_counts[level] += 1
                else:  # evict
                    slot = first_to_expire
                    _orphan(levels, level, slot)
                work.is_fresh[slot] = True
                work.fresh_slots[fresh] = slot
                fresh = fresh + 1
            elif pool.expires_at[row] <= pool.expires_at[representatives[slot]]:
                continue
            elif reach > 0:
                representatives[slot] = row
                continue
            # A new attractor; or, with γ = 0, a longer-lived one in the same place.
            attractors[slot] = representatives[slot] = row
            _load_attractor(work, slot, pool, row)
            first_to_expire = _refute(levels, level, work)
        if len(part) < TILE_ROWS:
            break
    return distances


@inlined
def _clean_up(levels: Levels, level: int, pool: Pool) -> None:
    """Drop the orphans that expire by the horizon."""
    orphans = levels.orphans[level]
    count = 0
    for row in orphans[: levels.orphan_counts[level]]:
        orphans[count] = row
        count += pool.expires_at[row] > levels.horizons[level]
    levels.orphan_counts[level] = count


@kernel
def feed(metric: int, levels: Levels, pool: Pool, arrivals: Indices, work: Workspace) -> int:
    """Coarse levels first, because a horizon holds for every finer level. Counts distances."""
    horizon = -np.inf
    distances = 0
    for level in range(len(levels.reaches) - 1, -1, -1):
        if level > 0:  # the zero level stands in for others, so it must find its own witnesses
            levels.horizons[level] = max(levels.horizons[level], horizon)
        if len(arrivals) and pool.expires_at[arrivals[0]] > levels.horizons[level]:
            distances += _insert(metric, levels, level, pool, arrivals, work)
        _clean_up(levels, level, pool)
        horizon = levels.horizons[level]
    return distances


@kernel
def renumber(levels: Levels, new_rows: Indices, kept: Indices) -> int:
    """List the rows that some level stores in `kept`, count them, and use their new numbers."""
    new_rows[:] = -1
    count = 0
    for level in range(len(levels.reaches)):
        attracting = levels.attractor_counts[level]
        for rows in (
            levels.attractors[level][:attracting],
            levels.representatives[level][:attracting],
            levels.orphans[level][: levels.orphan_counts[level]],
        ):
            for i, row in enumerate(rows):
                if new_rows[row] < 0:
                    new_rows[row] = count
                    kept[count] = row
                    count += 1
                rows[i] = new_rows[row]
    return count
