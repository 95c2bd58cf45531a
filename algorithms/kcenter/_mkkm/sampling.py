"""Chooses the rows that kernels are built on.

A uniform sample gives a rare cluster too few rows to show in a neighbour graph. A k-center cover
of all rows has a centre in every region, however thinly populated, so its cells say where to draw
more. The extra rows are kept where they form an island, and displace uniform ones.
"""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from kcenter._core.farthest_first import farthest_first
from kcenter._core.progress import Progress
from kcenter._mkkm.memory import chunks
from kcenter._mkkm.neighbors import NeighborIndex, components
from kcenter._mkkm.scaling import Scaling, Table, row_keys
from kcenter.arrays import Floats, Ints, Mask
from kcenter.metrics import Metric

_LINKS = 10
_STRAY_LINKS = 2
_LEAST_CELLS = 64
_CELL_ROWS = 30  # enough to fill the widest neighbour graph from within a cell


class Sample(NamedTuple):
    """The rows that kernels are built on, which are distinct once scaled."""

    rows: Ints
    vectors: Floats


class Sampler:
    """Draws the sample from a table, adding rows of small clusters that chance would miss."""

    def __init__(self, table: Table, scaling: Scaling, rng: np.random.Generator) -> None:
        self._table = table
        self._scaling = scaling
        self._rng = rng
        self._count = table.shape[0]

    def draw(self, size: int, clusters: int, top_up: bool, progress: Progress) -> Sample:
        """At most `size` rows, and at least `clusters` if the input has so many distinct ones."""
        if self._count <= size:
            return self._distinct(np.arange(self._count), size)
        sample = self._distinct(self._rng.choice(self._count, size, replace=False), size)
        if top_up or len(sample.rows) < clusters:
            cells = max(min(_LEAST_CELLS, size // _CELL_ROWS), 2 * clusters)
            cover = self._cover(cells, progress.part(0, 0.7))
            if top_up:
                islands = self._island_rows(sample, cover, progress.part(0.7, 1))[: size // 3]
                sample = self._distinct(np.concatenate((islands, sample.rows)), size)
            if len(sample.rows) < clusters:
                sample = self._distinct(np.concatenate((cover, sample.rows)), size)
        return sample

    def _vectors(self, rows: slice | Ints) -> Floats:
        return self._scaling.vectors(self._table, rows)

    def _distinct(self, rows: Ints, most: int) -> Sample:
        """The first `most` that repeat no earlier one, in the order given."""
        vectors = self._vectors(rows)
        kept = np.sort(np.unique(row_keys(vectors), return_index=True)[1])[:most]
        return Sample(rows[kept], vectors[kept])

    def _cover(self, cells: int, progress: Progress) -> Ints:
        """Centres near every row: those of each chunk, merged pairwise as in a binary counter."""
        metric = Metric("manhattan" if self._scaling.norm == 1 else "euclidean")

        def centers(rows: Ints) -> Ints:
            return rows[farthest_first(metric, self._vectors(rows), cells).centers]

        pending: list[Ints] = []
        for done, part in enumerate(progress.over(chunks(*self._table.shape)), 1):
            pending.append(centers(np.arange(part.start, part.stop)))
            while len(pending) > done.bit_count():
                pending.append(centers(np.concatenate((pending.pop(), pending.pop()))))
        return centers(np.concatenate(pending))

    def _island_rows(self, sample: Sample, cover: Ints, progress: Progress) -> Ints:
        """Rows of thinly sampled cells that stand apart from the well sampled ones."""
        cells, radius = self._cells(cover, progress)
        thin = np.bincount(cells[sample.rows], minlength=len(cover)) < _CELL_ROWS
        if thin.all() or not thin.any():
            return cover[:0]
        drawn = [self._some(np.flatnonzero(cells == cell)) for cell in np.flatnonzero(thin)]
        extra = self._rng.permutation(np.concatenate(drawn))[: len(sample.rows)]
        pool = self._distinct(np.concatenate((sample.rows, extra)), self._count)
        found = on_islands(pool.vectors, self._scaling.norm, thin[cells[pool.rows]], radius)
        return self._rng.permutation(pool.rows[found])

    def _cells(self, cover: Ints, progress: Progress) -> tuple[Ints, float]:
        """Each row's nearest centre, and the radius of the cover."""
        centers = self._vectors(cover)
        metric = f"l{self._scaling.norm}"
        cells = np.empty(self._count, np.int64)
        radius = 0.0
        for part in progress.over(chunks(*self._table.shape)):
            vectors = self._vectors(part)
            cells[part], gaps = pairwise_distances_argmin_min(vectors, centers, metric=metric)
            radius = max(radius, gaps.max())
        return cells, radius

    def _some(self, rows: Ints) -> Ints:
        return self._rng.choice(rows, min(len(rows), _CELL_ROWS), replace=False)


def on_islands(vectors: Floats, norm: int, suspects: Mask, radius: float) -> Mask:
    """The suspects in groups that keep to themselves and reach beyond `radius` of all other rows.

    This tells a small cluster from the fringe of a large one. Both are thinly sampled. But more
    rows from a fringe would blur the gaps between large clusters, and a knot of near-duplicates in
    it would pass for a cluster of its own. At least one row must be above suspicion.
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
