"""An answer and its certificate."""

from dataclasses import dataclass, field

import numpy as np

from kcenter.arrays import AnyArray, Floats, Id, Ints


@dataclass(frozen=True, eq=False)
class Solution:
    """At most k live points as centres, one per row of each array, in the order of their slots.

    The certificate: `lower_bound` ≤ the best possible radius ≤ the true radius ≤ `radius`.
    Only a refined answer has steady slots, an exact radius, a worst-served point and outliers.
    """

    slots: Ints
    ids: AnyArray
    centers: Floats
    radius: float
    lower_bound: float
    expires_at: Floats
    sizes: Ints | None  # compact mode cannot know them
    payloads: list[object]
    # Why each slot last changed: "opened", "expired", "removed", "improved" or "recomputed".
    reasons: list[str]
    worst_id: Id | None = None
    worst_point: Floats | None = None
    # The points that the radius ignores, the farthest first.
    outlier_ids: AnyArray = field(default_factory=lambda: np.empty(0, np.int64))
    outlier_points: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def empty(cls, dimension: int) -> "Solution":
        none = np.empty(0, np.int64)
        return cls(none, none, np.empty((0, dimension)), 0.0, 0.0, np.empty(0), none, [], [])
