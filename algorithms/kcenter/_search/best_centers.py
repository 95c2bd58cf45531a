"""The best centres that the search knows, on live points or on sites."""

from typing import NamedTuple

import numpy as np

from kcenter._core.placement import ON_POINTS, Placement
from kcenter._distance.distance import is_embedding
from kcenter._distance.scan import tile_bytes
from kcenter._search import clusters, policy
from kcenter._search.clustering import Clustering
from kcenter._search.clusters import DEPARTED, DEPARTURES_SEEN, VACANT
from kcenter._search.matching import match
from kcenter._search.moves import settle, start_move
from kcenter._search.paused import PausedCenters
from kcenter._search.recenter import adopt
from kcenter._search.short_moves import shorten_moves
from kcenter._search.swap import HARD_COUNT, Search, new_search
from kcenter._store.rows import LIVE, NO_ROW
from kcenter._store.store import Compaction, PointStore
from kcenter.arrays import Floats, Indices, Ints
from kcenter.metrics import Metric

_OVERHEAD_BYTES = 17_000  # Python objects and the search's fixed arrays, as measured


class CenterRows(NamedTuple):
    """The row of each slot's centre, and why it is there."""

    rows: Indices
    reasons: Ints


def best_centers_bytes(slot_count: int, capacity: int, axes: int) -> int:
    """The memory of a `BestCenters`: its clusters, its search and its policy."""
    by_slot = slot_count * (390 + 16 * axes)
    return _OVERHEAD_BYTES + by_slot + 8 * axes + 20 * capacity + tile_bytes(capacity)


def _new_search(slot_count: int) -> Search:
    return new_search(slot_count, hard_capacity=5 * slot_count + 64)


