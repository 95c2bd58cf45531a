"""Every live row's nearest centre, kept exact as rows come and go. `moves` moves the centres.

A centre has a fixed *slot*. Each cluster lists its members in a segment of one shared array, so
a move reads only the clusters that the triangle inequality cannot rule out. A departed row stays
listed until its segment is next rewritten. Fixed centres have the last slots.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kcenter._core.placement import ON_POINTS, Placement
from kcenter._core.prefetch import AHEAD, prefetch
from kcenter._distance.distance import (
    copy_vector,
    separation,
)
from kcenter._distance.scan import Tile, assign_rows, new_tile
from kcenter._store.rows import DEPARTURE_COUNT, LIVE, NO_ROW, ROW_COUNT, Rows
from kcenter.arrays import Codes, Floats, Indices, Ints
from kcenter.compiled import choosing, inlined, kernel

VACANT = NO_ROW
DEPARTED = -2  # a centre whose row has been compacted away; it holds its place until replaced
OFF_ROWS = -3  # a centre that is fixed, or placed anywhere
# Rows of `Clusters.table`. `WORST` is the member with the widest gap, or NO_ROW if not known.
# `UNSETTLED` marks a centre that has moved, and has yet to take rows from the other clusters.
CENTER, SIZE, WORST, START, LISTED, ROOM, NEAR, UNSETTLED = range(8)
# Entries of `Clusters.tally`. A step is about one row read.
ROWS_SEEN, DEPARTURES_SEEN, MEMBERS_END, STEPS, RANDOM = range(5)
_SPARE_MEMBERS = 8

Members = NDArray[np.uint32]  # unsigned, so that indexing with one needs no test for negatives


class Clusters(NamedTuple):
    """Some centres, and the live rows that are nearest to each."""

    # By slot.
    table: Indices
    center_vectors: Floats
    reaches: Floats  # no member's gap is wider
    near_vectors: Floats  # scratch: the centres in the slots `table[NEAR]`, and one more place
    # By row.
    slots: Indices
    gaps: Floats  # the separation from the nearest centre
    members: Members
    tile: Tile
    tally: Ints
    sites: Floats  # if there are any, `table[CENTER]` has rows of these, not of the store
    fixed_count: int


def new_clusters(k: int, rows: Rows, tile: Tile, placement: Placement = ON_POINTS) -> Clusters:
    """With k vacant slots."""
    capacity, axes = rows.vectors.shape
    tally = np.zeros(5, np.int64)
    tally[DEPARTURES_SEEN] = rows.tally[DEPARTURE_COUNT]
    fixed = placement.fixed
    slot_count = k + len(fixed)
    by_slot = _slot_arrays(slot_count, axes)
    by_row = _row_arrays(slot_count, capacity)
    clusters = Clusters(*by_slot, *by_row, tile, tally, placement.sites.vectors, len(fixed))
    if fixed:
        clusters.table[CENTER, k:] = OFF_ROWS
        clusters.center_vectors[k:] = fixed.vectors
    return clusters


def _slot_arrays(k: int, axes: int) -> tuple[Indices, Floats, Floats, Floats]:
    table = np.zeros((8, k), np.int32)
    table[CENTER] = table[WORST] = NO_ROW
    return table, np.zeros((k, axes)), np.zeros(k), np.empty((k + 1, axes))


def _row_arrays(k: int, capacity: int) -> tuple[Indices, Floats, Members]:
    members = np.empty(2 * capacity + 2 * _SPARE_MEMBERS * k, np.uint32)
    return np.empty(capacity, np.int32), np.empty(capacity), members


def resized(clusters: Clusters, capacity: int) -> Clusters:
    """With new row arrays, for `renumber` to fill."""
    slots, gaps, members = _row_arrays(len(clusters.reaches), capacity)
    tile = new_tile(capacity, clusters.tile.stop)
    return clusters._replace(slots=slots, gaps=gaps, members=members, tile=tile)


def with_slots(clusters: Clusters, k: int) -> Clusters:
    """With vacant slots added, up to k. It must be `resized` before they are used."""
    count, axes = clusters.center_vectors.shape
    table, center_vectors, reaches, near_vectors = _slot_arrays(k, axes)
    table[:, :count] = clusters.table
    center_vectors[:count] = clusters.center_vectors
    reaches[:count] = clusters.reaches
    return clusters._replace(
        table=table, center_vectors=center_vectors, reaches=reaches, near_vectors=near_vectors
    )


@inlined
def movable_count(clusters: Clusters) -> int:
    return len(clusters.reaches) - clusters.fixed_count


@choosing
def places(clusters: Clusters, rows: Rows) -> Floats:
    """The vectors on which a search may put centres."""
    return clusters.sites if len(clusters.sites) else rows.vectors


@inlined
def random_below(clusters: Clusters, bound: int) -> int:
    """From a seeded generator, so that the same calls give the same answers."""
    state = clusters.tally[RANDOM] = (
        clusters.tally[RANDOM] * 6364136223846793005 + 1442695040888963407
    )
    drawn: int = ((state >> 33) & 0x7FFFFFFF) * bound >> 31
    return drawn


@inlined
def segment(clusters: Clusters, slot: int) -> slice:
    start = clusters.table[START, slot]
    return slice(start, start + clusters.table[LISTED, slot])


@inlined
def member_ahead(members: Members, i: int) -> int:
    """The row to prefetch while reading the i-th."""
    row: int = members[np.uint64(min(i + AHEAD, len(members) - 1))]
    return row


@inlined
def smallest_slot(clusters: Clusters) -> int:
    sizes = clusters.table[SIZE]
    smallest = 0
    for slot in range(movable_count(clusters)):
        smallest = slot if sizes[slot] < sizes[smallest] else smallest
    return smallest


@inlined
def _list(clusters: Clusters, slot: int, row: int) -> None:
    table = clusters.table
    clusters.members[table[START, slot] + table[LISTED, slot]] = row
    table[LISTED, slot] += 1


@kernel
def list_all(clusters: Clusters, state: Codes) -> None:
    """Lay the segments out afresh, each with room to grow."""
    table = clusters.table
    end = 0
    for slot in range(table.shape[1]):
        table[START, slot] = end
        table[LISTED, slot] = 0
        table[ROOM, slot] = table[SIZE, slot] * 3 // 2 + _SPARE_MEMBERS
        end += table[ROOM, slot]
    clusters.tally[MEMBERS_END] = end
    for row in range(clusters.tally[ROWS_SEEN]):
        if state[row] == LIVE:
            _list(clusters, clusters.slots[row], row)


@inlined
def count_in(clusters: Clusters, row: int) -> None:
    """Add a row to the size and the reach of the cluster that it is labelled with."""
    slot = clusters.slots[row]
    clusters.table[SIZE, slot] += 1
    if clusters.gaps[row] >= clusters.reaches[slot]:
        clusters.reaches[slot] = clusters.gaps[row]
        clusters.table[WORST, slot] = row


@kernel
def enrol(clusters: Clusters, rows: Rows, pool: Indices) -> None:
    """Add rows to the clusters that they are labelled with. Every other live row is enrolled."""
    table = clusters.table
    full = False
    for row in pool:
        slot = clusters.slots[row]
        count_in(clusters, row)
        if table[LISTED, slot] == table[ROOM, slot] and not full:
            end = clusters.tally[MEMBERS_END]
            room = 2 * table[ROOM, slot] + _SPARE_MEMBERS
            full = end + room > len(clusters.members)
            if not full:
                for i, member in enumerate(clusters.members[segment(clusters, slot)]):
                    clusters.members[end + i] = member
                table[START, slot] = end
                table[ROOM, slot] = room
                clusters.tally[MEMBERS_END] = end + room
        if not full:
            _list(clusters, slot, row)
    if full:
        list_all(clusters, rows.state)


@inlined
def gather_near(metric: int, clusters: Clusters, reach: float) -> int:
    """List, in slot order, the centres within reach of the last of `near_vectors`."""
    count = 0
    k = len(clusters.reaches)
    for slot in range(k):
        if clusters.table[CENTER, slot] != VACANT and (
            reach == np.inf
            or separation(metric, clusters.center_vectors, slot, clusters.near_vectors, k) <= reach
        ):
            clusters.table[NEAR, count] = slot
            copy_vector(clusters.center_vectors, slot, clusters.near_vectors, count)
            count += 1
    return count


@kernel
def assign_to_near(
    metric: int, clusters: Clusters, rows: Rows, pool: Indices, near_count: int
) -> None:
    centers = clusters.near_vectors[:near_count]
    slots = clusters.slots
    assign_rows(metric, centers, rows.vectors, pool, clusters.tile, slots, clusters.gaps)
    for row in pool:
        slots[row] = clusters.table[NEAR, slots[row]]
    enrol(clusters, rows, pool)


@kernel
def take_departures(clusters: Clusters, rows: Rows) -> int:
    first = clusters.tally[DEPARTURES_SEEN]
    count = 0
    for row in rows.departures[first : rows.tally[DEPARTURE_COUNT]]:
        if row < clusters.tally[ROWS_SEEN]:
            slot = clusters.slots[row]
            clusters.table[SIZE, slot] -= 1
            count += 1
            if clusters.table[WORST, slot] == row:
                clusters.table[WORST, slot] = NO_ROW
    clusters.tally[DEPARTURES_SEEN] = rows.tally[DEPARTURE_COUNT]
    return count


@kernel
def take_arrivals(metric: int, clusters: Clusters, rows: Rows) -> int:
    """There must be a centre. Only arrivals are measured: a departure can only lower the radius."""
    first = clusters.tally[ROWS_SEEN]
    count = 0
    for row in range(first, rows.tally[ROW_COUNT]):
        clusters.slots[row] = 0
        rows.scratch[count] = row
        count += rows.state[row] == LIVE
    clusters.tally[ROWS_SEEN] = rows.tally[ROW_COUNT]
    if count:
        near_count = gather_near(metric, clusters, np.inf)
        assign_to_near(metric, clusters, rows, rows.scratch[:count], near_count)
    return count


@kernel
def take_changes(metric: int, clusters: Clusters, rows: Rows) -> None:
    take_departures(clusters, rows)
    take_arrivals(metric, clusters, rows)


@kernel
def tidy(clusters: Clusters, rows: Rows, slot: int) -> None:
    """Drop a cluster's departed rows, and find its worst-served member."""
    table = clusters.table
    if table[LISTED, slot] == table[SIZE, slot] and table[WORST, slot] != NO_ROW:
        return
    members = clusters.members[segment(clusters, slot)]
    kept = 0
    worst = NO_ROW
    reach = -1.0
    for i, row in enumerate(members):
        prefetch(clusters.gaps, member_ahead(members, i))
        live = rows.state[row] == LIVE
        members[kept] = row
        kept += live
        if clusters.gaps[row] > reach and live:
            worst = row
            reach = clusters.gaps[row]
    table[LISTED, slot] = kept
    table[WORST, slot] = worst
    clusters.reaches[slot] = max(reach, 0.0)
    clusters.tally[STEPS] += len(members)


