"""What rankings tell for free: clusters, their farthest members, and each group's nearest."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from kcenter.arrays import AnyArray, Ints


def square_matrix(name: str, values: ArrayLike, kinds: str, content: str) -> AnyArray:
    expected = f"{name} must be {content} in n rows of n"
    try:
        matrix = np.asarray(values)
    except ValueError:
        raise ValueError(f"{expected}; got rows of unequal length") from None
    if matrix.size == 0:
        raise ValueError(f"{name} is empty: there are no points to choose centres from")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in kinds:
        raise ValueError(f"{expected}; got {matrix.dtype} of shape {matrix.shape}")
    return matrix


class Rankings:
    """Each point's order of all the points, from the nearest to the farthest.

    `ranks[a, b]` is b's place in a's ranking. Every point is first in its own.
    """

    def __init__(self, rankings: ArrayLike) -> None:
        matrix = square_matrix("rankings", rankings, "iu", "integers")
        count = len(matrix)
        self.ranks = np.zeros((count, count), np.int32)
        places = np.arange(1, count + 1)
        for point, ranking in enumerate(matrix):
            if ranking.min() >= 0 and ranking.max() < count:
                self.ranks[point, ranking] = places
            if not self.ranks[point].all():
                raise ValueError(f"rankings[{point}] must list each of 0 to {count - 1} once")
        np.fill_diagonal(self.ranks, 0)

    def __len__(self) -> int:
        return len(self.ranks)

    def nearest_first(self, point: int) -> Ints:
        return np.argsort(self.ranks[point])

    def owners(self, centers: Sequence[int]) -> Ints:
        """For each point, the centre that it ranks highest."""
        owners: Ints = np.array(centers)[self.ranks[:, centers].argmin(axis=1)]
        return owners

    def prefer(self, center: int, owners: Ints) -> Ints:
        """The points that rank a new centre above their own."""
        return np.flatnonzero(self.ranks[:, center] < self.ranks[np.arange(len(self)), owners])

    def witnesses(self, owners: Ints) -> dict[int, int]:
        """By centre, the member that it ranks last. A centre that is alone has no witness."""
        places = self.ranks[owners, np.arange(len(self))]
        last = np.zeros(len(self), np.int32)
        np.maximum.at(last, owners, places)
        found = np.flatnonzero((places == last[owners]) & (places > 0))
        return dict(zip(owners[found].tolist(), found.tolist(), strict=True))
