"""Chooses whether a full-mode model holds its points as float32 or as float64.

A new store holds float32 if its first points are float32 embeddings. It is converted to float64,
for good, when a point or a placement comes that float32 cannot serve. The choice is recorded in
one place: the store's metric is a `Float32Metric`, or it is not.
"""

import numpy as np

from kcenter._core.placement import Placement
from kcenter._distance.float32 import lengths_are_safe
from kcenter.arrays import Coords, Floats32
from kcenter.compiled import for_kernels
from kcenter.metrics import Float32Metric, Metric


def needs_float64(placement: Placement) -> bool:
    """Sites, fixed centres and centres anywhere are float64, so the points must be too."""
    return placement.stays_put or bool(placement.fixed)


def allows_float32(metric: Metric, placement: Placement, dimension: int) -> bool:
    """Whether a new store with these settings may hold float32."""
    return not needs_float64(placement) and Float32Metric.suits(metric.name, dimension)


def metric_for_new_store(metric: Metric, placement: Placement, first_points: Coords) -> Metric:
    """A `Float32Metric` if the store should hold float32, and otherwise the metric itself."""
    dimension = first_points.shape[1]
    if first_points.dtype != np.float32 or not allows_float32(metric, placement, dimension):
        return metric
    if rounded_to_float32(first_points) is None:
        return metric
    return Float32Metric(metric, dimension)


def can_hold(store_metric: Metric, points: Coords) -> bool:
    """Whether a store with this metric can take the points without changing any coordinate."""
    if not isinstance(store_metric, Float32Metric):
        return True
    rounded = rounded_to_float32(points)
    if rounded is None:
        return False
    return rounded is points or np.array_equal(rounded, points)


def rounded_to_float32(points: Coords) -> Floats32 | None:
    """The points as float32, or None if some of them are too long or too short for it."""
    with np.errstate(over="ignore"):
        rounded = for_kernels(points, np.float32)
    if not lengths_are_safe(rounded):
        return None
    if rounded is points:
        return rounded
    is_zero = np.logical_not(rounded.any(axis=1))
    has_underflow = points[is_zero].any()
    return None if has_underflow else rounded
