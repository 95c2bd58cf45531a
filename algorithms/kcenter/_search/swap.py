"""A weighted swap search for centres that reach every row within a target.

It works on a short list of *hard* rows. Each step draws a hard row that is out of reach, and makes
the swap that brings it in and leaves the least weight out, even if that is more than before. Rows
left out gain weight, which drives the search out of dead ends. Once all hard rows are in reach,
the other rows are checked, and any that are not become hard.

The search moves a *plan*; the clusters change only when a plan is checked and adopted. A row
can be out of the plan's reach only if its centre has moved or was too far already, so a check
reads few clusters.

Centres are drawn from the live rows, or from the sites if there are any. Fixed centres count
like the others, but are never swapped. Given `Groups`, it makes only swaps that keep their quotas.
numba compiles a version without those branches for callers that have none.
"""

from typing import NamedTuple

import numpy as np

from kcenter._distance.distance import (
    copy_vector,
    length,
    on_map,
    separation,
    separation_up_to,
    separation_within,
)
from kcenter._distance.interruption import is_set
from kcenter._distance.scan import (
    TILE_ROWS,
    Block,
    keep_unreached,
    measure,
    measure_among,
    nearest,
    new_block,
    put,
    scan_steps,
)
from kcenter._search.clusters import (
    CENTER,
    NEAR,
    SIZE,
    STEPS,
    Clusters,
    movable_count,
    places,
    random_below,
    segment,
    smallest_slot,
    worst_served,
)
from kcenter._search.groups import (
    Groups,
    best_site_for,
    count_centers,
    may_replace,
    rank_sites,
    sample_group_sites,
)
from kcenter._search.moves import settle, start_move
from kcenter._search.recenter import STRAY_FACTOR, is_isolated, long_lived_member
from kcenter._store.rows import LIVE, NO_ROW, Rows
from kcenter.arrays import Floats, Indices, Ints
from kcenter.compiled import choosing, inlined, kernel

SITES = 96
_MOST_OWNERS = 24
NO_SLOT = -1
# Rows of `Search.by_slot`: the planned centre; whether its cluster is checked against the plan;
# the weight that only it reaches; and its row in `Search.scores`, or 0.
PLAN, CHECKED, LOSS, SCORE_ROW = range(4)
# Rows of `Search.by_hard`: how many planned centres reach it, and the sum of their slots.
WEIGHT, COVERS, OWNER = range(3)
# Entries of `Search.tally`. A released slot's whole cluster counts among the outliers.
HARD_COUNT, RELEASED, LAST_SLOT, LAST_ROW = range(4)
# Entries of `Search.aim`. Rows with gaps beyond the limit are outliers.
TARGET, LIMIT = range(2)


class Search(NamedTuple):
    """The state of a search for swaps that bring every row within a target radius."""

    by_slot: Indices
    hard: Block
    by_hard: Indices
    sites: Block  # where the next centre might go
    # By site: the weight that it would bring in, then what it would save of each owner's loss.
    scores: Floats
    aim: Floats
    tally: Ints


def new_search(
    k: int, hard_capacity: int, dimension: int = 3, owners: int = _MOST_OWNERS
) -> Search:
    return Search(
        by_slot=np.zeros((4, k), np.int32),
        hard=new_block(hard_capacity, dimension),
        by_hard=np.zeros((3, hard_capacity), np.int32),
        sites=new_block(SITES, dimension),
        scores=np.empty((1 + min(k, owners), SITES)),
        aim=np.zeros(2),
        tally=np.zeros(4, np.int64),
    )


@inlined
def _matters(search: Search, clusters: Clusters, rows: Rows, row: int) -> bool:
    inlier = (
        clusters.gaps[row] <= search.aim[LIMIT] and clusters.slots[row] != search.tally[RELEASED]
    )
    matters: bool = rows.state[row] == LIVE and inlier
    return matters


@inlined
def _owner(search: Search, i: int) -> int:
    """The slot that alone reaches a hard row. A function that is no metric can spoil the sums."""
    owner: int = search.by_hard[OWNER, i]
    return min(max(owner, 0), search.by_slot.shape[1] - 1)


