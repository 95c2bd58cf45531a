"""A cluster's members, a page at a time."""

from typing import NamedTuple

import numpy as np

from kcenter.arrays import Floats
from kcenter.dynamic.store import Point
from kcenter.inputs import checked_count
from kcenter.refine.published import Published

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
