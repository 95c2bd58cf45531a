"""An answer and its certificate."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kcenter._core.certificate import Certificate
from kcenter._core.placement import PlacementName
from kcenter.arrays import AnyArray, Floats, Id, Ints


class FixedCenters(NamedTuple):
    """The fixed centres of an answer. They have the slots from k on, in the order given."""

    slots: Ints
    ids: AnyArray
    centers: Floats
    sizes: Ints
    payloads: list[object]


_NONE = np.empty(0, np.int64)
NO_FIXED_CENTERS = FixedCenters(_NONE, _NONE, np.empty((0, 0)), _NONE, [])


@dataclass(eq=False)  # a frozen one would take ten times as long to make
class Solution:
    """At most k centres, one per row of each array, in the order of their slots.

    It guarantees that `lower_bound` ≤ the best radius of any k centres in this `placement` ≤ the
    true radius of these centres ≤ `radius`. Only an answer of `DynamicKCenter` with `refine=True`
    has steady slots, an exact radius, a worst-served point and outliers.

    Attributes
    ----------
    slots
        Each centre's number, which stays when the centre moves.
    ids, payloads
        Those of each centre's point or site. They are None for a centre that is placed anywhere.
    centers, expires_at
        Each centre's coordinates, and when its point expires.
    sizes
        How many points are nearest to each centre. None in compact mode, which cannot know.
    reasons
        Why each slot last changed: "opened", "expired", "removed", "improved" or "site_closed".
        Without steady slots it is always "recomputed".
    moved
        How far each centre is from where its slot was in the model's previous answer, or 0 if the
        slot was vacant. None without steady slots.
    fixed
        The fixed centres, which serve too.
    certificate
        A proof that `verify` can check, after `effort` or `keep_proof`. Its own radius may be
        below `lower_bound`.
    worst_id, worst_point
        The point that sets the radius.
    outlier_ids, outlier_points
        The points that the radius ignores, the farthest first.
    """

    slots: Ints
    ids: AnyArray
    centers: Floats
    radius: float
    lower_bound: float
    expires_at: Floats
    sizes: Ints | None
    payloads: list[object]
    reasons: list[str]
    moved: Floats | None = None
    placement: PlacementName = "points"
    fixed: FixedCenters = NO_FIXED_CENTERS
    certificate: Certificate | None = None
    worst_id: Id | None = None
    worst_point: Floats | None = None
    outlier_ids: AnyArray = field(default_factory=lambda: np.empty(0, np.int64))
    outlier_points: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def empty(cls, dimension: int) -> Solution:
        centers = np.empty((0, dimension))
        return cls(_NONE, _NONE, centers, 0.0, 0.0, np.empty(0), _NONE, [], [], np.empty(0))

    def with_certificate(self, certificate: Certificate) -> Solution:
        """With the better of this certificate and its own, and a bound that is at least as high."""
        if self.certificate is not None and self.certificate.radius > certificate.radius:
            return self
        lower_bound = min(self.radius, max(self.lower_bound, certificate.radius))
        return replace(self, lower_bound=lower_bound, certificate=certificate)

    def with_fixed(self) -> tuple[Ints, Floats]:
        """The slots and the coordinates of all the centres that serve: movable, then fixed."""
        if not len(self.fixed.slots):
            return self.slots, self.centers
        slots = np.concatenate((self.slots, self.fixed.slots))
        return slots, np.concatenate((self.centers, self.fixed.centers))