@choosing
def _planned_center(
    search: Search, clusters: Clusters, rows: Rows, slot: int
) -> tuple[Floats, int]:
    """Some vectors, and the row of them that the plan has for a slot."""
    if slot < movable_count(clusters):
        return places(clusters, rows), int(search.by_slot[PLAN, slot])
    return clusters.center_vectors, slot


@kernel
def _count_cover(
    metric: int, search: Search, clusters: Clusters, rows: Rows, slot: int, sign: int
) -> None:
    count = search.tally[HARD_COUNT]
    target = search.aim[TARGET]
    vectors, center = _planned_center(search, clusters, rows, slot)
    measure_among(metric, search.hard, count, rows.vectors, vectors, center)
    gaps = search.hard.gaps
    covers = search.by_hard[COVERS]
    owners = search.by_hard[OWNER]
    for i in range(count):
        change = sign if gaps[i] <= target else 0
        covers[i] += change
        owners[i] += change * slot


@kernel
def begin(metric: int, search: Search, clusters: Clusters, rows: Rows) -> None:
    """Plan from the present centres, with no slot vacant. Hard rows of earlier searches stay."""
    count = 0
    k = len(clusters.reaches)
    for row in search.hard.rows[: search.tally[HARD_COUNT]]:
        if row != NO_ROW and _matters(search, clusters, rows, row):
            put(metric, search.hard, count, rows.vectors, row)
            count += 1
    search.tally[HARD_COUNT] = count
    search.tally[LAST_SLOT] = NO_SLOT
    search.tally[LAST_ROW] = NO_ROW
    search.by_hard[WEIGHT, :count] = 1
    search.by_hard[COVERS:, :count] = 0
    for slot in range(k):
        if is_set(clusters.tile.stop):
            return
        search.by_slot[PLAN, slot] = clusters.table[CENTER, slot]
        search.by_slot[CHECKED, slot] = clusters.reaches[slot] <= search.aim[TARGET]
        _count_cover(metric, search, clusters, rows, slot, 1)
    clusters.tally[STEPS] += count * (4 + 2 * scan_steps(metric, rows.vectors, k))


@inlined
def _make_hard(metric: int, search: Search, clusters: Clusters, rows: Rows, row: int) -> None:
    at = search.tally[HARD_COUNT]
    if at < len(search.hard.rows):
        search.tally[HARD_COUNT] += 1
    else:  # of a few at random, forget the one that has mattered least
        at = random_below(clusters, at)
        for _ in range(4):
            other = random_below(clusters, len(search.hard.rows))
            if search.by_hard[COVERS, other] > search.by_hard[COVERS, at]:
                at = other
    put(metric, search.hard, at, rows.vectors, row)
    search.by_hard[WEIGHT, at] = 1
    search.by_hard[COVERS, at] = 0
    search.by_hard[OWNER, at] = 0


@inlined
def _touches(
    metric: int, search: Search, clusters: Clusters, slot: int, vectors: Floats, row: int
) -> bool:
    """Whether a centre on a row might reach some member of a cluster."""
    span = length(metric, clusters.reaches[slot]) + length(metric, search.aim[TARGET])
    gap = separation(metric, clusters.center_vectors, slot, vectors, row)
    return gap <= separation_within(metric, span)


