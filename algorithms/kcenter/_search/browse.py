"""Ways to look at the live points: a cluster's members, its typical one, and a steady sample."""

from typing import NamedTuple

import numpy as np

from kcenter._core.neighbors import nearest_rows, typical_row
from kcenter._search.clustering import Clustering
from kcenter._store.rows import LIVE
from kcenter._store.store import Point, PointStore
from kcenter.arrays import AnyArray, Floats, Indices, Ints
from kcenter.inputs import checked_count

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_LARGEST_HASH = 2**64 - 1
# The key of a point's id. That order does not shift as other points come and go.
Cursor = int


class Page(NamedTuple):
    """Some members of a cluster, and the cursor for the next page if there is one."""

    points: list[Point]
    distances: Floats
    next: Cursor | None


def page_of(clustering: Clustering, slot: int, limit: int | None, after: Cursor | None) -> Page:
    """Should two ids have one hash, they share a page, even if it is then longer than the limit."""
    store = clustering.store
    rows = clustering.members(slot)
    keys = store.columns["keys"][rows]
    limit = len(rows) if limit is None else checked_count("limit", limit, least=1)
    chosen = np.arange(len(rows))
    if after is not None:
        if type(after) is not int:
            raise ValueError(f"after must be the `next` of an earlier page; got {after!r}")
        chosen = np.flatnonzero(keys > after)
    remaining = len(chosen)
    if remaining > limit:  # sort only a page's worth
        chosen = chosen[keys[chosen] <= np.partition(keys[chosen], limit - 1)[limit - 1]]
    chosen = chosen[keys[chosen].argsort(kind="stable")]
    cursor = int(keys[chosen[-1]]) if len(chosen) < remaining else None
    distances = clustering.metric.distance(clustering.clusters.gaps[rows[chosen]])
    return Page(store.points(rows[chosen]), distances, cursor)


def typical_of(clustering: Clustering, slot: int) -> Point | None:
    """The member nearest to the cluster's mean. Outliers do not count."""
    rows = clustering.members(slot)
    rows = rows[clustering.clusters.gaps[rows] <= clustering.gap]
    if not len(rows):
        return None
    store = clustering.store
    return store.points(np.array([typical_row(store.columns, rows)]))[0]


class FrozenPoints:
    """The live points of one moment, to be searched on any thread."""

    def __init__(self, store: PointStore) -> None:
        self._store = store

    def __len__(self) -> int:
        return len(self._store)

    def nearest(self, points: Floats) -> tuple[AnyArray, Floats, list[object]]:
        """For each checked point: the id of the nearest one here, its distance and its payload."""
        store = self._store
        rows, distances = nearest_rows(store.columns, store.live_rows(), points)
        return store.ids(rows), distances, store.columns.objects("payloads", rows)


class Sample(NamedTuple):
    """Some live points with their slots, for drawing a picture."""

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


def sample_of(clustering: Clustering, limit: int) -> Sample:
    """The points whose ids have the smallest hashes, so it holds still while others come and go.

    Drawing at random would be cheaper, but a picture of it would flicker, and a reservoir would
    need maintenance at every arrival and expiry.
    """
    store = clustering.store
    rows = _lowest_rows(store, min(limit, len(store)))
    return Sample(store.ids(rows), store.columns.coords(rows), clustering.clusters.slots[rows])
