"""Diffusion kernels: two rows are alike if random walks from them end in the same places.

Each kernel is a power A^t of a lazy walk on a neighbour graph. A power fades all but the leading
eigenvectors, so one block of them per graph gives every power, without squaring dense matrices.
"""

import numpy as np
from scipy import sparse

from kcenter.kernel.bank import NEGLIGIBLE, KernelBank, unit_rows
from kcenter.kernel.neighbors import Neighbors
from kcenter.kernel.progress import SILENT, Progress
from kcenter.kernel.spectrum import leading_walk_eigenpairs

NEIGHBOR_COUNTS = (5, 10, 20)
WALK_LENGTHS = (8, 32, 128, 512)
GRAPH_COUNT = len(NEIGHBOR_COUNTS) * len(WALK_LENGTHS)

LEAST_RANK = 128
_FADED = 1e-6  # smaller entries of a factor add nothing in float32, and breed subnormal numbers


def graph_kernels(
    neighbors: Neighbors, clusters: int, rng: np.random.Generator, progress: Progress = SILENT
) -> KernelBank:
    """One kernel per neighbour count and walk length, with a unit diagonal and not centred."""
    names: list[str] = []
    rows = len(neighbors.rows)
    matrices = np.empty((GRAPH_COUNT, rows, rows), np.float32)
    for count in progress.over(NEIGHBOR_COUNTS):
        walk = lazy_walk(neighbors, count)
        values, vectors = leading_walk_eigenpairs(walk, max(LEAST_RANK, 2 * clusters), rng)
        for length in WALK_LENGTHS:
            strengths = np.maximum(values / values[-1], 0) ** (length // 2)
            factor = unit_rows(vectors[:, strengths > _FADED] * strengths[strengths > _FADED])
            factor[np.abs(factor) < _FADED] = 0
            np.matmul(factor, factor.T.copy(), out=matrices[len(names)])
            names.append(f"graph(k={count}, steps={length})")
    return KernelBank(names, matrices, centered=False)


def lazy_walk(neighbors: Neighbors, count: int) -> sparse.csr_array:
    """A = (I + Δ^−½ W Δ^−½)/2, where W links each row to its `count` nearest at its own scale."""
    targets, distances = neighbors.rows[:, :count], neighbors.distances[:, :count]
    rows, width = targets.shape
    affinities = np.exp(-np.square(distances / np.maximum(distances[:, -1:], NEGLIGIBLE)))
    starts = np.arange(rows + 1) * width
    links = sparse.csr_array((affinities.ravel(), targets.flatten(), starts), (rows, rows))
    links = (links + links.T) / 2
    factors = sparse.diags_array(links.sum(axis=1) ** -0.5)
    walk = (sparse.eye_array(rows) + factors @ links @ factors) / 2
    return sparse.csr_array(walk, dtype=np.float32)
