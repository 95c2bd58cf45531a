"""Puts columns of different units on one scale."""

from typing import Literal, get_args

import numpy as np

from kcenter.arrays import Floats
from kcenter.metrics import Metric

Scale = Literal["standard", "minmax"]


def scaled(points: Floats, scale: Scale | None, metric: Metric) -> Floats:
    """Each column with mean 0 and deviation 1, or from 0 to 1. A constant column becomes 0."""
    if scale is None:
        return points
    if scale not in get_args(Scale):
        raise ValueError(f'scale must be "standard", "minmax" or None; got {scale!r}')
    if metric.spherical:
        raise ValueError(f"scaling columns would change the angles that {metric.name} measures")
    result: Floats = points - points.min(axis=0)
    spans = result.max(axis=0)
    result /= np.where(spans > 0, spans, 1)
    if scale == "standard":  # from the unit range, where no square can overflow or vanish
        result -= result.mean(axis=0)
        result /= np.where(spans > 0, result.std(axis=0), 1)
    return result
