"""The paper's state machine for one guess γ.

A level is an ordered list of at most k clusters and a set U of unclustered points:

- centres are pairwise more than 2γ apart;
- a point belongs to the first cluster whose centre is within 2γ, otherwise to U;
- U holds points only when there are k clusters.

So an empty U means that the radius is at most 2γ: the level is *feasible*. Otherwise the centres
and any point of U are k+1 witnesses that no k centres reach γ.

A point within γ of a fixed centre is in no cluster: it can be no witness, and needs no centre.

A member is *persistent* if it outlives its centre, otherwise *vanishing*. Only persistent
members can be orphaned, and reclustering keeps them few, which makes updates O(k) amortised.

A cluster has a *position* in the order and a fixed *number*; U has the number k. Members are
linked lists through the rows. A departed member stays linked until its list is next walked.
"""

from typing import NamedTuple

import numpy as np

from kcenter._distance.distance import copy_vector, separation
from kcenter._distance.interruption import is_set
from kcenter._distance.scan import TILE_ROWS, Tile, first_in_reach, keep_all_unreached
from kcenter._store.rows import DEPARTURE_COUNT, LIVE, NO_ROW, ROW_COUNT, Rows
from kcenter.arrays import Floats, Indices, Ints
from kcenter.compiled import inlined, kernel

VANISHING, PERSISTENT = range(2)
NO_HOME = -1
_ELDER_SHARE = 32
_WITNESSES_TRIED = 32
_OVERHEAD_BYTES = 1_700  # a level's Python objects, as measured
# Entries of `Level.tally`.
CLUSTER_COUNT, ROWS_SEEN, DEPARTURES_SEEN, DISTANCES, RECLUSTERINGS = range(5)


class Level(NamedTuple):
    """The clusters of the live points for one guess at the radius."""

    reach: float  # 2γ, as a separation
    fixed: Floats  # the vectors of the fixed centres
    fixed_reach: float  # γ, as a separation
    # By position. Past the last cluster, `numbers` lists the unused ones.
    numbers: Indices
    center_rows: Indices
    center_vectors: Floats
    # By number.
    center_expiries: Floats
    first_member: Indices
    counters: Ints  # at 2 × number + VANISHING or PERSISTENT
    # By row.
    homes: Indices  # the row's counter
    next_member: Indices
    tile: Tile
    tally: Ints


def level_bytes(k: int, capacity: int, axes: int) -> int:
    return _OVERHEAD_BYTES + min(k, capacity) * (36 + 8 * axes) + 8 * capacity


def new_level(
    reach: float, k: int, rows: Rows, tile: Tile, fixed: Floats, fixed_reach: float
) -> Level:
    capacity, dimension = rows.vectors.shape
    k = min(k, capacity)  # there cannot be more clusters than rows
    tally = np.zeros(5, np.int64)
    tally[DEPARTURES_SEEN] = rows.tally[DEPARTURE_COUNT]
    return Level(
        reach=reach,
        fixed=fixed,
        fixed_reach=fixed_reach,
        numbers=np.arange(k, dtype=np.int32),
        center_rows=np.empty(k, np.int32),
        center_vectors=np.empty((k, dimension)),
        center_expiries=np.full(k + 1, np.inf),  # so all of U counts as vanishing
        first_member=np.full(k + 1, NO_ROW, np.int32),
        counters=np.zeros(2 * (k + 1), np.int64),
        homes=np.empty(capacity, np.int32),
        next_member=np.empty(capacity, np.int32),
        tile=tile,
        tally=tally,
    )


@inlined
def unclustered_count(level: Level) -> int:
    count: int = level.counters[2 * len(level.numbers) + VANISHING]
    return count


@inlined
def join(level: Level, rows: Rows, number: int, row: int) -> None:
    home = 2 * number + (rows.expires_at[row] > level.center_expiries[number])
    level.homes[row] = home
    level.counters[home] += 1
    level.next_member[row] = level.first_member[number]
    level.first_member[number] = row


@inlined
def drain(level: Level, rows: Rows, number: int) -> int:
    """Empty a cluster, or U, into the scratch space, and count its live members."""
    row = level.first_member[number]
    pooled = 0
    while row != NO_ROW:
        rows.scratch[pooled] = row
        pooled += rows.state[row] == LIVE
        row = level.next_member[row]
    level.first_member[number] = NO_ROW
    level.counters[2 * number + VANISHING] = level.counters[2 * number + PERSISTENT] = 0
    return pooled


