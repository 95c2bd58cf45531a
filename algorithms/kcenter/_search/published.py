"""The centres that a model publishes, and the arrays behind them."""

from typing import NamedTuple

import numpy as np

from kcenter._core.solution import Solution
from kcenter._distance.scan import new_tile, tile_bytes
from kcenter._search import clusters, policy
from kcenter._search.clusters import (
    CENTER,
    DEPARTED,
    DEPARTURES_SEEN,
    ROWS_SEEN,
    SIZE,
    START,
    VACANT,
)
from kcenter._search.paused import PausedCenters
from kcenter._search.recenter import adopt
from kcenter._search.swap import HARD_COUNT, Search, new_search
from kcenter._store.rows import LIVE, NO_ROW
from kcenter._store.store import Compaction, PointStore
from kcenter.arrays import Indices, Ints
from kcenter.metrics import ROUNDING_MARGIN, Metric

_REASONS = np.array([reason.name.lower() for reason in policy.Reason], object)
_OVERHEAD_BYTES = 17_000  # Python objects and the search's fixed arrays, as measured


class SlotCenters(NamedTuple):
    """The row of each slot's centre, and why it is there."""

    rows: Indices
    reasons: Ints


def published_bytes(slot_count: int, capacity: int, axes: int) -> int:
    """The memory of a `Published`: its clusters, its search and its policy."""
    by_slot = slot_count * (390 + 16 * axes)
    return _OVERHEAD_BYTES + by_slot + 8 * axes + 20 * capacity + tile_bytes(capacity)


def _new_search(slot_count: int) -> Search:
    return new_search(slot_count, hard_capacity=5 * slot_count + 64)


