"""Leading eigenvectors of symmetric matrices.

A neighbour graph has one eigenvalue of 1 per component and hundreds just below. Lanczos
iteration finds them slowly and can miss repeated ones, so a whole block is filtered at once.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from kcenter.arrays import AnyArray

_FILTER_ROUNDS = 3
_GAIN = 1e4  # of one filter; more would drown the weaker directions in float32 rounding
_HIGHEST_DEGREE = 24
_DENSE_BELOW = 3  # rows per eigenvector, below which a dense solver is faster


class Eigenpairs(NamedTuple):
    """Some eigenvalues of a symmetric matrix, and their eigenvectors."""

    values: AnyArray  # ascending
    vectors: AnyArray  # orthonormal columns


def leading_eigenpairs(matrix: AnyArray, count: int) -> Eigenpairs:
    """Of a dense matrix; all of them if it has no more than `count`."""
    first = max(len(matrix) - count, 0)
    if 8 * count < len(matrix):
        pairs = Eigenpairs(*linalg.eigh(matrix, subset_by_index=(first, len(matrix) - 1)))
        # LAPACK may return too few when the range ends among equal eigenvalues.
        if len(pairs.values) == count:
            return pairs
    values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[first:], vectors[:, first:])


def leading_walk_eigenpairs(
    walk: sparse.csr_array, count: int, rng: np.random.Generator
) -> Eigenpairs:
    """Of a sparse matrix with eigenvalues in [0, 1], by Chebyshev-filtered subspace iteration."""
    if walk.shape[0] < _DENSE_BELOW * count:
        return leading_eigenpairs(walk.toarray(), count)
    block = rng.standard_normal((walk.shape[0], count), np.float32)
    cutoff = 0.5
    for _ in range(_FILTER_ROUNDS):
        basis = linalg.qr(_amplify(walk, block, cutoff), mode="economic", check_finite=False)[0]
        values, rotation = np.linalg.eigh(basis.T @ (walk @ basis))
        block = basis @ rotation
        cutoff = min(max(float(values[0]), 0.1), 0.999)
    return Eigenpairs(values, block)


def _amplify(walk: sparse.csr_array, block: AnyArray, cutoff: float) -> AnyArray:
    """Apply the polynomial that stays within ±1 up to `cutoff` and grows fastest beyond it."""
    degree = min(int(math.acosh(_GAIN) / math.acosh(2 / cutoff - 1)), _HIGHEST_DEGREE)
    step = walk * (4 / cutoff) - 2 * sparse.eye_array(walk.shape[0], dtype=walk.dtype)
    previous = block
    current: AnyArray = step @ block / 2
    for _ in range(degree - 1):
        previous, current = current, step @ current - previous
    return current
