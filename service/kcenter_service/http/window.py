"""The part of a stream that a zoomed picture shows, so that a sample can favour it.

Whatever the picture's projection, its window lies between two pairs of parallel planes. Each pair
is a *slab*: the vectors whose product with a direction is between two numbers.
"""

from typing import Annotated

import numpy as np
from fastapi import HTTPException, Query

from kcenter.arrays import Floats, Ints
from kcenter.metrics import Metric, MetricName

Window = Annotated[
    str | None,
    Query(
        max_length=4_000,
        description="Slabs such as `0,5,1,0;2,3,0,1`: a low, a high and a direction. Points inside "
        "all of them come first. With `haversine` or `cosine`, a point is its unit vector.",
    ),
]

_RULE = "window: give slabs of low,high,direction as finite numbers, separated by semicolons"
_MOST_SLABS = 4


def read_slabs(window: str | None) -> list[Floats]:
    try:
        slabs = [np.array(text.split(","), float) for text in window.split(";")] if window else []
    except ValueError:
        raise HTTPException(422, _RULE) from None
    if len(slabs) > _MOST_SLABS:
        raise HTTPException(422, f"window: give at most {_MOST_SLABS} slabs")
    if not all(len(slab) > 2 and np.isfinite(slab).all() for slab in slabs):
        raise HTTPException(422, _RULE)
    return slabs


def _vectors(coords: Floats, metric: MetricName | None) -> Floats:
    if metric == "haversine":
        return Metric(metric).vectors(coords)
    if metric == "cosine":  # folding may have left a direction with no length
        lengths = np.linalg.norm(coords, axis=1, keepdims=True)
        return coords / np.where(lengths > 0, lengths, 1)
    return coords


def preferring(slabs: list[Floats], coords: Floats, metric: MetricName | None) -> Ints:
    """All the rows, with those inside every slab first."""
    vectors = _vectors(coords, metric)
    outside = np.zeros(len(coords), bool)
    for low, high, *direction in slabs:
        if len(direction) != vectors.shape[1]:
            raise HTTPException(422, f"window: a direction needs {vectors.shape[1]} numbers here")
        along = vectors @ np.array(direction)
        outside |= (along < low) | (along > high)
    return np.argsort(outside, kind="stable")
