"""The paper's compact state machine, for every guess γ of a ladder at once.

A level keeps at most k+1 *attractors*, pairwise more than 2γ apart. Each has a *representative*,
the longest-lived point that it has attracted. An *orphan* is a representative whose attractor is
gone. Nothing else is stored, and levels share their points as rows of one pool.

k+1 attractors *refute* the level: no k centres reach γ until the first of them expires, at the
level's *horizon*. What expires by then is of no use to it. Every other point is within 4γ of a
representative or an orphan that lives at least as long.

Neighbouring guesses often make all the same choices: between two scales of distance, thousands do.
So a level stands for a run of guesses, and is split when a batch tells them apart.
"""

from typing import NamedTuple

import numpy as np

from kcenter._core.guesses import ZERO
from kcenter._distance.distance import copy_vector, separation
from kcenter._distance.scan import TILE_ROWS, Tile, first_in_reach, new_tile
from kcenter.arrays import Floats, Indices, Ints, Mask
from kcenter.compiled import inlined, kernel

_NONE = -1


class Levels(NamedTuple):
    """The state of all a ladder's levels: one per row of each array, the finest first."""

    first_guesses: Ints  # a level stands for the guesses from its own up to the next level's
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


class Plan(NamedTuple):
    """The guesses that a batch is fed to: γ = 0, and then every one from `finest` on."""

    reaches: Floats  # 2γ, as a separation
    sources: Ints  # the old level that each guess starts from
    finest: int
    now: float


class Workspace(NamedTuple):
    """Scratch space for the level in hand, by attractor slot."""

    tile: Tile
    attractor_vectors: Floats
    attractor_expiries: Floats
    is_fresh: Mask
    fresh_slots: Ints
    all_slots: Ints


def new_workspace(slot_count: int, axes: int) -> Workspace:
    vectors = np.empty((slot_count, axes))
    expiries = np.empty(slot_count)
    is_fresh = np.empty(slot_count, bool)
    slots = np.arange(slot_count)
    return Workspace(new_tile(), vectors, expiries, is_fresh, slots.copy(), slots)


def new_levels(count: int, slot_count: int, orphan_count: int) -> Levels:
    """Room for levels, which `feed` fills in."""
    return Levels(
        first_guesses=np.empty(count, np.int64),
        horizons=np.empty(count),
        attractor_counts=np.zeros(count, np.int64),
        attractors=np.zeros((count, slot_count), np.int32),
        representatives=np.zeros((count, slot_count), np.int32),
        orphan_counts=np.zeros(count, np.int64),
        orphans=np.zeros((count, orphan_count), np.int32),
    )


def zero_level() -> Levels:
    """With γ = 0, the attractors are the k+1 longest-lived distinct points. It has none yet."""
    levels = new_levels(1, slot_count=0, orphan_count=0)
    levels.first_guesses[0] = ZERO
    levels.horizons[0] = -np.inf
    return levels


def extended(levels: Levels, longer: Levels, count: int) -> Levels:
    """The longer levels, once the first `count` have been copied into them."""
    for name in Levels._fields if count else ():
        getattr(longer, name)[:count] = getattr(levels, name)
    return longer


def levels_bytes(count: int, slot_count: int, orphan_count: int) -> int:
    return count * (32 + 8 * slot_count + 4 * orphan_count)


def trimmed(levels: Levels, rows: slice) -> Levels:
    """A copy of some levels, no wider than the fullest of them."""
    attractor_counts = levels.attractor_counts[rows].copy()
    orphan_counts = levels.orphan_counts[rows].copy()
    slot_count = attractor_counts.max()
    orphan_count = orphan_counts.max()
    return Levels(
        first_guesses=levels.first_guesses[rows].copy(),
        horizons=levels.horizons[rows].copy(),
        attractor_counts=attractor_counts,
        attractors=levels.attractors[rows, :slot_count].copy(),
        representatives=levels.representatives[rows, :slot_count].copy(),
        orphan_counts=orphan_counts,
        orphans=levels.orphans[rows, :orphan_count].copy(),
    )


@inlined
def _copy_level(old: Levels, source: int, new: Levels, level: int) -> None:
    new.horizons[level] = old.horizons[source]
    new.attractor_counts[level] = old.attractor_counts[source]
    new.orphan_counts[level] = old.orphan_counts[source]
    for slot in range(old.attractor_counts[source]):
        new.attractors[level, slot] = old.attractors[source, slot]
        new.representatives[level, slot] = old.representatives[source, slot]
    for i in range(old.orphan_counts[source]):
        new.orphans[level, i] = old.orphans[source, i]


