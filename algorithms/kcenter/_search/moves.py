"""Moves centres, and keeps every live row with its nearest one.

A move has two halves. The centre *releases* its members to whichever centres are then nearest, and
*attracts* the rows of other clusters that are nearer to its new place. For embeddings the second
half reads nearly every row, so several moves share one pass.
"""

import numpy as np

from kcenter._core.prefetch import prefetch
from kcenter._distance.distance import (
    copy_vector,
    is_embedding,
    length,
    on_map,
    separation,
    separation_up_to,
    separation_within,
)
from kcenter._distance.scan import scan_steps
from kcenter._search.clusters import (
    CENTER,
    LISTED,
    NEAR,
    ROWS_SEEN,
    SIZE,
    STEPS,
    UNSETTLED,
    VACANT,
    WORST,
    Clusters,
    assign_to_near,
    count_in,
    enrol,
    gather_near,
    list_all,
    member_ahead,
    places,
    segment,
    tidy,
)
from kcenter._store.rows import LIVE, NO_ROW, Rows
from kcenter.arrays import Floats, Indices
from kcenter.compiled import inlined, kernel


@kernel
def _release(
    metric: int, clusters: Clusters, rows: Rows, slot: int, source: Floats, row: int, center: int
) -> None:
    """Move a slot's centre, and give its members to whichever centres are now nearest."""
    table = clusters.table
    vectors = clusters.center_vectors
    k = len(clusters.reaches)
    tidy(clusters, rows, slot)
    pool = rows.scratch[: table[LISTED, slot]]
    spread = length(metric, clusters.reaches[slot])
    for i, member in enumerate(clusters.members[segment(clusters, slot)]):
        pool[i] = member
    copy_vector(vectors, slot, clusters.near_vectors, k)
    copy_vector(source, row, vectors, slot)
    table[CENTER, slot] = center
    table[SIZE, slot] = 0
    table[LISTED, slot] = 0
    table[WORST, slot] = NO_ROW
    clusters.reaches[slot] = 0.0
    if len(pool):
        # If some centre is c from the old place, every member's nearest is within 2 × spread + c.
        closest = np.inf
        for other in range(k):
            if table[CENTER, other] != VACANT:
                closest = min(closest, separation(metric, vectors, other, clusters.near_vectors, k))
        reach = separation_within(metric, 2 * spread + length(metric, closest))
        near_count = gather_near(metric, clusters, reach)
        assign_to_near(metric, clusters, rows, pool, near_count)
        clusters.tally[STEPS] += 2 * k + len(pool) * (4 + scan_steps(metric, vectors, near_count))


@inlined
def _half_way(metric: int, vectors: Floats, slot: int, other: int) -> float:
    """Only a row with a gap of half the way to another centre can be nearer to that one."""
    half_way = length(metric, separation(metric, vectors, slot, vectors, other)) / 2
    return separation_within(metric, half_way * (1 - 1e-8))


@kernel
def _attract(metric: int, clusters: Clusters, rows: Rows, slot: int) -> None:
    """Take from the other clusters the rows to which a slot's centre is now nearest."""
    table = clusters.table
    vectors = clusters.center_vectors
    gaps = clusters.gaps
    taken = 0
    always = on_map(metric, vectors)
    for other in range(len(clusters.reaches)):
        if other == slot or table[SIZE, other] == 0:
            continue
        least_gap = _half_way(metric, vectors, slot, other)
        if clusters.reaches[other] < least_gap:
            continue
        members = clusters.members[segment(clusters, other)]
        kept = 0
        for i, row in enumerate(members):
            prefetch(gaps, member_ahead(members, i))
            prefetch(rows.vectors, member_ahead(members, i))
            gap = np.inf
            if always or gaps[row] >= least_gap:
                gap = separation(metric, vectors, slot, rows.vectors, row)
            live = rows.state[row] == LIVE
            nearer = (gap < gaps[row]) | ((gap == gaps[row]) & (slot < other))
            members[kept] = rows.scratch[taken] = row
            kept += live & (not nearer)
            taken += live & nearer
        table[LISTED, other] = table[SIZE, other] = kept
        worst = table[WORST, other]
        if (
            worst != NO_ROW
            and separation(metric, vectors, slot, rows.vectors, worst) <= gaps[worst]
        ):
            table[WORST, other] = NO_ROW
        clusters.tally[STEPS] += 2 * len(members)
    for row in rows.scratch[:taken]:
        clusters.slots[row] = slot
        gaps[row] = separation(metric, vectors, slot, rows.vectors, row)
    enrol(clusters, rows, rows.scratch[:taken])
    clusters.tally[STEPS] += len(clusters.reaches) + 4 * taken