@inlined
def _sift_in(heap: Indices, gaps: Floats, row: int) -> None:
    """Replace the narrowest gap of a heap, in which NO_ROW is narrower than any."""
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and _gap(gaps, heap[child + 1]) < _gap(gaps, heap[child]):
            child += 1
        if _gap(gaps, heap[child]) >= gaps[row]:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = row


@inlined
def _gap(gaps: Floats, row: int) -> float:
    return -1.0 if row == NO_ROW else gaps[row]


@kernel
def worst_served(clusters: Clusters, rows: Rows, worst: Indices) -> float:
    """Fill `worst` with the rows of widest gap. The narrowest of them is first; return its gap."""
    table = clusters.table
    gaps = clusters.gaps
    worst[:] = NO_ROW
    for slot in range(len(clusters.reaches)):
        if table[WORST, slot] == NO_ROW:
            tidy(clusters, rows, slot)
        if table[SIZE, slot] and clusters.reaches[slot] > _gap(gaps, worst[0]):
            _sift_in(worst, gaps, table[WORST, slot])
    for slot in range(len(clusters.reaches) if len(worst) > 1 else 0):
        bar = _gap(gaps, worst[0])
        if clusters.reaches[slot] > bar:
            for row in clusters.members[segment(clusters, slot)]:
                if gaps[row] > bar and rows.state[row] == LIVE and row != table[WORST, slot]:
                    _sift_in(worst, gaps, row)
                    bar = _gap(gaps, worst[0])
            clusters.tally[STEPS] += table[LISTED, slot]
    return max(0.0, _gap(gaps, worst[0]))


@kernel
def renumber(old: Clusters, new: Clusters, rows: Rows, kept: Ints) -> int:
    """Follow a compaction into new row arrays, given the kept rows that have been seen.

    Leaves each old row's new number in the scratch space, and counts the departures it took.
    """
    departures = take_departures(old, rows)
    table = old.table
    on_points = len(old.sites) == 0
    for slot in range(table.shape[1]):
        if on_points and table[CENTER, slot] >= 0 and rows.state[table[CENTER, slot]] != LIVE:
            table[CENTER, slot] = DEPARTED
    for number, row in enumerate(kept):
        rows.scratch[row] = number
        new.slots[number] = old.slots[row]
        new.gaps[number] = old.gaps[row]
    for line in (CENTER, WORST):
        for slot in range(table.shape[1]):
            if table[line, slot] >= 0 and (on_points or line == WORST):
                table[line, slot] = rows.scratch[table[line, slot]]
    new.tally[ROWS_SEEN] = len(kept)
    new.tally[DEPARTURES_SEEN] = 0
    return departures
