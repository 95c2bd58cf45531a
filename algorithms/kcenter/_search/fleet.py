"""Centres that stay put, as vehicles would: anywhere, or on sites.

The search goes on finding the best centres that it can, which is called the *plan* here. The
fleet takes only the plan's radius as its target, and moves nothing while every point is within it.
Otherwise:

1. One of the centres nearest to the worst-served point makes the shortest move that brings that
   point in, and keeps the points that only this centre reaches.
2. If none can, the centres are matched to the plan's at the least total distance, and as many go
   to their partners as it takes. Then each of those moves is cut as short as the target allows,
   the longest first.

The plan's centres stand on live points or on sites. So centres anywhere match the radius of centres
on points, which can be twice their own best. Only their first answer puts them in the middle of
their clusters: doing so in every answer would lower the radius, but at the cost of more travel.
"""

from typing import NamedTuple

import numpy as np

from kcenter._distance.scan import tile_bytes
from kcenter._search.best_centers import BestCenters
from kcenter._search.clustering import Clustering
from kcenter._search.clusters import OFF_ROWS, VACANT, take_changes
from kcenter._search.matching import match
from kcenter._search.moves import place_center
from kcenter._search.policy import Reason
from kcenter._search.positions import Positions
from kcenter._search.recenter import STRAY_FACTOR
from kcenter._search.short_moves import MOST_EXTREMES, nearest_candidate, step_within_reach
from kcenter._store.rows import NO_ROW
from kcenter.arrays import Floats, Indices, Ints

_OVERHEAD_BYTES = 3_000  # its Python objects
_TRIED_CENTERS = 3
_MOST_MOVES_PER_CENTER = 4  # in one answer, before matching is the cheaper way
_OVERSTEP = 0.01  # a move ends this share of the target inside it
_CENTERING_ROUNDS = 14
_CENTERING_OVERSTEP = 1e-4


def fleet_bytes(slot_count: int, capacity: int, axes: int) -> int:
    return _OVERHEAD_BYTES + slot_count * (110 + 24 * axes) + 20 * capacity + tile_bytes(capacity)


class _Place(NamedTuple):
    """Where a centre is or may go. Each array has one row."""

    coords: Floats
    vector: Floats
    site: int = OFF_ROWS