@kernel
def _farthest_unreached(
    metric: int, search: Search, clusters: Clusters, rows: Rows, slot: int
) -> int:
    plan = search.by_slot[PLAN]
    near_count = 0
    count = 0
    for other in range(len(plan)):
        vectors, center = _planned_center(search, clusters, rows, other)
        if _touches(metric, search, clusters, slot, vectors, center):
            copy_vector(vectors, center, clusters.near_vectors, near_count)
            near_count += 1
    members = clusters.members[segment(clusters, slot)]
    target = search.aim[TARGET]
    # Most members are in reach of their own slot's centre, wherever the plan has put it.
    vectors, center = _planned_center(search, clusters, rows, slot)
    if plan[slot] == clusters.table[CENTER, slot]:
        for row in members:
            rows.scratch[count] = row
            count += clusters.gaps[row] > target
    else:
        for row in members:
            rows.scratch[count] = row
            count += separation_up_to(metric, vectors, center, rows.vectors, row, target) > target
    farthest = NO_ROW
    widest = target
    centers = clusters.near_vectors[:near_count]
    for first in range(0, count, TILE_ROWS):
        part = rows.scratch[first : min(count, first + TILE_ROWS)]
        if not on_map(metric, rows.vectors):  # there it pays to stop at the first centre in reach
            left = keep_unreached(metric, widest, centers, rows.vectors, part, clusters.tile)
            part = part[:left]
        nearest(metric, centers, rows.vectors, part, clusters.tile)
        for i, row in enumerate(part):
            if clusters.tile.gaps[i] > widest and _matters(search, clusters, rows, row):
                farthest = row
                widest = clusters.tile.gaps[i]
    steps = 2 + scan_steps(metric, rows.vectors, near_count)
    clusters.tally[STEPS] += 2 * len(plan) + len(members) + count * steps
    return farthest


@kernel
def _check(metric: int, search: Search, clusters: Clusters, rows: Rows) -> bool:
    """Whether the plan reaches every row. If not, each cluster's farthest becomes hard."""
    reaches_all = True
    for slot in range(len(clusters.reaches)):
        if not search.by_slot[CHECKED, slot]:
            if is_set(clusters.tile.stop):
                return False
            row = _farthest_unreached(metric, search, clusters, rows, slot)
            search.by_slot[CHECKED, slot] = row == NO_ROW
            if row != NO_ROW:
                _make_hard(metric, search, clusters, rows, row)
                reaches_all = False
    return reaches_all


@kernel
def _draw_unreached(search: Search, clusters: Clusters) -> int:
    """Weigh up the hard rows that are out of reach and give one, and total each slot's loss."""
    weights = search.by_hard[WEIGHT]
    covers = search.by_hard[COVERS]
    losses = search.by_slot[LOSS]
    drawn = NO_ROW
    unreached = 0
    losses[:] = 0
    for i in range(search.tally[HARD_COUNT]):
        losses[_owner(search, i)] += weights[i] * (covers[i] == 1)
        if covers[i] == 0:
            weights[i] += 1
            unreached += 1
            if random_below(clusters, unreached) == 0:
                drawn = search.hard.rows[i]
    return drawn


@kernel
def _sample_sites(metric: int, search: Search, clusters: Clusters, rows: Rows, needy: int) -> int:
    """Rows that would reach the needy one, drawn evenly from the clusters around it."""
    near_count = 0
    for slot in range(len(clusters.reaches)):
        clusters.table[NEAR, near_count] = slot
        near_count += _touches(metric, search, clusters, slot, rows.vectors, needy)
    put(metric, search.sites, 0, rows.vectors, needy)
    count = 1
    for position, slot in enumerate(clusters.table[NEAR, :near_count]):
        members = clusters.members[segment(clusters, slot)]
        share = (SITES - count) // (near_count - position)
        for i in range(min(len(members), share)):
            row = (
                members[i] if len(members) <= share else long_lived_member(clusters, rows, members)
            )
            put(metric, search.sites, count, rows.vectors, row)
            near = separation(metric, rows.vectors, needy, rows.vectors, row) <= search.aim[TARGET]
            count += near & (rows.state[row] == LIVE) & (row != search.tally[LAST_ROW])
        clusters.tally[STEPS] += 6 * min(len(members), share)
    return count


@inlined
def _measure_sites(
    metric: int,
    search: Search,
    clusters: Clusters,
    rows: Rows,
    count: int,
    vectors: Floats,
    row: int,
) -> None:
    measure_among(metric, search.sites, count, places(clusters, rows), vectors, row)