@kernel
def place(metric: int, level: Level, rows: Rows, pool: Indices, start: int) -> None:
    """Each row joins the first cluster in reach from position `start` on, else U."""
    k = len(level.numbers)
    stop = level.tally[CLUSTER_COUNT]
    distances = 0
    centers = level.center_vectors[start:stop]
    numbers = level.numbers[start:stop]
    for first in range(0, len(pool), TILE_ROWS):
        part = pool[first : first + TILE_ROWS]
        first_in_reach(metric, level.reach, centers, rows.vectors, part, level.tile)
        for i, row in enumerate(part):
            position = level.tile.positions[i]
            join(level, rows, numbers[position] if position < len(numbers) else k, row)
            distances += min(position + 1, len(numbers))
    level.tally[DISTANCES] += distances


@kernel
def expire_members(level: Level, rows: Rows) -> None:
    for row in rows.departures[level.tally[DEPARTURES_SEEN] : rows.tally[DEPARTURE_COUNT]]:
        if row < level.tally[ROWS_SEEN] and level.homes[row] != NO_HOME:
            level.counters[level.homes[row]] -= 1
    level.tally[DEPARTURES_SEEN] = rows.tally[DEPARTURE_COUNT]


@kernel
def expire_centers(metric: int, level: Level, rows: Rows) -> None:
    """Drop each cluster whose centre is gone; last first, so that no orphan joins such a one."""
    for position in range(level.tally[CLUSTER_COUNT] - 1, -1, -1):
        center = level.center_rows[position]
        if center != NO_ROW and rows.state[center] == LIVE:
            continue
        if is_set(level.tile.stop):
            return
        number = level.numbers[position]
        level.tally[CLUSTER_COUNT] -= 1
        for later in range(position, level.tally[CLUSTER_COUNT]):
            level.numbers[later] = level.numbers[later + 1]
            level.center_rows[later] = level.center_rows[later + 1]
            copy_vector(level.center_vectors, later + 1, level.center_vectors, later)
        level.numbers[level.tally[CLUSTER_COUNT]] = number
        place(metric, level, rows, rows.scratch[: drain(level, rows, number)], position)


@kernel
def insert_arrivals(metric: int, level: Level, rows: Rows) -> None:
    pooled = 0
    for row in range(level.tally[ROWS_SEEN], rows.tally[ROW_COUNT]):
        level.homes[row] = NO_HOME
        rows.scratch[pooled] = row
        pooled += rows.state[row] == LIVE
    level.tally[ROWS_SEEN] = rows.tally[ROW_COUNT]
    if len(level.fixed):
        pool = rows.scratch[:pooled]
        reach = level.fixed_reach
        pooled = keep_all_unreached(metric, reach, level.fixed, rows.vectors, pool, level.tile)
    place(metric, level, rows, rows.scratch[:pooled], 0)


@inlined
def longest_lived(rows: Rows, pool: Indices) -> int:
    best: int = pool[0]
    latest = rows.expires_at[best]
    for row in pool:
        if rows.expires_at[row] > latest:
            best = row
            latest = rows.expires_at[row]
    return best


@kernel
def open_cluster(metric: int, level: Level, rows: Rows, center: int, pool: Indices) -> int:
    """Add a last cluster with the rows of `pool` in reach. The others move up; count them."""
    position = level.tally[CLUSTER_COUNT]
    number = level.numbers[position]
    level.tally[CLUSTER_COUNT] += 1
    level.tally[DISTANCES] += len(pool)
    level.center_rows[position] = center
    level.center_expiries[number] = rows.expires_at[center]
    copy_vector(rows.vectors, center, level.center_vectors, position)
    left = 0
    for row in pool:
        gap = separation(metric, level.center_vectors, position, rows.vectors, row)
        if gap <= level.reach or row == center:
            join(level, rows, number, row)
        else:
            pool[left] = row
            left += 1
    return left


