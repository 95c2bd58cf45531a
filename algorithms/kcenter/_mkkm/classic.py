"""The paper's twelve kernels, and the centring that they share with precomputed ones."""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.metrics import pairwise_distances

from kcenter._core.progress import SILENT, Progress
from kcenter._mkkm.bank import NEGLIGIBLE, DenseBank
from kcenter.arrays import AnyArray, Floats

WIDTHS = (0.01, 0.05, 0.1, 1, 10, 50, 100)  # as shares of the largest distance
POLYNOMIALS = ((0, 2), (0, 4), (1, 2), (1, 4))  # offset and degree
CLASSIC_COUNT = len(WIDTHS) + len(POLYNOMIALS) + 1

_LEAST_EXPONENT = -100.0  # far smaller entries would be subnormal, and slow to compute with


def classic_kernels(vectors: Floats, norm: int, progress: Progress = SILENT) -> DenseBank:
    """Seven Gaussian kernels, four polynomial ones and the linear one."""
    return _centered_bank(_classic(vectors, norm), CLASSIC_COUNT, len(vectors), progress)


def precomputed_kernels(matrices: AnyArray, progress: Progress = SILENT) -> DenseBank:
    named = ((f"precomputed({index})", matrix) for index, matrix in enumerate(matrices))
    return _centered_bank(named, len(matrices), matrices.shape[1], progress)


def _classic(vectors: Floats, norm: int) -> Iterator[tuple[str, Floats]]:
    # A Gaussian of the Manhattan distance is no kernel. Without the square it is one: Laplace's.
    family = "gaussian" if norm == 2 else "laplacian"
    gaps = pairwise_distances(vectors, metric=f"l{norm}") ** norm
    gaps /= gaps.max() or 1.0
    for width in WIDTHS:
        yield f"{family}(t={width})", np.exp(np.maximum(gaps / (-2 * width**2), _LEAST_EXPONENT))
    del gaps
    products = vectors @ vectors.T
    for offset, degree in POLYNOMIALS:
        yield f"polynomial(a={offset}, b={degree})", np.square(products + offset) ** (degree // 2)
    yield "linear", products


def _centered_bank(
    kernels: Iterable[tuple[str, AnyArray]], count: int, rows: int, progress: Progress
) -> DenseBank:
    """Symmetrise, centre and normalise each kernel, and drop those of which nothing is left."""
    names: list[str] = []
    matrices = np.empty((count, rows, rows))
    for done, (name, kernel) in enumerate(kernels, 1):
        matrix = np.add(kernel, kernel.T, out=matrices[len(names)], dtype=np.float64)
        if _center_and_normalize(matrix):
            names.append(name)
        progress.report(done / count)
    if not names:
        raise ValueError("every kernel is zero once centred, so none tells any two rows apart")
    return DenseBank(names, matrices[: len(names)])


def _center_and_normalize(kernel: Floats) -> bool:
    """In place, to a unit diagonal; rows at the centre become zero. False if all are there."""
    rounding = NEGLIGIBLE * np.abs(kernel.diagonal()).max()
    means = kernel.mean(axis=0)
    kernel -= means
    kernel -= means[:, None] - means.mean()
    diagonal = kernel.diagonal()
    if diagonal.max() <= rounding:
        return False
    factors = np.where(diagonal > NEGLIGIBLE * diagonal.max(), diagonal, np.inf) ** -0.5
    kernel *= factors
    kernel *= factors[:, None]
    return True