@kernel
def _sample_given_sites(
    metric: int, search: Search, clusters: Clusters, rows: Rows, needy: int
) -> int:
    """The sites that reach the needy row, or an even sample of them. There may be none."""
    sites = clusters.sites
    count = 0
    reaching = NO_ROW
    for site in range(len(sites)):
        if separation(metric, rows.vectors, needy, sites, site) <= search.aim[TARGET]:
            reaching = site
            if site != search.tally[LAST_ROW]:
                count += 1
                at = count - 1 if count <= SITES else random_below(clusters, count)
                if at < SITES:
                    put(metric, search.sites, at, sites, site)
    if count == 0 and reaching != NO_ROW:  # the site that was just left is the only one
        put(metric, search.sites, 0, sites, reaching)
        count = 1
    clusters.tally[STEPS] += len(sites)
    return min(count, SITES)


@kernel
def _score_sites(
    metric: int, search: Search, clusters: Clusters, rows: Rows, needy: int, site_count: int
) -> None:
    count = search.tally[HARD_COUNT]
    target = search.aim[TARGET]
    used = 1
    search.by_slot[SCORE_ROW] = 0
    search.scores[0] = 0.0
    measure(metric, search.hard, count, rows.vectors, needy)
    twice = separation_within(metric, 2 * length(metric, target))
    for i in range(count):
        if search.hard.gaps[i] > twice or search.by_hard[COVERS, i] > 1:
            continue
        if is_set(clusters.tile.stop):
            return
        line = 0
        if search.by_hard[COVERS, i] == 1:
            owner = _owner(search, i)
            if search.by_slot[SCORE_ROW, owner] == 0:
                if used == len(search.scores):
                    continue
                search.by_slot[SCORE_ROW, owner] = used
                search.scores[used] = 0.0
                used += 1
            line = search.by_slot[SCORE_ROW, owner]
        _measure_sites(
            metric, search, clusters, rows, site_count, rows.vectors, search.hard.rows[i]
        )
        scores = search.scores[line]
        gaps = search.sites.gaps
        weight = float(search.by_hard[WEIGHT, i])
        for site in range(site_count):
            scores[site] += weight if gaps[site] <= target else 0.0
        clusters.tally[STEPS] += 20 + scan_steps(metric, rows.vectors, site_count)


@kernel
def _best_swap(
    metric: int,
    search: Search,
    clusters: Clusters,
    rows: Rows,
    site_count: int,
    groups: Groups | None,
) -> tuple[int, int]:
    """The slot and its new row. Among equals, a slot that has moved already, and a short move."""
    gains = search.scores[0]
    sites = search.sites.rows[:site_count]
    widest = 0
    if groups is None:
        for site in range(site_count):
            widest = site if gains[site] > gains[widest] else widest
    else:
        count_centers(groups, search.by_slot[PLAN], sites)
        widest = rank_sites(groups, sites, gains)
    best_slot = NO_SLOT
    best_site = 0
    best = -np.inf
    k = movable_count(clusters)
    first = random_below(clusters, k)
    per_gap = 0.05 / max(search.aim[TARGET], 1e-300)
    for turn in range(first, first + k):
        slot = turn if turn < k else turn - k
        if slot == search.tally[LAST_SLOT] and k > 1:
            continue
        center = search.by_slot[PLAN, slot]
        line = search.by_slot[SCORE_ROW, slot]
        base = 0.25 * (center != clusters.table[CENTER, slot]) - search.by_slot[LOSS, slot]
        if line == 0:
            site = widest if groups is None else best_site_for(groups, center, widest, gains)
            if site >= 0 and base + gains[site] - 0.5 > best:
                best_slot = slot
                best_site = site
                best = base + gains[site] - 0.5
            continue
        _measure_sites(metric, search, clusters, rows, site_count, places(clusters, rows), center)
        for site in range(site_count):
            score = base + gains[site] + search.scores[line, site]
            score -= min(0.5, per_gap * search.sites.gaps[site])
            if score > best and (groups is None or may_replace(groups, center, sites[site])):
                best_slot = slot
                best_site = site
                best = score
        clusters.tally[STEPS] += site_count
    return best_slot, search.sites.rows[best_site]


