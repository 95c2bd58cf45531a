"""Endless streams of every kind that the library should be fast on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kcenter.arrays import Floats, Ints

BATCH = 1_000


class Arrivals(NamedTuple):
    points: Floats
    expires_at: Floats
    ids: Ints
    now: float


class Case(NamedTuple):
    """About `live` points are live at any time, from the first batch on. Time counts arrivals."""

    dimension: int
    k: int
    live: int
    lifetimes: str = "random"
    twist: str = ""  # "string ids", "half are moves" or "bursts"

    def _points(self, count: int, now: float, rng: np.random.Generator) -> Floats:
        """Topics of Zipf sizes with heavy tails, in at most 12 dimensions and a little noise."""
        world = np.random.default_rng(7)
        latent = min(self.dimension, 12)
        homes, widths = 8 * world.normal(size=(300, latent)), world.lognormal(-0.5, 0.5, (300, 1))
        topic = (rng.zipf(1.3, count) + int(now // self.live)) % 300
        points = homes[topic] + widths[topic] * rng.standard_t(8, (count, latent))
        if latent < self.dimension:
            points = points @ world.normal(size=(latent, self.dimension)) / latent**0.5
            points += 0.1 * rng.standard_normal(points.shape, np.float32)
        return points

    def _lifetimes(self, count: int, rng: np.random.Generator, remaining: bool = False) -> Floats:
        """`remaining` gives what is left of them, for points met in the steady state."""
        mean, draws = self.live * (2 if self.twist == "half are moves" else 1), rng.random(count)
        if self.lifetimes == "equal":
            return mean * (np.sort(draws) if remaining else np.ones(count))
        if self.lifetimes == "random":
            return 2 * mean * (1 - np.sqrt(draws) if remaining else draws)
        return mean / 2 * ((1 - draws) ** (-2 if remaining else -1 / 1.5) - 1)

    def start(self) -> Arrivals:
        rng = np.random.default_rng(1)
        expiries = 1 + self._lifetimes(self.live, rng, remaining=True)
        return Arrivals(self._points(self.live, 0, rng), expiries, np.arange(self.live), 0)

    def arrivals(self) -> Iterator[Arrivals]:
        rng, now, named = np.random.default_rng(2), 0, self.live
        while True:
            points, ticks = self._points(BATCH, now, rng), now + np.arange(BATCH)
            lifetimes, ids = 1 + self._lifetimes(BATCH, rng), named + np.arange(BATCH)
            if self.twist == "half are moves":
                ids[::2] = named + np.arange(BATCH // 2)
                ids[1::2] = rng.integers(max(0, named - self.live // 2), named, BATCH // 2)
            if self.twist == "bursts" and now % (10 * BATCH) == 0:
                # More far points than there are centres, gone again three answers later.
                far = slice(BATCH - min(BATCH, 2 * self.k), BATCH)
                points[far] *= 10 ** rng.uniform(1, 6)
                lifetimes[far] = 3 * BATCH
            now, named = now + BATCH, int(ids.max()) + 1
            yield Arrivals(points, ticks + lifetimes, ids, now)


CASES = [
    *(Case(2, k, live) for live in (1_000, 50_000, 1_000_000) for k in (10, 100, 1_000)),
    *(Case(d, k, 50_000) for d in (16, 384) for k in (10, 100, 1_000)),
    Case(16, 100, 1_000),
    Case(16, 100, 1_000_000),
    Case(384, 100, 1_000),
    *(Case(d, 100, 50_000, lifetimes) for d in (2, 16) for lifetimes in ("equal", "heavy-tailed")),
    *(Case(2, 100, 50_000, twist=twist) for twist in ("string ids", "half are moves", "bursts")),
]
