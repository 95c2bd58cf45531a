"""Endless streams of every kind that the library should be fast on."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from kcenter.arrays import Floats, Ints
from loadtest.workloads import DATA

BATCH = 1_000
EMBEDDING_DIMENSION = 384


@cache
def _tickets() -> Floats:
    return np.load(DATA / "embeddings" / "banking77.npy").astype(np.float32)


def embeddings(count: int, rng: np.random.Generator) -> Floats:
    """Real embeddings of support tickets, drawn again with a little noise; unit float32 vectors."""
    points = _tickets()[rng.integers(len(_tickets()), size=count)]
    points += 0.01 * rng.standard_normal(points.shape, np.float32)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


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
    per_answer: int = BATCH  # arrivals, which come as one batch

    @property
    def metric(self) -> str:
        return "cosine" if self.dimension == EMBEDDING_DIMENSION else "euclidean"

    def _points(self, count: int, now: float, rng: np.random.Generator) -> Floats:
        """Real embeddings, or else topics of Zipf sizes with heavy tails in up to 12 dimensions."""
        if self.dimension == EMBEDDING_DIMENSION:
            return embeddings(count, rng)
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
        rng, now, named, count = np.random.default_rng(2), 0, self.live, self.per_answer
        while True:
            points, ticks = self._points(count, now, rng), now + np.arange(count)
            lifetimes, ids = 1 + self._lifetimes(count, rng), named + np.arange(count)
            if self.twist == "half are moves":
                ids[::2] = named + np.arange(count // 2)
                ids[1::2] = rng.integers(max(0, named - self.live // 2), named, count // 2)
            if self.twist == "bursts" and now % (10 * count) == 0:
                # More far points than there are centres, gone again three answers later.
                far = slice(count - min(count, 2 * self.k), count)
                points[far] *= 10 ** rng.uniform(1, 6)
                lifetimes[far] = 3 * count
            now, named = now + count, int(ids.max()) + 1
            yield Arrivals(points, ticks + lifetimes, ids, now)


CASES = [
    *(Case(2, k, live) for live in (1_000, 50_000, 1_000_000) for k in (10, 100)),
    Case(2, 1_000, 50_000),
    *(Case(d, k, 50_000) for d in (16, EMBEDDING_DIMENSION) for k in (10, 100)),
    *(Case(2, 100, live, per_answer=n) for n in (10, 50_000) for live in (50_000, 1_000_000)),
    *(Case(2, 100, 50_000, lifetimes) for lifetimes in ("equal", "heavy-tailed")),
    *(Case(2, 100, 50_000, twist=twist) for twist in ("string ids", "half are moves", "bursts")),
]
