"""An answer and its certificate."""

from dataclasses import dataclass

import numpy as np

from kcenter.arrays import AnyArray, Floats, Ints


@dataclass(frozen=True, eq=False)
class Solution:
    """At most k live points as centres, one per row of each array.

    The certificate: `lower_bound` ≤ the best possible radius ≤ the true radius ≤ `radius`.
    """

    ids: AnyArray
    centers: Floats
    radius: float
    lower_bound: float
    expires_at: Floats
    sizes: Ints | None  # compact mode cannot know them
    payloads: list[object]

    @classmethod
    def empty(cls, dimension: int) -> "Solution":
        none = np.empty(0, np.int64)
        return cls(none, np.empty((0, dimension)), 0.0, 0.0, np.empty(0), none, [])