class Published:
    """Keeps the centres that a model publishes up to date with its store.

    It has arrays for no more slots than the store has rows, unless told of later slots in use.
    """

    def __init__(
        self, k: int, outliers: int, metric: Metric, store: PointStore, slots_in_use: int = 0
    ) -> None:
        self.k = k
        self.metric = metric
        self.store = store
        capacity = store.columns.capacity
        slot_count = min(k, max(capacity, slots_in_use))
        tile = new_tile(capacity, metric.interruption.flag)
        self.clusters = clusters.new_clusters(slot_count, store.rows, tile)
        self.search = _new_search(slot_count)
        self.policy = policy.new_policy(slot_count, outliers)
        self._live_count = 0  # at the last answer
        self.radius = 0.0

    @property
    def center_rows(self) -> Indices:
        """By slot."""
        rows: Indices = self.clusters.table[CENTER]
        return rows

    @property
    def nbytes(self) -> int:
        slot_count, axes = self.clusters.center_vectors.shape
        return published_bytes(slot_count, len(self.clusters.slots), axes)

    def catch_up(self, now: float) -> bool:
        """True if any point has departed since the last call."""
        with self.metric.measuring() as code:
            departed, gap = policy.catch_up(
                code, self.clusters, self.search, self.policy, self.store.rows, self._keys, now
            )
        self._set_radius(gap)
        self._live_count = len(self.store)
        return departed

    def note_renewals(self, count: int) -> None:
        """Each will show as a departure and an arrival."""
        self.policy.ledger[policy.RENEWALS] += count

    def paused(self) -> PausedCenters:
        """A copy of the centres, cheap enough to take before every answer."""
        rows = self.center_rows.copy()
        paused = PausedCenters(
            rows,
            self.policy.by_slot.copy(),
            self.policy.center_expiries.copy(),
            self.policy.ledger.copy(),
            self.clusters.tally.item(DEPARTURES_SEEN),
            self._live_count,
        )
        if self.policy.ledger[policy.DEPARTURES]:
            for slot in np.flatnonzero(rows == DEPARTED).tolist():
                paused.departed_vectors[slot] = self.clusters.center_vectors[slot].copy()
        return paused

    def resume(self, paused: PausedCenters) -> None:
        """Put paused centres in their slots, for a first `catch_up` to gather their clusters."""
        count = len(paused.rows)
        self.center_rows[:count] = paused.rows
        vectors = self.clusters.center_vectors
        self.store.rows.vectors.take(paused.rows, axis=0, out=vectors[:count], mode="clip")
        for slot, vector in paused.departed_vectors.items():
            vectors[slot] = vector
        self.policy.by_slot[:, :count] = paused.by_slot
        self.policy.center_expiries[:count] = paused.expiries
        departures = paused.departures(self.store)
        ledger = self.policy.ledger
        ledger[:] = paused.ledger
        ledger[policy.DEPARTURES] = departures
        ledger[policy.RETURNING] = max(0, paused.live_count - departures)

    def slot_centers(self) -> SlotCenters:
        return SlotCenters(self.center_rows.copy(), self.policy.by_slot[policy.REASON].copy())

    def start_from(self, slot_centers: SlotCenters, now: float) -> None:
        """Take over another's centres, as far as there are slots. At least one must be taken."""
        rows = slot_centers.rows[: len(self.center_rows)]
        reasons = slot_centers.reasons[: len(self.center_rows)]
        self.policy.by_slot[policy.BEFORE] = VACANT
        self.policy.by_slot[[policy.BEFORE, policy.REASON], : len(rows)] = rows, reasons
        self.adopt(rows, now)

    def adopt(self, rows: Indices, now: float) -> None:
        """Make these rows centres, and the worst-served ones if slots are left over."""
        with self.metric.measuring() as code:
            adopt(code, self.clusters, self.store.rows, rows, self.policy.worst)
        self.conclude(now)

    def conclude(self, now: float) -> None:
        """After the centres have been moved from outside."""
        code = self.metric.code
        rows = self.store.rows
        self._set_radius(policy.conclude(code, self.clusters, self.policy, rows, self._keys, now))

    @property
    def _keys(self) -> Ints:
        return self.store.columns["keys"]

    def _set_radius(self, gap: float) -> None:
        self.radius = self.metric.distance(gap) * (1 + ROUNDING_MARGIN)

    def solution(self, lower_bound: float) -> Solution:
        store = self.store
        worst = self.policy.worst
        gaps = self.clusters.gaps
        slots = np.flatnonzero(self.center_rows != VACANT)
        far = worst
        if len(worst) > 1:
            far = worst[worst != NO_ROW]
            far = far[np.argsort(gaps[far], kind="stable")]
            # With no more points than may be ignored, a centre is the worst-served that counts.
            served = self.center_rows[slots[0]] if worst[0] == NO_ROW else worst[0]
            far = np.append(served, far[self.metric.distance(gaps[far]) > self.radius])
        rows = np.concatenate((self.center_rows.take(slots), far))
        count = len(slots)
        ids = store.ids(rows)
        coords = store.columns.coords(rows)
        return Solution(
            slots=slots,
            ids=ids[:count],
            centers=coords[:count],
            radius=self.radius,
            lower_bound=lower_bound,
            expires_at=self.policy.center_expiries.take(slots),
            sizes=self.clusters.table[SIZE].take(slots).astype(np.int64),
            payloads=store.columns.objects("payloads", rows[:count]),
            reasons=_REASONS.take(self.policy.by_slot[policy.REASON].take(slots)).tolist(),
            worst_id=ids.item(count),
            worst_point=coords[count],
            outlier_ids=ids[:count:-1],
            outlier_points=coords[:count:-1],
        )

    def members(self, slot: int) -> Indices:
        clusters.tidy(self.clusters, self.store.rows, slot)
        start, count = self.clusters.table[[START, SIZE], slot]
        return self.clusters.members[start : start + count].astype(np.int32)

    def _add_slots(self, slot_count: int) -> None:
        count = len(self.center_rows)
        wider = policy.new_policy(slot_count, outliers=len(self.policy.worst) - 1)
        wider.by_slot[:, :count] = self.policy.by_slot
        wider.center_expiries[:count] = self.policy.center_expiries
        self.policy = wider._replace(ledger=self.policy.ledger)
        self.search = _new_search(slot_count)
        self.clusters = clusters.with_slots(self.clusters, slot_count)

    def follow(self, compaction: Compaction) -> None:
        slot_count = min(self.k, compaction.capacity)
        if slot_count > len(self.center_rows):
            self._add_slots(slot_count)
        old = self.clusters
        rows = self.store.rows
        kept, capacity = compaction
        seen = kept[: kept.searchsorted(old.tally[ROWS_SEEN])]
        new = old
        if len(old.slots) != capacity:
            new = clusters.resized(old, capacity)
        self.policy.ledger[policy.DEPARTURES] += clusters.renumber(old, new, rows, seen)
        hard = self.search.hard.rows[: self.search.tally[HARD_COUNT]]
        hard[:] = np.where(
            (hard != NO_ROW) & (rows.state[hard] == LIVE), rows.scratch[hard], NO_ROW
        )
        clusters.list_all(new, rows.state.take(seen))
        self.clusters = new
