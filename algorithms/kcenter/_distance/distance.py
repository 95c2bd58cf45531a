"""Distances inside kernels.

Kernels compare *separations*: numbers that are ordered like distances but cheaper, such as the
squared length of a chord. `Metric` converts between the two. A kernel's `metric` argument is
`SQUARED`, `MANHATTAN`, `SQUARED_FLOAT32` or the address of a user's `Callback`.
"""

import math

import numpy as np

from kcenter._distance.callback import call_back
from kcenter._distance.float32 import exact_separation, least_separation
from kcenter.arrays import Floats
from kcenter.compiled import inlined, summing

SQUARED = 0
MANHATTAN = 1
SQUARED_FLOAT32 = 2  # `SQUARED`, for the vectors that `float32` describes
LEAST_EMBEDDING_DIMENSION = 32  # from here on, points count as embeddings


@summing
def _long_separation(metric: int, a: Floats, b: Floats) -> float:
    total = 0.0
    if metric == SQUARED:
        for axis in range(a.size):
            total += (a[axis] - b[axis]) ** 2
    elif metric == MANHATTAN:
        for axis in range(a.size):
            total += abs(a[axis] - b[axis])
    elif metric == SQUARED_FLOAT32:
        total = exact_separation(a, b)
    else:
        total = call_back(metric, a.ctypes.data, b.ctypes.data, a.size)
    return total


@inlined
def separation(metric: int, a: Floats, i: int, b: Floats, j: int) -> float:
    """Between row `i` of `a` and row `j` of `b`. Maps, in two or three axes, need no loop."""
    # Unsigned indices spare numba's test for negative ones.
    p = np.uint64(i)
    q = np.uint64(j)
    total: float
    if metric == SQUARED and a.shape[1] == 2:
        total = (a[p, 0] - b[q, 0]) ** 2 + (a[p, 1] - b[q, 1]) ** 2
    elif metric == SQUARED and a.shape[1] == 3:
        total = (a[p, 0] - b[q, 0]) ** 2 + (a[p, 1] - b[q, 1]) ** 2 + (a[p, 2] - b[q, 2]) ** 2
    else:
        total = _long_separation(metric, a[p], b[q])
    return total


@inlined
def separation_up_to(metric: int, a: Floats, i: int, b: Floats, j: int, limit: float) -> float:
    """The separation if it is at most the limit. Otherwise any number above the limit."""
    if metric == SQUARED_FLOAT32 and least_separation(a[np.uint64(i)], b[np.uint64(j)]) > limit:
        return np.inf
    return separation(metric, a, i, b, j)


@inlined
def _is_squared(metric: int) -> bool:
    return metric in (SQUARED, SQUARED_FLOAT32)


@inlined
def length(metric: int, separation: float) -> float:
    """A separation as a length that obeys the triangle inequality; on a sphere, the chord."""
    return math.sqrt(separation) if _is_squared(metric) else separation


@inlined
def separation_within(metric: int, length: float) -> float:
    """The separation of a length, with room for rounding, so that pruning by it is safe."""
    length *= 1 + 1e-9
    return length * length if _is_squared(metric) else length


@inlined
def on_map(metric: int, vectors: Floats) -> bool:
    """Whether a separation is so cheap that it pays to compute many and never branch."""
    return metric == SQUARED and vectors.shape[1] <= 3


@inlined
def is_embedding(metric: int, vectors: Floats) -> bool:
    """Whether the vectors are so long that reading them from memory is most of the work."""
    return metric == SQUARED_FLOAT32 or vectors.shape[1] >= LEAST_EMBEDDING_DIMENSION


@inlined
def copy_vector(source: Floats, i: int, target: Floats, j: int) -> None:
    for axis in range(source.shape[1]):
        target[j, axis] = source[i, axis]
