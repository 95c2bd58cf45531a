"""The centres that a model publishes, and the arrays behind them."""

from typing import NamedTuple

import numpy as np

from kcenter._core.solution import Solution
from kcenter._distance.scan import new_tile
from kcenter._search import clusters, policy
from kcenter._search.clusters import CENTER, ROWS_SEEN, SIZE, START, VACANT
from kcenter._search.recenter import adopt
from kcenter._search.swap import HARD_COUNT, new_search
from kcenter._store.rows import LIVE, NO_ROW
from kcenter._store.store import Compaction, PointStore
from kcenter.arrays import Indices, Ints
from kcenter.metrics import ROUNDING_MARGIN, Metric

_REASONS = np.array([reason.name.lower() for reason in policy.Reason], object)


class SlotCenters(NamedTuple):
    """The row of each slot's centre, and why it is there."""

    rows: Indices
    reasons: Ints


class Published:
    """Keeps the centres that a model publishes up to date with its store."""

    def __init__(self, k: int, outliers: int, metric: Metric, store: PointStore) -> None:
        self.metric = metric
        self.store = store
        self.clusters = clusters.new_clusters(k, store.rows, new_tile())
        self.search = new_search(k, hard_capacity=5 * k + 64)
        self.policy = policy.new_policy(k, outliers)
        self.radius = 0.0

    @property
    def center_rows(self) -> Indices:
        """By slot."""
        rows: Indices = self.clusters.table[CENTER]
        return rows

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.clusters if isinstance(part, np.ndarray))

    def catch_up(self, now: float) -> bool:
        """True if any point has departed since the last call."""
        with self.metric.measuring() as code:
            departed, gap = policy.catch_up(
                code, self.clusters, self.search, self.policy, self.store.rows, self._keys, now
            )
        self._set_radius(gap)
        return departed

    def note_renewals(self, count: int) -> None:
        """Each will show as a departure and an arrival."""
        self.policy.ledger[policy.RENEWALS] += count

    def skip_first_search(self) -> None:
        """Forgo the search that a first answer gets: these centres have had theirs."""
        self.policy.ledger[policy.CREDITED_AT] = len(self.store)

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

    def follow(self, compaction: Compaction) -> None:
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
