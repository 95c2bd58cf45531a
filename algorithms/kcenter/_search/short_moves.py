"""Finds the nearest place from which a centre does its job.

A centre's job is to reach, within a target, the rows that no other centre does. Only a few extreme
ones among them decide which places will do, so both searches here meet them one at a time.
"""

import math

import numpy as np

from kcenter._distance.distance import (
    copy_vector,
    is_embedding,
    length,
    separation,
    separation_within,
)
from kcenter._distance.interruption import is_set
from kcenter._distance.scan import keep_all_unreached
from kcenter._search.clusters import CENTER, VACANT, Clusters, segment, tidy, worst_served
from kcenter._search.moves import settle, start_move
from kcenter._search.recenter import long_lived_member
from kcenter._store.rows import NO_ROW, Rows
from kcenter.arrays import Floats, Indices, Ints
from kcenter.compiled import inlined, kernel

MOST_EXTREMES = 24
_SHORT_ENOUGH = 0.25  # a move of less than this share of the radius is left as it is
_MOST_STEPS = 60  # among the extremes that are known, before it is given up


@kernel
def sole_members(metric: int, clusters: Clusters, rows: Rows, slot: int, target: float) -> int:
    """Put in the scratch space the rows that this slot alone reaches, and count them."""
    tidy(clusters, rows, slot)
    count = 0
    for row in clusters.members[segment(clusters, slot)]:
        rows.scratch[count] = row
        count += clusters.gaps[row] <= target
    vectors = clusters.center_vectors
    spread = length(metric, min(target, clusters.reaches[slot]))
    span = separation_within(metric, spread + length(metric, target))
    near_count = 0
    for other, center in enumerate(clusters.table[CENTER]):
        is_other = other != slot and center != VACANT
        if is_other and separation(metric, vectors, slot, vectors, other) <= span:
            copy_vector(vectors, other, clusters.near_vectors, near_count)
            near_count += 1
    near = clusters.near_vectors[:near_count]
    members = rows.scratch[:count]
    return keep_all_unreached(metric, target, near, rows.vectors, members, clusters.tile)


@inlined
def _farthest(
    metric: int, vectors: Floats, pool: Indices, places: Floats, place: int
) -> tuple[int, float]:
    farthest = NO_ROW
    widest = -1.0
    for row in pool:
        gap = separation(metric, places, place, vectors, row)
        if gap > widest:
            farthest = row
            widest = gap
    return farthest, widest


@kernel
def nearest_candidate(
    metric: int,
    vectors: Floats,
    must_reach: Indices,
    target: float,
    origin: Floats,
    places: Floats,
    candidates: Indices,
) -> int:
    """Of some rows of `places`, the nearest to the origin that reaches all of some rows, or NO_ROW.

    Each candidate that fails names a row that it misses, and all others that miss it are dropped.
    """
    for _ in range(MOST_EXTREMES):
        nearest = NO_ROW
        narrowest = np.inf
        for place in candidates:
            gap = separation(metric, origin, 0, places, place)
            if gap < narrowest:
                nearest = place
                narrowest = gap
        if nearest == NO_ROW:
            break
        missed, widest = _farthest(metric, vectors, must_reach, places, nearest)
        if widest <= target:
            return nearest
        count = 0
        for place in candidates:
            candidates[count] = place
            count += separation(metric, places, place, vectors, missed) <= target
        candidates = candidates[:count]
    return NO_ROW


@kernel
def shorten_moves(
    metric: int,
    clusters: Clusters,
    rows: Rows,
    before: Ints,
    origins: Floats,
    worst: Indices,
    candidates: Indices,
) -> None:
    """For centres on points: each that has moved far takes a nearer one that keeps the radius.

    `before` and `origins` have each slot's earlier row and vector. The candidates are that row, if
    it is still live, and some long-lived members. For embeddings only that row is tried.
    """
    target = worst_served(clusters, rows, worst)
    short = separation_within(metric, _SHORT_ENOUGH * length(metric, target))
    only_back = is_embedding(metric, rows.vectors)
    for slot, old in enumerate(before):
        center = clusters.table[CENTER, slot]
        if old == VACANT or center == VACANT or old == center or is_set(clusters.tile.stop):  # noqa: SIM109
            continue
        if old < 0 and (
            only_back or separation(metric, origins, slot, rows.vectors, center) <= short
        ):
            continue
        must_reach = rows.scratch[: sole_members(metric, clusters, rows, slot, target)]
        members = clusters.members[segment(clusters, slot)]
        # A place that has another centre is no candidate.
        candidates[0] = old if old >= 0 and clusters.gaps[old] > 0 else center
        candidates[1] = center
        count = 2 if only_back else min(len(candidates), 2 + 2 * len(members))
        for i in range(2, count):
            candidates[i] = long_lived_member(clusters, rows, members)
        origin = origins[slot : slot + 1]
        vectors = rows.vectors
        nearest = nearest_candidate(
            metric, vectors, must_reach, target, origin, vectors, candidates[:count]
        )
        if nearest != NO_ROW and nearest != center:
            start_move(metric, clusters, rows, slot, nearest)
    settle(metric, clusters, rows)


@inlined
def _step_on_line(position: Floats, goal: Floats, share_left: float) -> None:
    for axis in range(len(position)):
        position[axis] = goal[axis] + share_left * (position[axis] - goal[axis])


@inlined
def _step_on_globe(position: Floats, goal: Floats, chord: float, chord_left: float) -> None:
    """Along the great circle, for unit vectors."""
    arc = 2 * math.asin(min(1.0, chord / 2))
    arc_left = 2 * math.asin(chord_left / 2)
    norm = 0.0
    for axis in range(3):
        position[axis] = math.sin(arc - arc_left) * goal[axis] + math.sin(arc_left) * position[axis]
        norm += position[axis] ** 2
    for axis in range(3):
        position[axis] /= math.sqrt(norm)


@kernel
def step_within_reach(
    metric: int,
    on_globe: bool,
    vectors: Floats,
    must_reach: Indices,
    target: float,
    aim: float,
    position: Floats,
    extremes: Indices,
) -> bool:
    """Step a position towards the farthest row until all are within the target, or give up.

    Each step ends at `aim` from that row. It is a little under the target, so that the steps come
    to an end, and so that the next arrival just beyond that row needs no move.
    """
    for known in range(len(extremes)):
        extremes[known], gap = _farthest(metric, vectors, must_reach, position, 0)
        if gap <= target:
            return True
        row = extremes[known]
        for _ in range(_MOST_STEPS):
            away = length(metric, gap)
            if on_globe:
                _step_on_globe(position[0], vectors[row], away, length(metric, aim))
            else:
                _step_on_line(position[0], vectors[row], length(metric, aim) / away)
            row, gap = _farthest(metric, vectors, extremes[: known + 1], position, 0)
            if gap <= target:
                break
        # A step from an antipode has no direction, and leaves NaN, which is never the farthest.
        if row == NO_ROW or gap > target:
            return False
    return False
