"""What is left of the best centres when the arrays behind them are dropped.

The next answer gives every point to its nearest centre again, and then goes on as usual. So a
centre that has gone meanwhile is still replaced from its own cluster, and with the right reason.
"""

from dataclasses import dataclass, field

import numpy as np

from kcenter._search import policy
from kcenter._search.clusters import DEPARTED, VACANT
from kcenter._search.positions import Positions
from kcenter._store.rows import DEPARTURE_COUNT, LIVE
from kcenter._store.store import Compaction, PointStore
from kcenter.arrays import Floats, Indices, Ints
from kcenter.metrics import Metric

_OVERHEAD_BYTES = 900  # its Python objects, as measured
_SLOT_BYTES = 36


@dataclass
class PausedCenters:
    """The centres of the last answer by slot, and the little that is needed to go on from them."""

    rows: Indices
    by_slot: Ints  # as in `Policy`
    expiries: Floats
    ledger: Floats
    departures_seen: int
    live_count: int  # at the last answer
    # By slot, for the centres whose rows have been compacted away.
    departed_vectors: dict[int, Floats] = field(default_factory=dict)
    on_sites: bool = False  # then `rows` are sites, which no compaction changes
    lower_bound: float = 0.0
    usual_ratio: float = 0.0

    @classmethod
    def on_rows(cls, rows: Indices, store: PointStore, on_sites: bool) -> PausedCenters:
        """Restored centres, on distinct live rows or sites. They skip the initial search."""
        fresh = policy.new_policy(len(rows), worst=np.empty(1, np.int32))
        if not on_sites:
            fresh.by_slot[policy.KEY] = store.columns["keys"][rows]
            fresh.center_expiries[:] = store.rows.expires_at[rows]
        fresh.ledger[policy.CREDITED_AT] = len(store)
        fresh.ledger[policy.PUBLISHED_RADIUS] = np.inf
        departures = int(store.rows.tally[DEPARTURE_COUNT])
        policy_state = fresh.by_slot, fresh.center_expiries, fresh.ledger
        return cls(rows, *policy_state, departures, len(store), on_sites=on_sites)

    @property
    def nbytes(self) -> int:
        vectors = self.departed_vectors
        vector_bytes = len(vectors) * next(iter(vectors.values())).nbytes if vectors else 0
        return _OVERHEAD_BYTES + _SLOT_BYTES * len(self.rows) + vector_bytes

    def positions(self, store: PointStore) -> Positions:
        """Where the centres are. They must be on points, not on sites."""
        slots = np.flatnonzero(self.rows != VACANT)
        coords = store.columns.coords(self.rows[slots].clip(0))
        for slot, vector in self.departed_vectors.items():
            coords[slots.searchsorted(slot)] = store.metric.coords(vector[np.newaxis])[0]
        return Positions.opened(slots, coords)

    def convert(self, old: Metric, new: Metric) -> None:
        """Convert the vectors kept here, when the store goes from float32 to float64."""
        for slot, vector in self.departed_vectors.items():
            self.departed_vectors[slot] = new.vectors(old.coords(vector[np.newaxis]))[0]

    def trim(self, k: int) -> None:
        """Keep the first k slots, without the vacant ones at their end."""
        count = int(np.flatnonzero(self.rows[:k] != VACANT).max(initial=-1)) + 1
        self.rows = self.rows[:count].copy()
        self.by_slot = self.by_slot[:, :count].copy()
        self.expiries = self.expiries[:count].copy()
        for slot in [slot for slot in self.departed_vectors if slot >= count]:
            del self.departed_vectors[slot]

    def reset_search(self) -> None:
        """Forget the bounds and searches so far, which other settings have made void."""
        self.ledger[:] = 0
        self.lower_bound = 0.0
        self.usual_ratio = 0.0

    def note_renewals(self, count: int) -> None:
        self.ledger[policy.RENEWALS] += count

    def departures(self, store: PointStore) -> float:
        """How many points have departed since the last answer, or somewhat more."""
        unseen = store.rows.tally[DEPARTURE_COUNT] - self.departures_seen
        return float(self.ledger[policy.DEPARTURES] + unseen)

    def follow(self, store: PointStore, compaction: Compaction) -> None:
        self.ledger[policy.DEPARTURES] = self.departures(store)
        self.departures_seen = 0
        if self.on_sites:
            return
        slots = np.flatnonzero(self.rows >= 0)
        rows = self.rows[slots]
        is_live = store.rows.state[rows] == LIVE
        for slot in slots[np.logical_not(is_live)].tolist():
            self.departed_vectors[slot] = store.rows.vectors[self.rows[slot]].copy()
        self.rows[slots] = np.where(is_live, compaction.kept.searchsorted(rows), DEPARTED)
