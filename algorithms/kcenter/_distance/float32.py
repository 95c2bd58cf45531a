"""Vectors that hold a point's float32 coordinates as they were given, at half the memory.

Kernels take float64 arrays only, since a second type would compile each of them twice. So such a
vector is a float64 row whose bytes are read as float32 coordinates, two to an entry. Its last two
entries are real float64 numbers: the scale by which the coordinates are multiplied, which makes a
unit vector for `cosine`, and the squared length after that.

A separation is computed in float64, so it is as exact as any other. A float32 dot product is
several times faster, and rules out most pairs first.
"""

import math

import numpy as np

from kcenter.arrays import Floats, Floats32
from kcenter.compiled import inlined, kernel, summing

SCALE = -2
SQUARED_LENGTH = -1
_EXTRA_ENTRIES = 2
# Between these lengths, a float32 dot product neither overflows nor loses digits to underflow.
SHORTEST = 1e-15
LONGEST = 1e15
_ROUNDING = 2.0**-24  # the relative error of one float32 operation


def axis_count(dimension: int) -> int:
    return (dimension + 1) // 2 + _EXTRA_ENTRIES


def coordinates(vectors: Floats, dimension: int) -> Floats32:
    """A view, not a copy."""
    return vectors.view(np.float32)[:, :dimension]


@inlined
def product_error(dimension: int) -> float:
    """Times the sum of two squared lengths, this bounds the error of a rough separation."""
    return 2 * (dimension + 4) * _ROUNDING


@summing
def _squared_length(point: Floats32) -> float:
    total = 0.0
    for axis in range(len(point)):
        total += np.float64(point[axis]) ** 2
    return total


@kernel
def lengths_are_safe(points: Floats32) -> bool:
    for row in range(len(points)):
        squared_length = _squared_length(points[row])
        if squared_length != 0 and not SHORTEST**2 <= squared_length <= LONGEST**2:
            return False
    return True


@kernel
def fill_vectors(points: Floats32, to_unit_length: bool, vectors: Floats) -> None:
    for row in range(len(points)):
        point = points[row]
        vector = vectors[row]
        vector[SCALE - 1] = 0.0  # an odd dimension leaves half of this entry unused
        own = vector.view(np.float32)
        for axis in range(len(point)):
            own[axis] = point[axis]
        squared_length = _squared_length(point)
        vector[SCALE] = 1 / math.sqrt(squared_length) if to_unit_length else 1.0
        vector[SQUARED_LENGTH] = 1.0 if to_unit_length else squared_length


@summing
def exact_separation(a: Floats, b: Floats) -> float:
    first = a.view(np.float32)
    second = b.view(np.float32)
    first_scale = a[SCALE]
    second_scale = b[SCALE]
    total = 0.0
    for axis in range(2 * (len(a) - _EXTRA_ENTRIES)):
        total += (first[axis] * first_scale - second[axis] * second_scale) ** 2
    return total


@summing
def least_separation(a: Floats, b: Floats) -> float:
    """A little less than the exact one, from a float32 dot product."""
    first = a.view(np.float32)
    second = b.view(np.float32)
    dimension = 2 * (len(a) - _EXTRA_ENTRIES)
    product = np.float32(0)
    for axis in range(dimension):
        product += first[axis] * second[axis]
    lengths = (a[SQUARED_LENGTH] + b[SQUARED_LENGTH]) * (1 - product_error(dimension))
    least: float = lengths - 2 * a[SCALE] * b[SCALE] * product
    return least
