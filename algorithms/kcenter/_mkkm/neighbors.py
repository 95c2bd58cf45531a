"""Nearest stored rows, in an order that does not depend on how the queries are batched."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from kcenter.arrays import Floats, Ints

_TREE_AXES = 6  # beyond this, matrix products beat a k-d tree
_SPARE = 3  # extra candidates, since rounding in those products can reorder near ties


class Neighbors(NamedTuple):
    """The stored rows nearest to some queries: one row per query, nearest first."""

    rows: Ints
    distances: Floats


class NeighborIndex:
    """Finds the stored vectors that are nearest to a query."""

    def __init__(self, vectors: Floats, norm: int) -> None:
        self.vectors = vectors
        self.norm = norm
        algorithm = "kd_tree" if vectors.shape[1] <= _TREE_AXES else "brute"
        self._search = NearestNeighbors(algorithm=algorithm, p=norm).fit(vectors)

    def nearest(self, queries: Floats, count: int) -> Neighbors:
        """Up to `count` stored rows for each query."""
        wanted = min(count + _SPARE, len(self.vectors))
        return self._ranked(queries, self._search.kneighbors(queries, wanted, False), count)

    def among_themselves(self, count: int) -> Neighbors:
        """Up to `count` other stored rows for each stored row."""
        wanted = min(count + _SPARE, len(self.vectors) - 1)
        return self._ranked(self.vectors, self._search.kneighbors(None, wanted, False), count)

    def _ranked(self, queries: Floats, candidates: Ints, count: int) -> Neighbors:
        """By distances measured afresh, pair by pair. The earlier row wins a tie."""
        candidates = np.sort(candidates, axis=1)
        distances = np.column_stack(
            [np.linalg.norm(queries - self.vectors[rows], self.norm, 1) for rows in candidates.T]
        )
        order = distances.argsort(axis=1, kind="stable")[:, :count]
        return Neighbors(
            np.take_along_axis(candidates, order, 1), np.take_along_axis(distances, order, 1)
        )


def components(sources: Ints, targets: Ints, count: int) -> Ints:
    """The connected component of each of `count` nodes, given the two ends of every link."""
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (count, count))
    numbers: Ints = connected_components(graph, directed=False)[1].astype(np.int64)
    return numbers
