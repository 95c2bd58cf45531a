"""`PartitionedKCenter`: full mode, for changes from several sources."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kcenter._core.columns import point_bytes
from kcenter._core.saved import Saved, saved_coords
from kcenter._distance.callback import DistanceFunction
from kcenter._models import precision
from kcenter._models.dynamic import DynamicKCenter
from kcenter._models.partitioned import Partitioned
from kcenter._search.best_centers import best_centers_bytes
from kcenter._search.browse import FrozenPoints
from kcenter._search.fleet import fleet_bytes
from kcenter._search.paused import PausedCenters
from kcenter._search.positions import NO_POSITIONS, Positions
from kcenter._store.history import KEEP_EVERYTHING, Retention
from kcenter._store.packed import MOST_PACKED_ROWS, PackedStore
from kcenter._store.partitioned import BOOKKEEPING_BYTES, LivePoints, PartitionedStore
from kcenter._store.rows import NO_ROW
from kcenter._store.store import Point, next_capacity, store_bytes
from kcenter.arrays import Coords, Floats, Id, Indices
from kcenter.inputs import checked_ids, checked_points
from kcenter.metrics import Float32Metric, MetricName


class PartitionedKCenter(Partitioned, DynamicKCenter):
    """A `DynamicKCenter` whose changes come from several sources, some read later than others.

    An id is one point. The newest insert gives its position, and a delete or renewal counts if
    its record is later than that insert's, whichever is applied first. For that the model holds
    expired and deleted points, and renewals that found nothing, until `forget` lets them go.
    `help(kcenter.partitioned)` has the rules in full, with examples.
    """

    _store: PartitionedStore | None

    def __init__(
        self,
        k: int,
        epsilon: float = 0.1,
        metric: MetricName | DistanceFunction = "euclidean",
        outliers: int = 0,
    ) -> None:
        super().__init__(k, epsilon, metric, outliers=outliers)
        self._retention = KEEP_EVERYTHING
        self._packed: PackedStore | None = None  # in place of `_store`, while a small model rests

    @property
    def _held_points(self) -> PartitionedStore | PackedStore | None:
        return self._store if self._packed is None else self._packed

    def _open_store(self) -> PartitionedStore | None:
        if self._packed is not None:
            self._store = self._packed.unpacked()
            self._packed = None
        return self._store

    def _new_store(self, first_points: Coords) -> PartitionedStore:
        metric = precision.metric_for_new_store(self._metric, self._placement, first_points)
        store = PartitionedStore(metric, first_points.shape[1])
        store.forget(self._retention)
        return store

    def rounded_for_storage(self, points: Coords) -> Coords:
        """The points rounded to float32 if the model would then hold them so, else as they are."""
        if (held := self._held_points) is None:
            is_float32 = precision.allows_float32(self._metric, self._placement, points.shape[1])
        else:
            is_float32 = isinstance(held.metric, Float32Metric)
        rounded = precision.rounded_to_float32(points) if is_float32 else None
        return points if rounded is None else rounded

    def rest(self) -> None:
        self._pause()
        self._ladder.rest()
        if self._paused is not None and not self._placement.stays_put:
            # In a small model these take as much memory as the points, and can be rebuilt.
            self._reported_positions = NO_POSITIONS
        if not len(self):
            self._drop_centers()
        if self._packed is not None and self._packed.has_garbage():
            self._open_store()
        if (store := self._store) is not None:
            store.trim(self._follow)
            if store.row_count <= MOST_PACKED_ROWS:
                self._packed = PackedStore(store)
                self._store = None

    def bytes_needed(self, count: int, dimension: int) -> int:
        capacity, needed = self._store_growth(count, dimension)
        live_count = len(self)
        is_first_answer = self._certified is None and live_count + count > 0
        # The ladder is not needed while every point can be a centre or an outlier.
        is_beyond_k = live_count + count > self._k + self._outliers
        builds_ladder = is_beyond_k and (is_first_answer or live_count <= self._k + self._outliers)
        if needed or is_first_answer or builds_ladder:
            held = self._held_points
            metric = self._metric if held is None else held.metric
            axes = metric.axis_count(dimension)
            needed += self._bytes_of_centers(capacity, axes)
            needed += self._ladder.bytes_over(capacity, axes, builds_ladder) - self._ladder.nbytes
        return max(0, needed)

    def _bytes_of_centers(self, capacity: int, axes: int) -> int:
        """How much more the centres will take, over a store of this capacity."""
        fixed_count = len(self._placement.fixed)
        slot_count = self._k + fixed_count if fixed_count else min(self._k, capacity)
        needed = best_centers_bytes(slot_count, capacity, axes)
        if self._placement.stays_put:
            needed += fleet_bytes(self._k + fixed_count, capacity, axes)
        return needed - sum(part.nbytes for part in (self._centers, self._fleet) if part)

    def _store_growth(self, count: int, dimension: int) -> tuple[int, int]:
        """The store's capacity after so many more rows, and the bytes that it will gain."""
        if (store := self._store) is not None:
            capacity = store.capacity_for(count)
            row_bytes = store.columns.row_bytes
            held = store_bytes(store.columns.capacity, row_bytes)
        elif (packed := self._packed) is not None:
            capacity = packed.row_count
            if count:
                capacity = next_capacity(0, dimension, packed.row_count, count)
            row_bytes = packed.row_bytes
            held = packed.nbytes - packed.content_bytes
        else:
            capacity = next_capacity(0, dimension, 0, count)
            row_bytes = point_bytes(self._metric, dimension) + BOOKKEEPING_BYTES
            held = 0
        return capacity, store_bytes(capacity, row_bytes) - held

    def advance(self, now: float | np.datetime64) -> None:
        super().advance(now)
        packed = self._packed
        if packed is not None and packed.next_expiry <= self._now:
            self._open_store()
            super().advance(now)
        elif packed is not None and packed.has_garbage():
            self.rest()

    def rewind(self, now: float) -> None:
        super().rewind(now)
        if self._packed is not None and self._packed.row_count == len(self):
            return  # it holds no point that could live again
        if (store := self._open_store()) is not None:
            store.rewind(self._now, self._follow)
            store.advance(self._now, self._follow)

    def forget(
        self, watermark: float, expired_by: float | Mapping[int, float], keep_departed: bool = True
    ) -> None:
        if isinstance(expired_by, Mapping):
            sources = sorted(expired_by)
            limits = [*(expired_by[source] for source in sources), math.nan]
        else:
            sources = []
            limits = [expired_by]
        self._retention = Retention(
            float(watermark),
            np.array(sources, np.int32),
            np.array(limits, np.float64),
            bool(keep_departed),
        )
        if (store := self._held_points) is not None:
            store.forget(self._retention)

    def shrink(self) -> None:
        if self._store is not None:
            self._store.shrink(self._follow)
        elif self._packed is not None and self._packed.has_garbage():
            self.rest()

    @property
    def next_expiry(self) -> float:
        return math.inf if (store := self._held_points) is None else store.next_expiry

    def get(self, id: Id) -> Point | None:
        """The live point with this id, or None."""
        if (store := self._store_to_read()) is None:
            return None
        rows = store.find(checked_ids([id]))
        return None if rows[0] == NO_ROW else store.points(rows)[0]

    def _store_to_read(self) -> PartitionedStore | None:
        """The store, or a temporary unpacked copy, so that a resting model stays packed."""
        return self._store if self._packed is None else self._packed.unpacked()

    def freeze_live(self) -> Callable[[], LivePoints]:
        """Return a function that gives the points that are live now. Call it on any thread."""
        if (store := self._store_to_read()) is None:
            return lambda: LivePoints(np.empty(0, np.int64), np.empty((0, 0)), [], np.empty(0), [])
        return store.freeze_live()

    def frozen_points(self) -> FrozenPoints | None:
        """The live points as they are now, to search on any thread. None if there are none."""
        if not len(self) or (store := self._store_to_read()) is None:
            return None
        return FrozenPoints(store.frozen())

    def _freeze_points(self) -> Callable[[], Saved]:
        return dict if (store := self._held_points) is None else store.freeze()

    def _restore_points(self, shared: Saved, by_source: dict[int, Saved]) -> None:
        coords = saved_coords(shared, self._metric, self._dimension)
        store = self._open_store()
        if store is None:
            store = self._new_store(coords)
        elif not precision.can_hold(store.metric, coords):
            self._convert_to_float64()
        store.restore(shared, coords, self._now, self._follow)
        self._store = store
        self._dimension = coords.shape[1]

    def center_ids(self) -> dict[int, Id]:
        """By slot, the id of each best known centre's point or site, for `restore_centers`."""
        centers = self._centers
        if centers is None or (store := self._store_to_read()) is None:
            return {}
        rows = centers.rows if isinstance(centers, PausedCenters) else centers.center_rows
        slots = np.flatnonzero(rows >= 0)
        sites = self._placement.sites
        ids = sites.ids[rows[slots]] if sites else store.ids(rows[slots])
        return dict(zip(slots.tolist(), ids.tolist(), strict=True))

    def positions(self) -> dict[int, list[float]]:
        """By slot, the coordinates of centres anywhere or on sites, for `restore_positions`."""
        return dict(
            zip(self._positions.slots.tolist(), self._positions.coords.tolist(), strict=True)
        )

    def restore_positions(self, positions: Mapping[int, Sequence[float]]) -> None:
        """Put centres anywhere or on sites back at their earlier `positions()`."""
        slots = sorted(slot for slot in positions if slot >= 0)
        if slots and self._placement.stays_put:
            given = [positions[slot] for slot in slots]
            coords = checked_points(given, self._metric, self._dimension)
            self._dimension = coords.shape[1]
            self._positions = self._reported_positions = Positions.opened(np.array(slots), coords)
            self._fleet = None

    def restore_centers(self, centers: Mapping[int, Id]) -> None:
        """Start from earlier `center_ids()`. Points and sites that have gone are skipped."""
        sites = self._placement.sites
        slots = [slot for slot in centers if 0 <= slot < self._k]
        if not slots or (store := self._store_to_read()) is None:
            return
        rows = np.full(max(slots) + 1, NO_ROW, np.int32)
        if sites:
            site_of = {str(id): site for site, id in enumerate(sites.ids.tolist())}
            rows[slots] = [site_of.get(str(centers[slot]), NO_ROW) for slot in slots]
        else:
            rows[slots] = store.find(checked_ids([centers[slot] for slot in slots]))
        _vacate_repeated_positions(rows, sites.vectors if sites else store.rows.vectors)
        if (rows != NO_ROW).any():
            self._certified = None
            self._paused = PausedCenters.on_rows(rows, store, on_sites=bool(sites))


def _vacate_repeated_positions(rows: Indices, vectors: Floats) -> None:
    """Of slots at one position, keep the first. A saved centre may have moved onto another."""
    seen = set()
    for slot in np.flatnonzero(rows != NO_ROW).tolist():
        position = (vectors[rows[slot]] + 0.0).tobytes()  # adding 0 turns -0.0 into 0.0
        if position in seen:
            rows[slot] = NO_ROW
        seen.add(position)
