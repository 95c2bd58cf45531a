"""What the swap search needs under quotas: which swaps keep them, and sites from every group.

Sites drawn from the clusters would seldom be of a rare group. So the rows are laid out in
*strata*, one for each group that may have centres, shuffled within. A needy row gets a *pool* of
its neighbours in each stratum, which is kept for the next times that it is drawn.
"""

from typing import NamedTuple

import numpy as np

from kcenter._distance.distance import separation
from kcenter._distance.scan import Block, measure_part, put, whole_block
from kcenter._search.clusters import STEPS, Clusters, random_below
from kcenter._store.rows import NO_ROW
from kcenter.arrays import Floats, Indices, Ints
from kcenter.compiled import inlined, kernel

NO_SITE = -1
_SITES = 48
_MOST_STRATA = 24  # more groups than this share them
_POOLS = 4096
_POOL_ROWS = 512
_POOL_USES = 32
_SCANNED_ROWS = 512  # at a time, until a pool is full
# Rows of `Groups.table`: the quota, the planned centres, and the site that would gain most.
LEAST, MOST, COUNT, BEST_SITE = range(4)
# Rows of `Groups.by_pool`: the needy row, and how often it may still draw from the pool.
NEEDY, USES = range(2)


class Groups(NamedTuple):
    """The groups and quotas that a swap search must respect, and its pools of sites."""

    of_row: Indices
    table: Indices
    starts: Ints  # of the strata, and the end of the last
    everyone: Block
    pools: Indices  # by pool and stratum: how many rows, then those rows
    by_pool: Indices
    pool_of_row: Indices
    pools_filled: Ints  # one entry


def stratify(of_row: Indices, most: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """An order for the rows, and where its strata start. Rare groups come first."""
    by_size = np.bincount(of_row, minlength=len(most)).argsort(kind="stable")
    usable = by_size[most[by_size] > 0]
    count = min(len(usable), _MOST_STRATA)
    stratum = np.full(len(most), count, np.uint8)
    stratum[usable] = np.arange(len(usable)) * count // len(usable)
    shuffled = rng.permutation(len(of_row))
    strata = stratum[of_row[shuffled]]
    order = strata.argsort(kind="stable")
    return shuffled[order], strata[order].searchsorted(np.arange(count + 1, dtype=np.uint8))


def new_groups(
    metric: int, vectors: Floats, of_row: Indices, starts: Ints, least: Ints, most: Ints
) -> Groups:
    """For rows in the order that `stratify` gave."""
    table = np.zeros((4, len(least)), np.int32)
    strata = len(starts) - 1
    table[LEAST] = least
    table[MOST] = most
    pools = min(_POOLS, len(vectors))
    return Groups(
        of_row=of_row,
        table=table,
        starts=starts,
        everyone=whole_block(metric, vectors, scans=pools),
        pools=np.empty((pools, strata, 1 + _POOL_ROWS // strata), np.int32),
        by_pool=np.full((2, pools), NO_ROW, np.int32),
        pool_of_row=np.zeros(len(vectors), np.int32),
        pools_filled=np.zeros(1, np.int64),
    )


@inlined
def count_centers(groups: Groups, plan: Indices, sites: Indices) -> None:
    """Start afresh on the groups of these centres and sites. No other group is then read."""
    for rows in (plan, sites):
        for row in rows:
            group = groups.of_row[row]
            groups.table[COUNT, group] = 0
            groups.table[BEST_SITE, group] = NO_SITE
    for row in plan:
        groups.table[COUNT, groups.of_row[row]] += 1


@inlined
def _can_grow(groups: Groups, group: int) -> bool:
    return bool(groups.table[COUNT, group] < groups.table[MOST, group])


@inlined
def _can_shrink(groups: Groups, group: int) -> bool:
    return bool(groups.table[COUNT, group] > groups.table[LEAST, group])


@inlined
def may_replace(groups: Groups, center: int, row: int) -> bool:
    old = groups.of_row[center]
    new = groups.of_row[row]
    return bool(old == new) or (_can_shrink(groups, old) and _can_grow(groups, new))


@inlined
def _better(gains: Floats, site: int, other: int) -> int:
    return other if site == NO_SITE or (other != NO_SITE and gains[other] > gains[site]) else site


@inlined
def rank_sites(groups: Groups, sites: Indices, gains: Floats) -> int:
    """Note each group's best site. Returns the best of any group that has room for a centre."""
    newcomer = NO_SITE
    for site, row in enumerate(sites):
        group = groups.of_row[row]
        groups.table[BEST_SITE, group] = _better(gains, groups.table[BEST_SITE, group], site)
        if _can_grow(groups, group):
            newcomer = _better(gains, newcomer, site)
    return newcomer


@inlined
def best_site_for(groups: Groups, center: int, newcomer: int, gains: Floats) -> int:
    """Of the ranked sites that may replace a centre, the one that gains most, or NO_SITE."""
    group = groups.of_row[center]
    rival = newcomer if _can_shrink(groups, group) else NO_SITE
    return _better(gains, groups.table[BEST_SITE, group], rival)


@kernel
def _fill_pool(
    metric: int, groups: Groups, clusters: Clusters, vectors: Floats, needy: int, target: float
) -> None:
    """Read each stratum from a random place, until enough rows are in reach."""
    gaps = groups.everyone.gaps
    for stratum in range(len(groups.starts) - 1):
        first = groups.starts[stratum]
        end = groups.starts[stratum + 1]
        pool = groups.pools[groups.pool_of_row[needy], stratum]
        count = 0
        parts = (end - first + _SCANNED_ROWS - 1) // _SCANNED_ROWS
        first_part = random_below(clusters, parts)
        for part in range(first_part, first_part + parts):
            start = first + part % parts * _SCANNED_ROWS
            stop = min(end, start + _SCANNED_ROWS)
            measure_part(metric, groups.everyone, start, stop, vectors, needy)
            clusters.tally[STEPS] += stop - start
            for row in range(start, stop):
                if gaps[row] <= target:
                    # Once the pool is full, the rest of this part still gets its chance.
                    count += 1
                    at = count if count < len(pool) else 1 + random_below(clusters, count)
                    if at < len(pool):
                        pool[at] = row
            if count >= len(pool) - 1:
                break
        pool[0] = min(count, len(pool) - 1)


@kernel
def sample_group_sites(
    metric: int,
    groups: Groups,
    clusters: Clusters,
    vectors: Floats,
    sites: Block,
    needy: int,
    target: float,
    barred: int,
) -> int:
    """Rows that would reach the needy one, drawn evenly from the strata. There may be none."""
    at = groups.pool_of_row[needy]
    if groups.by_pool[NEEDY, at] != needy:
        at = groups.pool_of_row[needy] = groups.pools_filled[0] % len(groups.pools)
        groups.by_pool[NEEDY, at] = needy
        groups.by_pool[USES, at] = 0
        groups.pools_filled[0] += 1
    if groups.by_pool[USES, at] == 0:
        _fill_pool(metric, groups, clusters, vectors, needy, target)
        groups.by_pool[USES, at] = _POOL_USES
    groups.by_pool[USES, at] -= 1
    count = 0
    strata = len(groups.starts) - 1
    for stratum in range(strata):
        pool = groups.pools[at, stratum]
        share = (_SITES - count) // (strata - stratum)
        first = random_below(clusters, pool[0])
        for i in range(first, first + min(share, pool[0])):
            row = pool[1 + i % pool[0]]
            put(metric, sites, count, vectors, row)
            count += row != barred and separation(metric, vectors, needy, vectors, row) <= target
    clusters.tally[STEPS] += 6 * _SITES
    return count
