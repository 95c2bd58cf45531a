"""Two ways to look at the live points: a cluster's members by the page, and a steady sample."""

from typing import NamedTuple

import numpy as np

from kcenter._search.published import Published
from kcenter._store.rows import LIVE
from kcenter._store.store import Point, PointStore
from kcenter.arrays import AnyArray, Floats, Indices, Ints
from kcenter.inputs import checked_count

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_LARGEST_HASH = 2**64 - 1
# A point's id key and source. That order does not shift as other points come and go.
Cursor = tuple[int, int]


class Page(NamedTuple):
    points: list[Point]
    distances: Floats
    next: Cursor | None


def page_of(published: Published, slot: int, limit: int | None, after: Cursor | None) -> Page:
    store, rows = published.store, published.members(slot)
    keys, sources = store.columns["keys"][rows], store.columns["sources"][rows]
    limit = len(rows) if limit is None else checked_count("limit", limit, least=1)
    chosen = np.arange(len(rows))
    if after is not None:
        if not isinstance(after, tuple) or list(map(type, after)) != [int, int]:
            raise ValueError(f"after must be the `next` of an earlier page; got {after!r}")
        chosen = np.flatnonzero((keys > after[0]) | ((keys == after[0]) & (sources > after[1])))
    if more := len(chosen) > limit:  # sort only a page's worth
        chosen = chosen[keys[chosen] <= np.partition(keys[chosen], limit)[limit]]
    chosen = chosen[np.lexsort((sources[chosen], keys[chosen]))][:limit]
    cursor = (int(keys[chosen[-1]]), int(sources[chosen[-1]])) if more else None
    distances = published.metric.distance(published.clusters.gaps[rows[chosen]])
    return Page(store.points(rows[chosen]), distances, cursor)


class Sample(NamedTuple):
    ids: AnyArray
    coords: Floats
    slots: Indices  # of each point's nearest centre


def _lowest_rows(store: PointStore, count: int) -> Ints:
    """Only the rows under a ceiling are sorted. It starts where twice enough are expected."""
    hashes = store.columns["keys"][: store.row_count].view(np.uint64) * _GOLDEN_RATIO
    live = store.rows.state[: store.row_count] == LIVE
    ceiling = 2 * count * _LARGEST_HASH // len(store)
    while len(rows := np.flatnonzero(live & (hashes <= min(ceiling, _LARGEST_HASH)))) < count:
        ceiling *= 4
    return rows[np.argsort(hashes[rows], kind="stable")[:count]]


def sample_of(published: Published, limit: int) -> Sample:
    """The points whose ids have the smallest hashes, so it holds still while others come and go.

    Drawing at random would be cheaper, but a picture of it would flicker, and a reservoir would
    need maintenance at every arrival and expiry.
    """
    store = published.store
    rows = _lowest_rows(store, min(limit, len(store)))
    return Sample(store.ids(rows), store.columns.coords(rows), published.clusters.slots[rows])
