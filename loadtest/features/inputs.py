"""Seeded inputs that no other benchmark uses, so that nothing has been tuned to them."""

import numpy as np
import pyarrow as pa

from kcenter.arrays import Floats

SIZES = (2_000, 100_000)


def places(count: int, seed: int = 0) -> Floats:
    """Longitudes and latitudes along sixty roads, each busiest at its start."""
    world = np.random.default_rng(4201)
    starts = world.uniform([-5, 42], [20, 54], (60, 2))
    headings = world.normal(size=(60, 2))
    rng = np.random.default_rng([4202, seed])
    road = rng.choice(60, count, p=world.dirichlet(np.ones(60)))
    along = rng.beta(1, 3, (count, 1))
    return rng.normal(starts[road] + along * headings[road], 0.02).round(6)


def place_table(count: int) -> pa.Table:
    lon, lat = places(count).T
    return pa.table({"id": np.arange(count), "lon": lon, "lat": lat})


def embeddings(count: int, seed: int = 0) -> np.ndarray:
    """Unit vectors of 384 float32 coordinates, around 200 topics."""
    topics = np.random.default_rng(4203).normal(size=(200, 384))
    rng = np.random.default_rng([4204, seed])
    vectors = rng.normal(rng.choice(topics, count), 0.8).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
