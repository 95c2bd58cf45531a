"""Tells a small cluster from the fringe of a large one.

Both are thinly sampled. But more rows from a fringe would blur the gaps between large clusters,
and a knot of near-duplicates in it would pass for a cluster of its own.
"""

import numpy as np

from kcenter.arrays import Floats, Ints, Mask
from kcenter.kernel.neighbors import NeighborIndex, components

_LINKS = 10
_STRAY_LINKS = 2


def on_islands(vectors: Floats, norm: int, suspects: Mask, radius: float) -> Mask:
    """The suspects in groups that keep to themselves and reach beyond `radius` of all other rows.

    At least one row must be above suspicion.
    """
    links = NeighborIndex(vectors, norm).among_themselves(_LINKS).rows
    apart = _cut_off(links, suspects)
    if not apart.any():
        return apart
    rows, places = np.nonzero(apart[:, None] & apart[links])
    groups = components(rows, links[rows, places], len(links))
    mainland = NeighborIndex(vectors[np.logical_not(apart)], norm)
    remote = mainland.nearest(vectors[apart], 1).distances[:, 0] > radius
    return np.isin(groups, groups[apart][remote])


def _cut_off(links: Ints, among: Mask) -> Mask:
    """The largest part of `among` in which every row keeps nearly all its links inside."""
    while (leaving := among & (np.logical_not(among[links]).sum(axis=1) > _STRAY_LINKS)).any():
        among = among ^ leaving
    return among
