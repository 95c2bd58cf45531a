"""Replaces centres that are gone or serve only strays, and fills vacant slots."""

import numpy as np

from kcenter._distance.distance import (
    copy_vector,
    is_embedding,
    length,
    separation,
    separation_within,
)
from kcenter._distance.interruption import is_set
from kcenter._distance.scan import Block, measure, put
from kcenter._search.clusters import (
    CENTER,
    DEPARTED,
    LISTED,
    ROWS_SEEN,
    SIZE,
    STEPS,
    VACANT,
    WORST,
    Clusters,
    Members,
    movable_count,
    places,
    random_below,
    segment,
    take_arrivals,
    tidy,
    worst_served,
)
from kcenter._search.moves import move_center, settle, start_move
from kcenter._store.rows import LIVE, NO_ROW, ROW_COUNT, Rows
from kcenter.arrays import Floats, Indices, Ints
from kcenter.compiled import inlined, kernel

_ROUNDS = 8
_RIVALS = 4
_MEMBERS_PER_DRAW = 4
_SAMPLED_MEMBERS = 16
# Strays are this many times farther from other centres, for each of them, than ignored points are.
STRAY_FACTOR = 2
_LARGEST_STRAY_FACTOR = 10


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
    if is_embedding(
        metric, rows.vectors
    ):  # no member is much more central, so lifetimes count more
        count = min(count, 1 + len(members) // _MEMBERS_PER_DRAW)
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
def nearest_site(metric: int, clusters: Clusters, rows: Rows, row: int) -> tuple[int, float]:
    """The site that is nearest to a row, and their separation."""
    nearest = 0
    narrowest = np.inf
    for site in range(len(clusters.sites)):
        gap = separation(metric, clusters.sites, site, rows.vectors, row)
        if gap < narrowest:
            nearest = site
            narrowest = gap
    clusters.tally[STEPS] += len(clusters.sites)
    return nearest, narrowest


@inlined
def _better_place_for(metric: int, clusters: Clusters, rows: Rows, row: int) -> int:
    """The row itself or its nearest site, or NO_ROW if a centre serves it as well already."""
    place = row
    gap = 0.0
    if len(clusters.sites):
        place, gap = nearest_site(metric, clusters, rows, row)
    return place if gap < clusters.gaps[row] else NO_ROW


@kernel
def open_first(metric: int, clusters: Clusters, rows: Rows) -> bool:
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
    if len(clusters.sites):
        first, _ = nearest_site(metric, clusters, rows, first)
    clusters.table[CENTER, 0] = first
    copy_vector(places(clusters, rows), first, clusters.center_vectors, 0)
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
    on_point = center >= 0 and len(clusters.sites) == 0
    gone: bool = center == DEPARTED or (on_point and rows.state[center] != LIVE)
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
                start_move(metric, clusters, rows, slot, row)
                moves += 1
        settle(metric, clusters, rows)
        if moves == 0:
            break
    for slot in range(table.shape[1]):
        if is_gone(clusters, rows, slot):
            table[CENTER, slot] = VACANT
            table[WORST, slot] = NO_ROW
            table[LISTED, slot] = 0


@kernel
def _place_for_farthest(metric: int, clusters: Clusters, rows: Rows, pool: Indices) -> int:
    """Find the farthest of these rows that a new centre could help, and its place; or NO_ROW."""
    best = NO_ROW
    widest = 0.0
    for row in pool:
        if row != NO_ROW and clusters.gaps[row] > widest:
            place = _better_place_for(metric, clusters, rows, row)
            if place != NO_ROW:
                best = place
                widest = clusters.gaps[row]
    return best


@kernel
def _next_place(metric: int, clusters: Clusters, rows: Rows, worst: Indices) -> int:
    """Farthest-first, past the outliers while any other row is unserved. NO_ROW if none is."""
    worst_served(clusters, rows, worst)
    place = _place_for_farthest(metric, clusters, rows, worst[:1])
    if place == NO_ROW:
        place = _place_for_farthest(metric, clusters, rows, worst)
    if place != NO_ROW or len(clusters.sites) == 0:
        return place
    # The farthest rows have their nearest sites, so the radius is the best. Others may still gain.
    count = 0
    for slot in range(len(clusters.reaches)):
        members = clusters.members[segment(clusters, slot)]
        for i in range(0, len(members), 1 + len(members) // _SAMPLED_MEMBERS):
            rows.scratch[count] = members[i]
            count += rows.state[members[i]] == LIVE
    return _place_for_farthest(metric, clusters, rows, rows.scratch[:count])


@kernel
def fill_vacant(metric: int, clusters: Clusters, rows: Rows, worst: Indices) -> int:
    """Counts the new centres. A slot stays vacant only if no centre could lower the radius."""
    opened = 0
    for slot in range(movable_count(clusters)):
        if clusters.table[CENTER, slot] == VACANT and not is_set(clusters.tile.stop):
            place = _next_place(metric, clusters, rows, worst)
            if place == NO_ROW:
                break
            move_center(metric, clusters, rows, slot, place)
            opened += 1
    return opened


@inlined
def is_isolated(metric: int, clusters: Clusters, slot: int, distance: float) -> bool:
    """Whether every other centre is farther than that from this one."""
    vectors = clusters.center_vectors
    span = separation_within(metric, distance)
    for other, center in enumerate(clusters.table[CENTER]):
        is_other = other != slot and center != VACANT
        if is_other and separation(metric, vectors, slot, vectors, other) <= span:
            return False
    return True


@inlined
def _served_count(clusters: Clusters, slot: int, worst: Indices, gap: float) -> int:
    """A cluster's size without the rows that are ignored, given what `worst_served` found."""
    count: int = clusters.table[SIZE, slot]
    for row in worst:
        count -= row != NO_ROW and clusters.slots[row] == slot and clusters.gaps[row] > gap
    return count


@kernel
def release_strays(metric: int, clusters: Clusters, rows: Rows, worst: Indices) -> int:
    """Where a few far rows have a centre while nearer ones are ignored, let the two change places.

    The radius cannot tell those two answers apart, or even prefers the wrong one. Counts the moves.
    """
    released = 0
    gap = worst_served(clusters, rows, worst)
    for slot in range(movable_count(clusters)):
        if clusters.table[SIZE, slot] >= 2 * len(worst) or is_set(clusters.tile.stop):
            continue
        count = _served_count(clusters, slot, worst, gap)
        factor = min(STRAY_FACTOR * count, _LARGEST_STRAY_FACTOR)
        radius = length(metric, gap)
        if not 0 < count < len(worst) or not is_isolated(metric, clusters, slot, factor * radius):
            continue
        # Those rows would be ignored in place of as many others, of which this is the farthest.
        displaced = worst_served(clusters, rows, worst[: len(worst) - count])
        distance = factor * length(metric, displaced) + length(
            metric, min(gap, clusters.reaches[slot])
        )
        if displaced > 0 and is_isolated(metric, clusters, slot, distance):
            place = _better_place_for(metric, clusters, rows, worst[0])
            if place != NO_ROW:
                move_center(metric, clusters, rows, slot, place)
                released += 1
        gap = worst_served(clusters, rows, worst)
    return released


@kernel
def adopt(metric: int, clusters: Clusters, rows: Rows, centers: Indices, worst: Indices) -> None:
    """Put distinct rows of `places` in the first slots, and fill those that are left vacant."""
    table = clusters.table
    for slot in range(movable_count(clusters)):
        table[CENTER, slot] = center = centers[slot] if slot < len(centers) else VACANT
        if center != VACANT:
            copy_vector(places(clusters, rows), center, clusters.center_vectors, slot)
    for slot in range(len(clusters.reaches)):
        table[SIZE, slot] = 0
        table[LISTED, slot] = 0
        table[WORST, slot] = NO_ROW
        clusters.reaches[slot] = 0.0
    clusters.tally[ROWS_SEEN] = 0
    take_arrivals(metric, clusters, rows)
    fill_vacant(metric, clusters, rows, worst)