class Fleet(Clustering):
    """Centres that follow a plan's radius with as little travel as they can."""

    def __init__(self, plan: BestCenters, positions: Positions, slack: float) -> None:
        outliers = len(plan.worst) - 1
        super().__init__(plan.k, outliers, plan.metric, plan.store, plan.placement)
        self._slack = slack
        self._coords = np.zeros((plan.k, plan.store.columns.dimension))
        self._reasons = np.zeros(plan.k, np.int64)
        self._extremes = np.empty(MOST_EXTREMES, np.int32)
        fitted = positions.fitted_to(self.placement, plan.k, self.metric)
        self._stand_at(fitted)
        # Until the end of an answer: the slots that had to leave a site, and where each slot that
        # has moved was before.
        before = positions.coords[positions.slots.searchsorted(fitted.slots)]
        self._displaced = set(fitted.slots[(before != fitted.coords).any(axis=1)].tolist())
        self._moved_from: dict[int, Floats | None] = {}

    def _stand_at(self, positions: Positions) -> None:
        """Put centres at these positions. No row may have been taken in yet."""
        if len(slots := positions.slots):
            self._coords[slots] = positions.coords
            self._reasons[slots] = positions.reasons
            self.clusters.center_vectors[slots] = self.metric.vectors(positions.coords)
            self.center_rows[slots] = positions.sites

    @property
    def positions(self) -> Positions:
        slots = self._taken_slots()
        coords = self._coords.take(slots, axis=0)
        sites = self.center_rows.take(slots).astype(np.int64)
        return Positions(slots, coords, self._reasons.take(slots), sites)

    @property
    def nbytes(self) -> int:
        return fleet_bytes(len(self.clusters.reaches), *self.store.rows.vectors.shape)

    def _taken_slots(self) -> Ints:
        return np.flatnonzero(self.center_rows != VACANT)

    def take_changes(self) -> None:
        """Take in the store's changes, and move nothing. There must be a centre."""
        with self.metric as code:
            take_changes(code, self.clusters, self.store.rows)
        self.measure_radius()

    def keep_up_with(self, plan: BestCenters) -> None:
        """Take in the store's changes, and move to meet the radius of an up-to-date plan."""
        is_first = not len(self._taken_slots())
        if is_first:
            planned = np.flatnonzero(plan.center_rows != VACANT)
            first = Positions.opened(planned, plan.coords_of(planned))
            self._stand_at(first.fitted_to(self.placement, self.slot_count, self.metric))
            self._moved_from = dict.fromkeys(planned.tolist())
        self.take_changes()
        if np.count_nonzero(plan.center_rows != VACANT) > len(self._taken_slots()):
            self._open_slots(plan)
        with_slack = self.metric.distance(plan.gap) * (1 + self._slack)
        target = max(plan.gap, self.metric.separation(with_slack)) if self._slack else plan.gap
        if is_first and not self.placement.sites:
            self._center_on_clusters(target)
        if not self._serve_by_single_moves(plan, target):
            self._move_towards_plan(plan, target)
        self._note_reasons()

    def _note_reasons(self) -> None:
        for slot, before in self._moved_from.items():
            if before is None:
                self._reasons[slot] = Reason.OPENED.value
            elif slot not in self._displaced and not np.array_equal(before, self._coords[slot]):
                self._reasons[slot] = Reason.IMPROVED.value
        self._moved_from.clear()
        self._displaced.clear()

    # Opening slots, which costs no travel.

    def _open_slots(self, plan: BestCenters) -> None:
        """Open vacant slots at those of the plan's centres that no centre here is matched to."""
        planned = np.flatnonzero(plan.center_rows != VACANT)
        _, partners = self._match(plan, planned)
        vacant = np.flatnonzero(self.center_rows == VACANT).tolist()
        for slot, partner in zip(vacant, np.delete(planned, partners).tolist(), strict=False):
            self._move(slot, self._planned_place(plan, partner))

    def _center_on_clusters(self, target: float) -> None:
        """Bisect for the middle of each cluster, which is seldom one of its points."""
        for slot in self._taken_slots().tolist():
            members = self.members(slot)
            gaps = self.clusters.gaps[members]
            members = members[gaps <= target]
            high = self.metric.distance(float(gaps[gaps <= target].max(initial=0)))
            low = high / 2
            best = self._place_of(slot)
            for _ in range(_CENTERING_ROUNDS):
                middle = (low + high) / 2
                reach = self.metric.separation(middle)
                if (place := self._step(best, members, reach, _CENTERING_OVERSTEP)) is None:
                    low = middle
                else:
                    best = place
                    high = middle
            self._move(slot, best)

    # Step 1.

    def _unserved_row(self, plan: BestCenters, target: float) -> int:
        """A row beyond the target that should be brought in, or NO_ROW."""
        self.measure_radius()
        if len(self.worst) == 1:
            return self.worst.item(0) if self.gap > target else NO_ROW
        # The plan ignores at most z of these z+1 rows. Of the others, the nearest costs least.
        rows = self.worst[self.worst != NO_ROW]
        rows = rows[(plan.clusters.gaps[rows] <= plan.gap) & (self.clusters.gaps[rows] > target)]
        if not len(rows):
            return NO_ROW
        gaps = self.clusters.gaps[rows]
        if self.gap > target or self._serves_strays(plan, target, float(gaps.min())):
            return int(rows[gaps.argmin()])
        return NO_ROW

    def _serves_strays(self, plan: BestCenters, target: float, ignored_gap: float) -> bool:
        """Whether it serves a row that the plan ignores, far beyond one that it ignores itself."""
        rows = plan.worst[plan.worst != NO_ROW]
        far = self.metric.separation(STRAY_FACTOR * self.metric.distance(ignored_gap))
        is_stray = plan.clusters.gaps[rows] > max(far, plan.gap)
        return bool((self.clusters.gaps[rows[is_stray]] <= target).any())

    def _serve_by_single_moves(self, plan: BestCenters, target: float) -> bool:
        for _ in range(_MOST_MOVES_PER_CENTER * self.slot_count):
            if (row := self._unserved_row(plan, target)) == NO_ROW:
                return True
            if not self._serve(row, target):
                break
        return False

    def _serve(self, row: int, target: float) -> bool:
        """Make the shortest move that brings a row in, if one of its nearest centres can."""
        slots = self._taken_slots()
        vectors = self.clusters.center_vectors
        distances = self.metric.distances(self.store.rows.vectors[row : row + 1], vectors[slots])[0]
        radius = self.metric.distance(target)
        best: tuple[int, _Place] | None = None
        shortest = np.inf
        for i in distances.argsort(kind="stable")[:_TRIED_CENTERS].tolist():
            if distances[i] - radius >= shortest:
                break
            slot = slots.item(i)
            origin = self._place_of(slot)
            must_reach = np.append(self.sole_members(slot, target), np.int32(row))
            if (place := self._nearest_place(slot, origin, must_reach, target)) is not None:
                travel = self._distance(origin, place)
                if travel < shortest:
                    best = slot, place
                    shortest = travel
        if best is not None:
            self._move(*best)
        return best is not None

    # Step 2.

    def _move_towards_plan(self, plan: BestCenters, target: float) -> None:
        planned = np.flatnonzero(plan.center_rows != VACANT)
        slots, partners = self._match(plan, planned)
        mover_for = dict(zip(planned[partners].tolist(), slots.tolist(), strict=True))
        origins = self._take_planned_places(plan, mover_for, target)

        def travel(slot: int) -> float:
            return self._distance(origins[slot], self._place_of(slot))

        for slot in sorted(origins, key=travel, reverse=True):
            place = self._nearest_place(
                slot, origins[slot], self.sole_members(slot, target), target
            )
            if place is not None:
                self._move(slot, place)
        # A point may be out again by rounding, on the way from a vector to coordinates.
        self._take_planned_places(plan, mover_for, target)

    def _take_planned_places(
        self, plan: BestCenters, mover_for: dict[int, int], target: float
    ) -> dict[int, _Place]:
        """Send slots to their partners until every row is served. Returns where each came from."""
        origins: dict[int, _Place] = {}
        while (row := self._unserved_row(plan, target)) != NO_ROW:
            planned_slot = plan.clusters.slots.item(row)
            slot = mover_for.get(planned_slot)
            if slot is None or slot in origins:  # only with a function that is no metric
                break
            origins[slot] = self._place_of(slot)
            self._move(slot, self._planned_place(plan, planned_slot))
        return origins

    def _match(self, plan: BestCenters, planned: Ints) -> tuple[Ints, Ints]:
        """Slots of the fleet, and the partner of each as an index into `planned`."""
        slots = self._taken_slots()
        vectors = self.clusters.center_vectors[slots]
        rows, partners = match(self.metric, vectors, plan.clusters.center_vectors[planned])
        return slots[rows], partners

    # Places.

    def _place_of(self, slot: int) -> _Place:
        vector = self.clusters.center_vectors[slot : slot + 1].copy()
        return _Place(self._coords[slot : slot + 1].copy(), vector, self.center_rows.item(slot))

    def _distance(self, place: _Place, other: _Place) -> float:
        return float(self.metric.distances(place.vector, other.vector)[0, 0])

    def _planned_place(self, plan: BestCenters, slot: int) -> _Place:
        site = plan.center_rows.item(slot) if self.placement.sites else OFF_ROWS
        vector = plan.clusters.center_vectors[slot : slot + 1]
        return _Place(plan.coords_of(np.array([slot])), vector, site)

    def _nearest_place(
        self, slot: int, origin: _Place, must_reach: Indices, target: float
    ) -> _Place | None:
        """The place nearest to `origin` from which a slot reaches these rows, or None."""
        sites = self.placement.sites
        if not sites:
            return self._step(origin, must_reach, target, _OVERSTEP)
        is_free = np.ones(len(sites), bool)
        is_free[self.center_rows[self._taken_slots()]] = False
        is_free[self.center_rows[slot]] = True
        free = np.flatnonzero(is_free).astype(np.int32)
        vectors = self.store.rows.vectors
        with self.metric as code:
            site = nearest_candidate(
                code, vectors, must_reach, target, origin.vector, sites.vectors, free
            )
        if site == NO_ROW:
            return None
        rows = slice(site, site + 1)
        return (
            origin if site == origin.site else _Place(sites.coords[rows], sites.vectors[rows], site)
        )

    def _step(
        self, origin: _Place, must_reach: Indices, target: float, overstep: float
    ) -> _Place | None:
        metric = self.metric
        vector = origin.vector.copy()
        aim = metric.separation(metric.distance(target) * (1 - overstep))
        vectors = self.store.rows.vectors
        if not step_within_reach(
            metric.code, metric.spherical, vectors, must_reach, target, aim, vector, self._extremes
        ):
            return None
        if np.array_equal(vector, origin.vector):
            return origin
        # The vector is made again from the coordinates, so that the radius holds for those.
        coords = metric.coords(vector)
        return _Place(coords, metric.vectors(coords))

    def _move(self, slot: int, place: _Place) -> None:
        before = None if self.center_rows[slot] == VACANT else self._coords[slot].copy()
        if before is not None and np.array_equal(place.coords[0], before):
            return
        self._moved_from.setdefault(slot, before)
        self._coords[slot] = place.coords[0]
        with self.metric as code:
            place_center(code, self.clusters, self.store.rows, slot, place.vector, 0, place.site)
