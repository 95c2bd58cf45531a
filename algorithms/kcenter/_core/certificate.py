"""A proof by weighted witnesses."""

from dataclasses import dataclass, replace

import numpy as np

from kcenter.arrays import AnyArray, Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Certificate:
    """Weights on some points, which prove that no `k` centres have a radius below `radius`.

    No allowed centre is nearer than `radius` to witnesses that weigh more than 1 together, and no
    fixed centre is that near to any. Yet they weigh more than `k`, even without the heaviest ones
    that may be outliers. So k centres leave some witness at `radius` or beyond.
    """

    witnesses: AnyArray  # rows of the points, or the ids of a stream's
    weights: Floats
    radius: float
    k: int
    coords: Floats | None = None  # of a stream's witnesses

    def weight_without(self, outliers: int) -> float:
        """The total, but for so many of the heaviest witnesses."""
        return float(np.sort(self.weights)[::-1][outliers:].sum())

    def take(self, chosen: Ints | Mask) -> Certificate:
        """A copy with only some of the witnesses."""
        coords = None if self.coords is None else self.coords[chosen]
        return replace(
            self, witnesses=self.witnesses[chosen], weights=self.weights[chosen], coords=coords
        )

    def copy(self) -> Certificate:
        return self.take(np.arange(len(self.weights)))

    @classmethod
    def empty(cls, k: int) -> Certificate:
        """No radius is below 0, which needs no witness."""
        return cls(np.empty(0, np.int64), np.empty(0), 0.0, k)
