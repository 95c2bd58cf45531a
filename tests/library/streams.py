"""Seeded points that are awkward on purpose."""

import numpy as np

SHAPES = ["plain", "duplicates", "tiny", "huge", "mixed_scales", "offset"]


def draw(rng, metric, shape, count):
    dimension = 2 if metric in ("haversine", "euclidean") else 5 if metric == "manhattan" else 3
    points = rng.normal(size=(count, dimension))
    if shape == "duplicates":
        points = rng.integers(1, 3, size=(count, dimension)).astype(float)
    elif shape == "tiny":
        points *= 1e-9
    elif shape == "huge":
        points *= 1e9
    elif shape == "mixed_scales":
        points *= 10.0 ** rng.integers(-9, 10, size=(count, 1))
    elif shape == "offset":
        points += 1e9
    if metric == "haversine":
        points = np.where(np.abs(points) > 90, points % 180 - 90, points) * [2, 1]
    return points


def batches(count, size):
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
