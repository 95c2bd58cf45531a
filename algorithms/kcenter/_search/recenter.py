"""Replaces centres that are gone, and fills vacant slots."""

import numpy as np

from kcenter._distance.distance import copy_vector, length, separation, separation_within
from kcenter._distance.interruption import is_set
from kcenter._distance.scan import Block, measure, put
from kcenter._search.clusters import (
    CENTER,
    LISTED,
    ROWS_SEEN,
    SIZE,
    STEPS,
    VACANT,
    WORST,
    Clusters,
    Members,
    move_center,
    random_below,
    segment,
    take_arrivals,
    tidy,
    worst_served,
)
from kcenter._store.rows import LIVE, NO_ROW, ROW_COUNT, Rows
from kcenter.arrays import Floats, Indices, Ints
from kcenter.compiled import inlined, kernel

_ROUNDS = 8
_RIVALS = 4


@inlined
def long_lived_member(clusters: Clusters, rows: Rows, members: Members) -> int:
    """The longest-lived of a few at random."""
    best: int = members[random_below(clusters, len(members))]
    for _ in range(_RIVALS - 1):
        row = members[random_below(clusters, len(members))]
        best = row if rows.expires_at[row] > rows.expires_at[best] else best
    return best


@kernel
def central_member(
    metric: int,
    clusters: Clusters,
    rows: Rows,
    slot: int,
    limit: float,
    sites: Block,
    radii: Floats,
) -> int:
    """Of a sample of a tidy cluster, the row that best covers the members with gaps up to `limit`.

    Each round takes the site that is best for the extreme members known so far, and looks for a
    member that it serves worse. A handful of extremes decide the answer.
    """
    members = clusters.members[segment(clusters, slot)]
    count = min(len(members), len(radii))
    for i in range(count):
        row = members[i] if count == len(members) else long_lived_member(clusters, rows, members)
        put(metric, sites, i, rows.vectors, row)
        radii[i] = 0.0
    # The members close around the old centre will not be the extremes, and are often the most.
    inner = separation_within(metric, length(metric, min(limit, clusters.reaches[slot])) / 3)
    inner = inner if count < len(members) else 0.0
    outer = 0
    for row in members:
        rows.scratch[outer] = row
        outer += (inner <= clusters.gaps[row]) & (clusters.gaps[row] <= limit)
    site = best = sites.rows[0]
    best_radius = np.inf
    for _ in range(_ROUNDS):
        extreme = NO_ROW
        radius = -1.0
        for row in rows.scratch[:outer]:
            gap = separation(metric, rows.vectors, site, rows.vectors, row)
            if gap > radius:
                extreme = row
                radius = gap
        clusters.tally[STEPS] += outer + 2 * count
        if radius < best_radius:
            best = site
            best_radius = radius
        if extreme == NO_ROW:
            break
        measure(metric, sites, count, rows.vectors, extreme)
        least = np.inf
        for i in range(count):
            radii[i] = max(radii[i], sites.gaps[i])
            if radii[i] < least:
                site = sites.rows[i]
                least = radii[i]
        if least >= best_radius:
            break
    return int(best)


@kernel
def open_first(clusters: Clusters, rows: Rows) -> bool:
    """If every slot is vacant, start from the longest-lived row."""
    for center in clusters.table[CENTER]:
        if center != VACANT:
            return False
    first = NO_ROW
    for row in range(rows.tally[ROW_COUNT]):
        if rows.state[row] == LIVE and (
            first == NO_ROW or rows.expires_at[row] > rows.expires_at[first]
        ):
            first = row
    clusters.table[CENTER, 0] = first
    copy_vector(rows.vectors, first, clusters.center_vectors, 0)
    return True


@kernel
def follow_renewals(clusters: Clusters, rows: Rows, keys: Ints, center_keys: Ints) -> int:
    """A centre that comes back in the same place keeps its slot. Counts the centres still gone."""
    table = clusters.table
    gone = 0
    for slot in range(table.shape[1]):
        if is_gone(clusters, rows, slot):
            tidy(clusters, rows, slot)
            for row in clusters.members[segment(clusters, slot)]:
                if clusters.gaps[row] == 0 and keys[row] == center_keys[slot]:
                    table[CENTER, slot] = row
            gone += is_gone(clusters, rows, slot)
    return gone


@inlined
def is_gone(clusters: Clusters, rows: Rows, slot: int) -> bool:
    center = clusters.table[CENTER, slot]
    gone: bool = center != VACANT and (center < 0 or rows.state[center] != LIVE)
    return gone


@kernel
def replace_gone(
    metric: int, clusters: Clusters, rows: Rows, limit: float, sites: Block, radii: Floats
) -> None:
    """Each by a central and long-lived member of its own cluster, if it has any left."""
    table = clusters.table
    # A move may hand rows to a centre that is gone, so empty slots are vacated only at the end.
    for _ in range(table.shape[1]):
        moves = 0
        for slot in range(table.shape[1]):
            if is_gone(clusters, rows, slot) and table[SIZE, slot]:
                if is_set(clusters.tile.stop):
                    return
                tidy(clusters, rows, slot)
                row = central_member(metric, clusters, rows, slot, limit, sites, radii)
                move_center(metric, clusters, rows, slot, row)
                moves += 1
        if moves == 0:
            break
    for slot in range(table.shape[1]):
        if is_gone(clusters, rows, slot):
            table[CENTER, slot] = VACANT
            table[WORST, slot] = NO_ROW
            table[LISTED, slot] = 0


@kernel
def fill_vacant(metric: int, clusters: Clusters, rows: Rows, worst: Indices) -> int:
    """Farthest-first, past the outliers while any other row is unserved. Counts the new centres."""
    opened = 0
    for slot in range(clusters.table.shape[1]):
        if clusters.table[CENTER, slot] == VACANT and not is_set(clusters.tile.stop):
            served = worst_served(clusters, rows, worst) == 0
            if served and worst_served(clusters, rows, worst[:1]) == 0:
                break
            move_center(metric, clusters, rows, slot, worst[0])
            opened += 1
    return opened


@kernel
def adopt(metric: int, clusters: Clusters, rows: Rows, centers: Indices, worst: Indices) -> None:
    """Make distinct rows the centres. Each takes the slot that served it, if no other has."""
    table = clusters.table
    k = len(clusters.reaches)
    plan = table[CENTER]
    if clusters.tally[ROWS_SEEN] == 0:
        for slot, row in enumerate(centers):
            plan[slot] = row
    else:
        plan[:] = VACANT
        for row in centers:
            plan[clusters.slots[row]] = row
        free = 0
        for row in centers:
            if plan[clusters.slots[row]] != row:
                while plan[free] != VACANT:
                    free += 1
                plan[free] = row
    for slot in range(k):
        table[SIZE, slot] = 0
        table[LISTED, slot] = 0
        table[WORST, slot] = NO_ROW
        clusters.reaches[slot] = 0.0
        if plan[slot] != VACANT:
            copy_vector(rows.vectors, plan[slot], clusters.center_vectors, slot)
    clusters.tally[ROWS_SEEN] = 0
    take_arrivals(metric, clusters, rows)
    fill_vacant(metric, clusters, rows, worst)