@kernel
def _swap(metric: int, search: Search, clusters: Clusters, rows: Rows, slot: int, row: int) -> None:
    plan = search.by_slot[PLAN]
    old = search.by_slot[PLAN, slot]
    _count_cover(metric, search, clusters, rows, slot, -1)
    plan[slot] = row
    search.tally[LAST_SLOT] = slot
    search.tally[LAST_ROW] = old
    _count_cover(metric, search, clusters, rows, slot, 1)
    vectors = places(clusters, rows)
    for other in range(len(plan)):
        moved = plan[other] != clusters.table[CENTER, other]
        leans = moved or clusters.reaches[other] > search.aim[TARGET]
        if leans and (other == slot or _touches(metric, search, clusters, other, vectors, old)):
            search.by_slot[CHECKED, other] = False
    count = search.tally[HARD_COUNT]
    clusters.tally[STEPS] += 6 * len(plan) + count + 4 * scan_steps(metric, rows.vectors, count)


@inlined
def _planned(search: Search, row: int) -> bool:
    """Only rounding, or a function that is no metric, can offer a centre as a site."""
    found = False
    for center in search.by_slot[PLAN]:
        found |= center == row
    return found


@kernel
def run(
    metric: int,
    search: Search,
    clusters: Clusters,
    rows: Rows,
    steps: int,
    groups: Groups | None = None,
) -> bool:
    """Go on for about so many steps. If the plan comes to reach every row, adopt it."""
    stop = clusters.tally[STEPS] + steps
    while clusters.tally[STEPS] < stop and not is_set(clusters.tile.stop):
        needy = _draw_unreached(search, clusters)
        if needy != NO_ROW:
            if len(clusters.sites):
                site_count = _sample_given_sites(metric, search, clusters, rows, needy)
                if site_count == 0:  # no centres on these sites can meet the target
                    return False
            elif groups is None:
                site_count = _sample_sites(metric, search, clusters, rows, needy)
            else:
                target = search.aim[TARGET]
                barred = search.tally[LAST_ROW]
                site_count = sample_group_sites(
                    metric, groups, clusters, rows.vectors, search.sites, needy, target, barred
                )
            _score_sites(metric, search, clusters, rows, needy, site_count)
            slot, row = _best_swap(metric, search, clusters, rows, site_count, groups)
            if groups is not None and (slot == NO_SLOT or _planned(search, row)):
                search.tally[LAST_SLOT] = NO_SLOT
                search.tally[LAST_ROW] = NO_ROW
                clusters.tally[STEPS] += len(clusters.reaches) + search.tally[HARD_COUNT]
            else:
                _swap(metric, search, clusters, rows, slot, row)
        elif _check(metric, search, clusters, rows):
            for slot, row in enumerate(search.by_slot[PLAN]):
                if row != clusters.table[CENTER, slot] and not is_set(clusters.tile.stop):
                    start_move(metric, clusters, rows, slot, int(np.int64(row)))
            settle(metric, clusters, rows)
            return True
    return False


@kernel
def set_aim(
    metric: int,
    search: Search,
    clusters: Clusters,
    rows: Rows,
    target: float,
    worst: Indices,
    release: bool,
) -> None:
    """The rows in `worst`, but for one, are the outliers.

    With `release`, the smallest cluster is among them if it is small enough, which frees its
    centre. It must not be much nearer than the rows that then have to be served: those are strays.
    """
    search.aim[TARGET] = target
    smallest = smallest_slot(clusters)
    size = clusters.table[SIZE, smallest]
    if release and size < len(worst):
        limit = worst_served(clusters, rows, worst[: len(worst) - size])
        if size == 0 or is_isolated(
            metric, clusters, smallest, length(metric, limit) / STRAY_FACTOR
        ):
            search.tally[RELEASED] = smallest
            search.aim[LIMIT] = limit
            return
    search.tally[RELEASED] = NO_SLOT
    search.aim[LIMIT] = worst_served(clusters, rows, worst)
