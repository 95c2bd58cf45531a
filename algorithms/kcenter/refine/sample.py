"""A sample of the live points that holds still while others come and go.

It is the points whose ids have the smallest hashes. Drawing at random would be cheaper, but a
picture of it would flicker, and a reservoir would need upkeep at every arrival and expiry.
"""

from typing import NamedTuple

import numpy as np

from kcenter.arrays import AnyArray, Floats, Indices, Ints
from kcenter.dynamic.rows import LIVE
from kcenter.dynamic.store import PointStore
from kcenter.refine.published import Published

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_LARGEST_HASH = 2**64 - 1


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
    store = published.store
    rows = _lowest_rows(store, min(limit, len(store)))
    return Sample(store.ids(rows), store.columns.coords(rows), published.clusters.slots[rows])
