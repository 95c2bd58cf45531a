"""What a good engineer would write instead: keep the live points in arrays, and recompute.

None of these has ids, steady centres or a proof. Each takes vectors, as `Metric.vectors` gives.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from kcenter.arrays import Floats
from loadtest.baselines import Solver, fpsample_bucket, scipy_farthest_first

_FPSAMPLE_AXES = 8  # its bucket method stops there


class Centers(NamedTuple):
    vectors: Floats
    soonest_expiry: float
    squared_radius: float


def solvers(axes: int) -> list[Solver]:
    """The ways to run farthest-first. Which is fastest depends on the case."""
    heights = (1, 3, 5, 7) if axes <= _FPSAMPLE_AXES else ()
    return [scipy_farthest_first, *(partial(fpsample_bucket, height=h) for h in heights)]


class Recomputing:
    """Runs farthest-first for every answer."""

    def __init__(self, k: int, solver: Solver = scipy_farthest_first) -> None:
        self._k = k
        self._solver = solver
        self._batches: list[tuple[Floats, Floats]] = []

    def insert(self, vectors: Floats, expires_at: Floats) -> None:
        self._batches.append((vectors, expires_at))

    def advance(self, now: float) -> None:
        """Expired points wait for the next answer."""

    def solution(self, now: float) -> Centers:
        vectors, expires_at = map(np.concatenate, zip(*self._batches, strict=True))
        live = np.flatnonzero(expires_at > now)
        vectors = vectors.take(live, axis=0)
        expires_at = expires_at.take(live)
        self._batches = [(vectors, expires_at)]
        if len(live) <= self._k:
            return Centers(vectors, expires_at.min(initial=np.inf), 0.0)
        rows = self._solver(vectors, self._k + 1)  # the last is the farthest from the others
        centers = vectors.take(rows[:-1], axis=0)
        squared_radius = self.squared_distances(centers, vectors[rows[-1:]]).min()
        return Centers(centers, expires_at.take(rows[:-1]).min(), squared_radius)

    @staticmethod
    def squared_distances(centers: Floats, vectors: Floats) -> Floats:
        return cdist(centers, vectors, "sqeuclidean")


def usual_solver(k: int) -> Solver:
    """The fastest for some ten thousand points on a map."""
    return scipy_farthest_first if k <= 10 else partial(fpsample_bucket, height=3)


def usual_recomputing(k: int) -> Recomputing:
    return Recomputing(k, usual_solver(k))


class RecomputingEmbeddings:
    """Farthest-first by float32 matrix-vector products, on unit vectors.

    An arrival takes the row of a point that has expired, so that the matrix is never copied.
    """

    def __init__(self, k: int) -> None:
        self._k = k
        self._now = -np.inf
        self._vectors = np.empty((0, 0), np.float32)
        self._expires_at = np.empty(0)

    def advance(self, now: float) -> None:
        self._now = now

    def insert(self, vectors: Floats, expires_at: Floats) -> None:
        free = np.flatnonzero(self._expires_at <= self._now)
        if len(free) < len(vectors):
            size = int(1.02 * len(self._expires_at)) + len(vectors)
            self._vectors = np.resize(self._vectors, (size, vectors.shape[1]))
            added = np.full(size - len(self._expires_at), -np.inf)
            self._expires_at = np.append(self._expires_at, added)
            free = np.flatnonzero(self._expires_at <= self._now)
        self._vectors[free[: len(vectors)]] = vectors
        self._expires_at[free[: len(vectors)]] = expires_at

    def solution(self, now: float) -> Centers:
        self.advance(now)
        similarity = np.where(self._expires_at > now, -1, np.inf).astype(np.float32)
        rows = []
        for _ in range(self._k):
            rows.append(similarity.argmin())
            np.maximum(similarity, self._vectors @ self._vectors[rows[-1]], out=similarity)
        return Centers(self._vectors[rows], self._expires_at[rows].min(), 2 - 2 * similarity.min())

    @staticmethod
    def squared_distances(centers: Floats, vectors: Floats) -> Floats:
        return 2 - 2 * centers @ vectors.T


class LazyRecomputing:
    """Recomputes only when a centre has expired, or an arrival is out of reach."""

    def __init__(self, plain: Recomputing | RecomputingEmbeddings) -> None:
        self._plain = plain
        self._centers: Centers | None = None

    def insert(self, vectors: Floats, expires_at: Floats) -> None:
        self._plain.insert(vectors, expires_at)
        if (centers := self._centers) is not None:
            gaps = self._plain.squared_distances(centers.vectors, vectors).min(0, initial=np.inf)
            if gaps.max() > centers.squared_radius:
                self._centers = None

    def solution(self, now: float) -> Centers:
        self._plain.advance(now)
        if self._centers is None or self._centers.soonest_expiry <= now:
            self._centers = self._plain.solution(now)
        return self._centers


Rival = Recomputing | RecomputingEmbeddings | LazyRecomputing