class BestCenters(Clustering):
    """Keeps the best known centres up to date with a store.

    On points they are the model's answer. In the other placements they are the plan of a `Fleet`.
    To save memory it has only as many slots as the store has rows, until it needs more.
    """

    def __init__(
        self,
        k: int,
        outliers: int,
        metric: Metric,
        store: PointStore,
        slots_in_use: int = 0,
        placement: Placement = ON_POINTS,
    ) -> None:
        place_count = len(placement.sites) or store.columns.capacity
        slot_count = k if placement.fixed else min(k, max(place_count, slots_in_use))
        super().__init__(slot_count, outliers, metric, store, placement)
        self.k = k
        self.search = _new_search(len(self.clusters.reaches))
        self.policy = policy.new_policy(slot_count, self.worst)
        self._live_count = 0  # at the last answer
        self._origins = self.clusters.center_vectors  # where the centres were at the last answer

    def coords_of(self, slots: Ints) -> Floats:
        rows = self.center_rows[slots]
        sites = self.placement.sites
        return sites.coords[rows] if sites else self.store.columns.coords(rows)

    @property
    def nbytes(self) -> int:
        slot_count, axes = self.clusters.center_vectors.shape
        return best_centers_bytes(slot_count, len(self.clusters.slots), axes)

    def catch_up(self) -> bool:
        """Begin an answer, which `conclude` ends. True if any point has departed since the last."""
        self._origins = self.clusters.center_vectors.copy()
        with self.metric as code:
            departed, self.gap = policy.catch_up(
                code, self.clusters, self.search, self.policy, self.store.rows, self._keys
            )
        self._live_count = len(self.store)
        return departed

    def note_renewals(self, count: int) -> None:
        """Count renewals, which the store shows as a departure and an arrival each."""
        self.policy.ledger[policy.RENEWALS] += count

    def paused(self) -> PausedCenters:
        """A copy of the centres, cheap enough to take before every answer."""
        rows = self.center_rows.copy()
        _, by_slot, center_expiries, ledger = self.policy
        paused = PausedCenters(
            rows,
            by_slot.copy(),
            center_expiries.copy(),
            ledger.copy(),
            self.clusters.tally.item(DEPARTURES_SEEN),
            self._live_count,
            on_sites=self.placement.name == "sites",
        )
        if ledger.item(policy.DEPARTURES):
            for slot in np.flatnonzero(rows == DEPARTED).tolist():
                paused.departed_vectors[slot] = self.clusters.center_vectors[slot].copy()
        return paused

    def resume(self, paused: PausedCenters) -> None:
        """Put paused centres in their slots, for a first `catch_up` to gather their clusters."""
        count = len(paused.rows)
        self.center_rows[:count] = paused.rows
        vectors = self.clusters.center_vectors
        self.places.take(paused.rows, axis=0, out=vectors[:count], mode="clip")
        for slot, vector in paused.departed_vectors.items():
            vectors[slot] = vector
        self.policy.by_slot[:, :count] = paused.by_slot
        self.policy.center_expiries[:count] = paused.expiries
        departures = paused.departures(self.store)
        ledger = self.policy.ledger
        ledger[:] = paused.ledger
        ledger[policy.DEPARTURES] = departures
        ledger[policy.RETURNING] = max(0, paused.live_count - departures)

    def rows_by_slot(self) -> CenterRows:
        return CenterRows(self.center_rows.copy(), self.policy.by_slot[policy.REASON].copy())

    def start_from(self, rows_by_slot: CenterRows) -> None:
        """Begin an answer from another's centres, as far as there are slots."""
        rows = rows_by_slot.rows[: self.slot_count]
        reasons = rows_by_slot.reasons[: self.slot_count]
        self.policy.by_slot[policy.BEFORE] = VACANT
        self.policy.by_slot[[policy.BEFORE, policy.REASON], : len(rows)] = rows, reasons
        self.adopt(rows)
        self._origins = self.clusters.center_vectors.copy()

    def adopt(self, rows: Indices) -> None:
        """Make these places centres, and the worst-served ones if slots are left over."""
        with self.metric as code:
            adopt(code, self.clusters, self.store.rows, rows, self.worst)
        self.measure_radius()

    def conclude(self, now: float) -> None:
        """End an answer: keep its moves short, and note why each slot has changed."""
        with self.metric as code:
            changed = (self.policy.by_slot[policy.BEFORE] != self.center_rows).nonzero()[0]
            if len(changed) and not self.placement.stays_put:
                self._keep_moves_short(code, changed)
            rows = self.store.rows
            self.gap = policy.conclude(code, self.clusters, self.policy, rows, self._keys, now)

    def _keep_moves_short(self, code: int, changed: Ints) -> None:
        before = self.policy.by_slot[policy.BEFORE]
        rows = self.store.rows
        # For embeddings it does not matter how far a centre moves, only whether it can stay.
        if is_embedding(code, rows.vectors) and before[changed].max() < 0:
            return
        self._match_slots(changed)
        candidates = self.search.sites.rows
        shorten_moves(code, self.clusters, rows, before, self._origins, self.worst, candidates)

    def _match_slots(self, changed: Ints) -> None:
        """Share the new centres out among the slots that changed, at the least total distance."""
        if len(changed) == 1:
            return
        was_taken = self.policy.by_slot[policy.BEFORE].take(changed) != VACANT
        old_slots = changed[was_taken]
        rows = self.center_rows.take(changed)
        rows = rows[rows != VACANT]
        origins = self._origins.take(old_slots, axis=0)
        movers, partners = match(self.metric, origins, self.places.take(rows, axis=0))
        wanted = dict(zip(old_slots[movers].tolist(), rows[partners].tolist(), strict=True))
        if len(partners) < len(rows):
            unmatched = np.delete(rows, partners).tolist()
            wanted |= zip(changed[~was_taken].tolist(), unmatched, strict=False)
        for slot in changed.tolist():  # last, so that their members have somewhere to go
            wanted.setdefault(slot, VACANT)
        present = self.center_rows.tolist()
        with self.metric as code:
            for slot, row in wanted.items():
                if row != present[slot]:
                    start_move(code, self.clusters, self.store.rows, slot, row)
            settle(code, self.clusters, self.store.rows)

    @property
    def _keys(self) -> Ints:
        return self.store.columns["keys"]

    def _add_slots(self, slot_count: int) -> None:
        count = self.slot_count
        wider = policy.new_policy(slot_count, self.worst)
        wider.by_slot[:, :count] = self.policy.by_slot
        wider.center_expiries[:count] = self.policy.center_expiries
        self.policy = wider._replace(ledger=self.policy.ledger)
        self.search = _new_search(slot_count)
        self.clusters = clusters.with_slots(self.clusters, slot_count)

    def follow(self, compaction: Compaction) -> int:
        slot_count = min(self.k, compaction.capacity)
        if slot_count > self.slot_count and not self.placement.sites:
            self._add_slots(slot_count)
        departures = super().follow(compaction)
        self.policy.ledger[policy.DEPARTURES] += departures
        rows = self.store.rows
        hard = self.search.hard.rows[: self.search.tally[HARD_COUNT]]
        hard[:] = np.where(
            (hard != NO_ROW) & (rows.state[hard] == LIVE), rows.scratch[hard], NO_ROW
        )
        return departures