@inlined
def _are_equal(levels: Levels, a: int, b: int) -> bool:
    if (
        levels.horizons[a] != levels.horizons[b]
        or levels.attractor_counts[a] != levels.attractor_counts[b]
        or levels.orphan_counts[a] != levels.orphan_counts[b]
    ):
        return False
    differences = 0
    for slot in range(levels.attractor_counts[a]):
        differences += levels.attractors[a, slot] != levels.attractors[b, slot]
        differences += levels.representatives[a, slot] != levels.representatives[b, slot]
    for i in range(levels.orphan_counts[a]):
        differences += levels.orphans[a, i] != levels.orphans[b, i]
    return differences == 0


@inlined
def _orphan(levels: Levels, level: int, slot: int) -> None:
    levels.orphans[level, levels.orphan_counts[level]] = levels.representatives[level, slot]
    levels.orphan_counts[level] += 1


@inlined
def _expire(levels: Levels, level: int, pool: Pool, now: float) -> None:
    """An expired attractor's representative becomes an orphan."""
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
    metric: int,
    levels: Levels,
    level: int,
    pool: Pool,
    arrivals: Indices,
    work: Workspace,
    reach: float,
    finer_reach: float,
) -> tuple[int, float]:
    """Arrivals come in falling order of expiry, so the horizon ends them.

    Gives the distances spent, and the widest gap over which a point was attracted: any reach down
    to that would have done the same. It stops measuring that gap once it is beyond `finer_reach`.
    """
    widest = 0.0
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
                return distances, widest
            slot = work.tile.positions[i]
            count = levels.attractor_counts[level]
            distances += min(slot + 1, known)
            if slot == known or work.is_fresh[slot]:
                slots = work.fresh_slots[:fresh] if slot == known else work.all_slots[:count]
                slot, tried = _search(metric, reach, pool, row, work, slots)
                distances += tried
            if widest <= finer_reach and slot != _NONE:
                gap = separation(metric, work.attractor_vectors, slot, pool.vectors, row)
                widest = max(widest, gap)
                distances += 1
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
    return distances, widest


@inlined
def _clean_up(levels: Levels, level: int, pool: Pool) -> None:
    """Drop the orphans that expire by the horizon."""
    orphans = levels.orphans[level]
    count = 0
    for row in orphans[: levels.orphan_counts[level]]:
        orphans[count] = row
        count += pool.expires_at[row] > levels.horizons[level]
    levels.orphan_counts[level] = count


@inlined
def _shares_source(plan: Plan, guess: int) -> bool:
    """Whether the next finer guess starts from the same level. The zero level stays apart."""
    return bool(guess > 1 and plan.sources[guess - 1] == plan.sources[guess])


@kernel
def feed(
    metric: int,
    old: Levels,
    plan: Plan,
    new: Levels,
    pool: Pool,
    arrivals: Indices,
    work: Workspace,
    guess: int,
    count: int,
) -> tuple[int, int, int]:
    """Add to the first `count` new levels, from a guess of the plan down, until they are full.

    Coarse levels come first, because a horizon holds for every finer level. Gives the guess to go
    on from, or -1; the new count; and the distances spent.
    """
    distances = 0
    while guess >= 0 and count < len(new.horizons):
        _copy_level(old, plan.sources[guess], new, count)
        _expire(new, count, pool, plan.now)
        # The zero level stands in for others, so it must find its own witnesses.
        follows_coarser = guess > 0 and count > 0
        if follows_coarser:
            new.horizons[count] = max(new.horizons[count], new.horizons[count - 1])
        widest = 0.0
        if len(arrivals) and pool.expires_at[arrivals[0]] > new.horizons[count]:
            reach = plan.reaches[guess]
            finer_reach = plan.reaches[guess - 1] if _shares_source(plan, guess) else -1.0
            spent, widest = _insert(metric, new, count, pool, arrivals, work, reach, finer_reach)
            distances += spent
        _clean_up(new, count, pool)
        while _shares_source(plan, guess) and plan.reaches[guess - 1] >= widest:
            guess -= 1
        if not (follows_coarser and _are_equal(new, count - 1, count)):
            count += 1
        new.first_guesses[count - 1] = plan.finest + guess - 1 if guess else ZERO
        guess -= 1
    return guess, count, distances


@kernel
def renumber(levels: Levels, new_rows: Indices, kept: Indices) -> int:
    """List the rows that some level stores in `kept`, count them, and use their new numbers."""
    new_rows[:] = -1
    count = 0
    for level in range(len(levels.horizons)):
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
