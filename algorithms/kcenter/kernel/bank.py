"""The base kernels of one fit, and their blend."""

from typing import NamedTuple

import numpy as np

from kcenter.arrays import AnyArray, Floats

NEGLIGIBLE = 1e-12  # the floor under everything that is divided by


class KernelBank(NamedTuple):
    names: list[str]
    matrices: AnyArray  # (kernels, rows, rows)
    centered: bool

    def equal_weights(self) -> Floats:
        return np.full(len(self.names), 1 / len(self.names))


def fuse(matrices: AnyArray, weights: Floats) -> AnyArray:
    """The fused kernel Σ σ_p² K_p, of rows or of balls, in the precision of its terms."""
    return np.tensordot(np.square(weights).astype(matrices.dtype), matrices, axes=1)


def unit_rows(vectors: AnyArray) -> AnyArray:
    """Each row at unit length. Zero rows stay zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    units: AnyArray = vectors / np.maximum(lengths, NEGLIGIBLE)
    return units