@kernel
def _attract_in_one_pass(metric: int, clusters: Clusters, rows: Rows, moved: Indices) -> None:
    """`_attract` for several slots. It reads the rows in their order, and each only once."""
    table = clusters.table
    vectors = clusters.center_vectors
    least_gaps = clusters.near_vectors[:, 0]  # borrowed as scratch space
    for other in range(len(clusters.reaches)):
        least_gaps[other] = np.inf
        for slot in moved:
            if slot != other and table[SIZE, other]:
                least_gaps[other] = min(least_gaps[other], _half_way(metric, vectors, slot, other))
        if clusters.reaches[other] >= least_gaps[other]:
            clusters.tally[STEPS] += 2 * table[SIZE, other] * len(moved)
        table[SIZE, other] = 0
        table[WORST, other] = NO_ROW
        clusters.reaches[other] = 0.0
    for row in range(clusters.tally[ROWS_SEEN]):
        if rows.state[row] != LIVE:
            continue
        nearest = clusters.slots[row]
        gap = clusters.gaps[row]
        if gap >= least_gaps[nearest]:
            for slot in moved:
                new_gap = separation_up_to(metric, vectors, slot, rows.vectors, row, gap)
                if new_gap < gap or (new_gap == gap and slot < nearest):
                    nearest = clusters.slots[row] = slot
                    gap = clusters.gaps[row] = new_gap
        count_in(clusters, row)
    list_all(clusters, rows.state)


@kernel
def settle(metric: int, clusters: Clusters, rows: Rows) -> None:
    """End the moves that have been started, so that every row has its nearest centre again."""
    table = clusters.table
    count = 0
    for slot in range(table.shape[1]):
        table[NEAR, count] = slot
        count += table[UNSETTLED, slot]
        table[UNSETTLED, slot] = False
    if count:
        _attract_in_one_pass(metric, clusters, rows, table[NEAR, :count])


@kernel
def _start_placing(
    metric: int, clusters: Clusters, rows: Rows, slot: int, source: Floats, row: int, center: int
) -> None:
    _release(metric, clusters, rows, slot, source, row, center)
    if is_embedding(metric, rows.vectors):
        clusters.table[UNSETTLED, slot] = center != VACANT
    elif center != VACANT:
        _attract(metric, clusters, rows, slot)


@kernel
def place_center(
    metric: int, clusters: Clusters, rows: Rows, slot: int, source: Floats, row: int, center: int
) -> None:
    """Put a slot's centre on a row of `source`. `center` is its entry in the table."""
    _start_placing(metric, clusters, rows, slot, source, row, center)
    settle(metric, clusters, rows)


@kernel
def start_move(metric: int, clusters: Clusters, rows: Rows, slot: int, row: int) -> None:
    """One of several moves, which `settle` must follow. Only embeddings leave it work to do."""
    _start_placing(metric, clusters, rows, slot, places(clusters, rows), max(row, 0), row)


@kernel
def move_center(metric: int, clusters: Clusters, rows: Rows, slot: int, row: int) -> None:
    """To a row of `places`. `VACANT` closes the slot, if another has a centre."""
    start_move(metric, clusters, rows, slot, row)
    settle(metric, clusters, rows)
