"""Centres in slots, with every live row's nearest one: the base of `BestCenters` and `Fleet`."""

import numpy as np

from kcenter._core.placement import Placement
from kcenter._distance.scan import new_tile
from kcenter._search import clusters
from kcenter._search.clusters import CENTER, ROWS_SEEN, SIZE, START
from kcenter._search.short_moves import sole_members
from kcenter._store.rows import NO_ROW
from kcenter._store.store import Compaction, PointStore
from kcenter.arrays import Floats, Indices, Ints
from kcenter.metrics import ROUNDING_MARGIN, Metric


class Clustering:
    """Some centres over a store, with their exact radius and their clusters.

    The movable centres have the first `slot_count` slots, and the fixed ones follow.
    """

    def __init__(
        self,
        slot_count: int,
        outliers: int,
        metric: Metric,
        store: PointStore,
        placement: Placement,
    ) -> None:
        self.metric = metric
        self.store = store
        self.placement = placement
        tile = new_tile(store.columns.capacity, metric.interruption.flag)
        self.clusters = clusters.new_clusters(slot_count, store.rows, tile, placement)
        # The row that sets the radius, and then the rows of the outliers.
        self.worst = np.empty(outliers + 1, np.int32)
        self.gap = 0.0  # the radius, as a separation

    @property
    def center_rows(self) -> Indices:
        """By movable slot: a row of the store, a site, `OFF_ROWS` or `VACANT`."""
        clusters = self.clusters
        rows: Indices = clusters.table[CENTER, : len(clusters.reaches) - clusters.fixed_count]
        return rows

    @property
    def slot_count(self) -> int:
        return len(self.clusters.reaches) - self.clusters.fixed_count

    @property
    def radius(self) -> float:
        return self.metric.distance(self.gap) * (1 + ROUNDING_MARGIN)

    @property
    def places(self) -> Floats:
        """The vectors that `center_rows` refer to."""
        return self.placement.sites.vectors if self.placement.sites else self.store.rows.vectors

    @property
    def has_arrivals(self) -> bool:
        """Whether the store has rows that the clusters have not taken in."""
        return self.clusters.tally.item(ROWS_SEEN) < self.store.row_count

    def measure_radius(self) -> None:
        """Find the radius and the worst-served rows again, after centres have moved."""
        self.gap = clusters.worst_served(self.clusters, self.store.rows, self.worst)

    def members(self, slot: int) -> Indices:
        clusters.tidy(self.clusters, self.store.rows, slot)
        start, count = self.clusters.table[[START, SIZE], slot]
        return self.clusters.members[start : start + count].astype(np.int32)

    def sole_members(self, slot: int, target: float) -> Indices:
        """The rows that no other centre reaches. They are valid until the next kernel runs."""
        rows = self.store.rows
        with self.metric as code:
            return rows.scratch[: sole_members(code, self.clusters, rows, slot, target)]

    def follow(self, compaction: Compaction) -> int:
        """Renumber the rows. Counts the departures that it had not seen."""
        old = self.clusters
        rows = self.store.rows
        kept, capacity = compaction
        seen = kept[: kept.searchsorted(old.tally[ROWS_SEEN])]
        if len(old.slots) != capacity:
            self.clusters = clusters.resized(old, capacity)
        departures = clusters.renumber(old, self.clusters, rows, seen)
        clusters.list_all(self.clusters, rows.state.take(seen))
        return departures

    def worst_rows(self) -> Indices:
        """The worst-served row that counts, and then the ignored ones, the nearest first."""
        worst = self.worst
        if len(worst) == 1:
            return worst
        gaps = self.clusters.gaps
        far = worst[worst != NO_ROW]
        far = far[np.argsort(gaps[far], kind="stable")]
        ignored = far[self.metric.distance(gaps[far]) > self.radius]
        if worst[0] != NO_ROW:
            return np.append(worst[0], ignored)
        # With no more points than may be ignored, the nearest stands in for the worst-served.
        return np.append(far[0], ignored)

    @property
    def sizes(self) -> Ints:
        """By slot, the fixed ones included."""
        sizes: Ints = self.clusters.table[SIZE].astype(np.int64)
        return sizes