@kernel
def _gather_elders(rows: Rows, pool: Indices) -> int:
    """Move to the front a few rows that no other outlives, and count them."""
    bar = rows.expires_at[longest_lived(rows, pool[:: max(1, len(pool) // _ELDER_SHARE)])]
    count = 0
    ties_left = 1 + len(pool) // _ELDER_SHARE
    for i, row in enumerate(pool):
        if rows.expires_at[row] > bar or (rows.expires_at[row] == bar and ties_left > 0):
            ties_left -= rows.expires_at[row] == bar
            pool[i] = pool[count]
            pool[count] = row
            count += 1
    return count


@kernel
def refill(metric: int, level: Level, rows: Rows) -> None:
    """While there is room, open a cluster on the longest-lived point of U.

    U is never sorted. The centres are chosen among its longest-lived few, for as long as any of
    those are left, and the others then meet all the new centres in one pass.
    """
    k = len(level.numbers)
    while level.tally[CLUSTER_COUNT] < k and unclustered_count(level) > 0:
        start = level.tally[CLUSTER_COUNT]
        pool = rows.scratch[: drain(level, rows, k)]
        count = _gather_elders(rows, pool)
        elders = pool[:count]
        while len(elders) and level.tally[CLUSTER_COUNT] < k:
            if is_set(level.tile.stop):
                return
            center = longest_lived(rows, elders)
            elders = elders[: open_cluster(metric, level, rows, center, elders)]
        for row in elders:
            join(level, rows, k, row)
        place(metric, level, rows, pool[count:], start)


@kernel
def pour_persistent_suffix(level: Level, rows: Rows) -> None:
    """Pour into U the longest suffix in which persistent points outnumber the vanishing and U."""
    count = start = level.tally[CLUSTER_COUNT]
    surplus = -unclustered_count(level)
    for position in range(count - 1, -1, -1):
        number = level.numbers[position]
        surplus += level.counters[2 * number + PERSISTENT] - level.counters[2 * number + VANISHING]
        if surplus > 0:
            start = position
    if start == count:
        return
    for number in level.numbers[start:count]:
        for row in rows.scratch[: drain(level, rows, number)]:
            join(level, rows, len(level.numbers), row)
    level.tally[CLUSTER_COUNT] = start
    level.tally[RECLUSTERINGS] += 1


@kernel
def recluster(metric: int, level: Level, rows: Rows) -> None:
    """The points that are poured all become vanishing, so none of them is orphaned again."""
    pour_persistent_suffix(level, rows)
    refill(metric, level, rows)


@kernel
def catch_up(metric: int, level: Level, rows: Rows) -> bool:
    """Take in all arrivals and departures since the last call. True if the level is feasible."""
    expire_members(level, rows)
    expire_centers(metric, level, rows)
    insert_arrivals(metric, level, rows)
    refill(metric, level, rows)
    recluster(metric, level, rows)
    return unclustered_count(level) == 0


@kernel
def has_witnesses(level: Level, rows: Rows) -> bool:
    """Whether its k centres and some point of U are still live, whatever else has happened since.

    Then γ is still too small, and the level need not catch up to show it.
    """
    k = len(level.numbers)
    for center in level.center_rows[: level.tally[CLUSTER_COUNT]]:
        if center == NO_ROW or rows.state[center] != LIVE:
            return False
    row = level.first_member[k]
    for _ in range(_WITNESSES_TRIED):
        if row == NO_ROW or rows.state[row] == LIVE:
            return bool(row != NO_ROW)
        row = level.next_member[row]
    return False


@kernel
def renumber(level: Level, rows: Rows, kept: Ints, homes: Indices, next_member: Indices) -> None:
    """Follow a compaction, given the kept rows that the level has seen and its new row arrays."""
    expire_members(level, rows)
    level.first_member[:] = NO_ROW
    for new, old in enumerate(kept):
        rows.scratch[old] = new
        homes[new] = level.homes[old]
        if rows.state[old] == LIVE and homes[new] != NO_HOME:
            next_member[new] = level.first_member[homes[new] // 2]
            level.first_member[homes[new] // 2] = new
    for position in range(level.tally[CLUSTER_COUNT]):
        center = level.center_rows[position]
        alive = center != NO_ROW and rows.state[center] == LIVE
        level.center_rows[position] = rows.scratch[center] if alive else NO_ROW
    level.tally[ROWS_SEEN] = len(kept)
    level.tally[DEPARTURES_SEEN] = 0
