"""Kernels, singly and as the bank that a fit fuses.

A kernel is held whole, or as features F with K = FFᵀ where its rank is low. Both forms answer the
same few questions, so the method is written once and low-rank kernels never take rows² of memory.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kcenter.arrays import AnyArray, Floats, Ints

NEGLIGIBLE = 1e-12  # the floor under everything that is divided by

type Combinations = AnyArray | sparse.csr_array  # each row weighs the kernel's rows


class DenseKernel:
    """A kernel held as its full matrix."""

    def __init__(self, matrix: AnyArray) -> None:
        self._matrix = matrix
        self.diagonal = matrix.diagonal()

    def row(self, row: int) -> AnyArray:
        return self._matrix[row, :]

    def products(self, combinations: Combinations) -> AnyArray:
        """The inner product of each combination of rows with each row."""
        products: AnyArray = combinations @ self._matrix
        return products

    def within(self, rows: Ints) -> DenseKernel:
        return DenseKernel(self._matrix[np.ix_(rows, rows)])


class FactoredKernel:
    """A kernel held as features, whose inner products are its entries."""

    def __init__(self, features: AnyArray) -> None:
        self._features = features
        self.diagonal = np.vecdot(features, features)

    def row(self, row: int) -> AnyArray:
        return self._features @ self._features[row, :]

    def products(self, combinations: Combinations) -> AnyArray:
        products: AnyArray = combinations @ self._features @ self._features.T
        return products

    def within(self, rows: Ints) -> DenseKernel:
        features = self._features[rows]
        return DenseKernel(features @ features.T)


class DenseBank(NamedTuple):
    """The kernels that a fit fuses, each as a full matrix."""

    names: list[str]
    matrices: Floats  # (kernels, rows, rows)

    def fused(self, weights: Floats) -> DenseKernel:
        return DenseKernel(fuse(self.matrices, weights))

    def projected(self, basis: Combinations) -> Floats:
        """Each kernel between the combinations of rows in `basis`."""
        kernels = np.empty((len(self.names), basis.shape[0], basis.shape[0]))
        for kernel, matrix in zip(kernels, self.matrices, strict=True):
            kernel[:] = basis @ (basis @ matrix).T
        return kernels


class FactoredBank(NamedTuple):
    """The kernels that a fit fuses, each as features."""

    names: list[str]
    features: AnyArray  # those of all kernels, side by side
    ranks: list[int]  # how many columns each has

    def fused(self, weights: Floats) -> FactoredKernel:
        factors = np.repeat(weights, self.ranks).astype(self.features.dtype)
        return FactoredKernel(self.features * factors)

    def projected(self, basis: Combinations) -> Floats:
        features = (basis.astype(self.features.dtype) @ self.features).astype(np.float64)
        kernels = np.empty((len(self.names), len(features), len(features)))
        parts = np.split(features, np.cumsum(self.ranks)[:-1], axis=1)
        for kernel, part in zip(kernels, parts, strict=True):
            np.matmul(part, part.T, out=kernel)
        return kernels


type Kernel = DenseKernel | FactoredKernel
type Bank = DenseBank | FactoredBank


def equal_weights(bank: Bank) -> Floats:
    return np.full(len(bank.names), 1 / len(bank.names))


def fuse(matrices: Floats, weights: Floats) -> Floats:
    """The fused kernel Σ w_p² K_p, of rows or of balls."""
    return np.tensordot(np.square(weights), matrices, axes=1)


def unit_rows(vectors: AnyArray) -> AnyArray:
    """Each row at unit length. Zero rows stay zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    units: AnyArray = vectors / np.maximum(lengths, NEGLIGIBLE)
    return units
