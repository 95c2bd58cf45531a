"""Where a model's centres stand: all that is kept of them between answers and across restarts."""

from typing import NamedTuple

import numpy as np

from kcenter._core.placement import Placement
from kcenter._core.solution import Solution
from kcenter._search.clusters import OFF_ROWS
from kcenter._search.policy import Reason
from kcenter.arrays import Floats, Ints
from kcenter.metrics import Metric


class Positions(NamedTuple):
    """The coordinates of the slots that have a centre, and why each last changed."""

    slots: Ints  # ascending
    coords: Floats
    reasons: Ints
    sites: Ints  # valid in the result of `fitted_to`

    @classmethod
    def opened(cls, slots: Ints, coords: Floats) -> Positions:
        reasons = np.full(len(slots), Reason.OPENED.value)
        return cls(slots.copy(), coords.copy(), reasons, np.full(len(slots), OFF_ROWS))

    @property
    def nbytes(self) -> int:
        return self.coords.nbytes + 24 * len(self.slots)

    def take(self, rows: Ints) -> Positions:
        return Positions(self.slots[rows], self.coords[rows], self.reasons[rows], self.sites[rows])

    def joined(self, other: Positions) -> Positions:
        """The other's slots must be vacant here."""
        both = Positions._make(map(np.concatenate, zip(self, other, strict=True)))
        return both.take(both.slots.argsort())

    def fitted_to(self, placement: Placement, k: int, metric: Metric) -> Positions:
        """Without the slots from k on. A centre that is on no site goes to the nearest free one."""
        positions = self.take(np.flatnonzero(self.slots < k))
        sites = placement.sites
        positions.sites.fill(OFF_ROWS)
        if not sites or not len(positions.slots):
            return positions
        nearest, distances = metric.assign(sites.coords, positions.coords)
        is_free = np.ones(len(sites), bool)
        placed = []
        for row in distances.argsort(kind="stable")[: len(sites)].tolist():
            site = nearest[row]
            if distances[row] > 0 or not is_free[site]:
                free = np.flatnonzero(is_free)
                site = free[metric.assign(sites.coords[free], positions.coords[[row]])[0][0]]
                positions.reasons[row] = Reason.SITE_CLOSED.value
            positions.coords[row] = sites.coords[site]
            positions.sites[row] = site
            is_free[site] = False
            placed.append(row)
        return positions.take(np.sort(placed))

    def matches(self, solution: Solution) -> bool:
        same_slots = self.slots.tobytes() == solution.slots.tobytes()
        return same_slots and self.coords.tobytes() == solution.centers.tobytes()

    def distances_to(self, solution: Solution, metric: Metric) -> Floats:
        """How far each of an answer's centres is from its slot's position here, if it has one."""
        if self.slots.tobytes() == solution.slots.tobytes():
            return metric.paired_distances(self.coords, solution.centers)
        moved = np.zeros(len(solution.slots))
        _, own, theirs = np.intersect1d(self.slots, solution.slots, return_indices=True)
        if len(own):
            moved[theirs] = metric.paired_distances(self.coords[own], solution.centers[theirs])
        return moved


NO_POSITIONS = Positions.opened(np.empty(0, np.int64), np.empty((0, 0)))
