"""The streaming models for a program that replays a log, which several sources feed."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np

from kcenter._core.changes import Changes
from kcenter._core.disorder import Disorder
from kcenter._core.saved import Saved, checked_coords, of_source, split_by_source
from kcenter._distance.callback import DistanceFunction
from kcenter._models.compact import CompactKCenter
from kcenter._models.dynamic import DynamicKCenter
from kcenter._models.streaming import SourceRows, StreamingKCenter
from kcenter._search.published import SlotCenters
from kcenter._store.history import KEEP_EVERYTHING, Retention
from kcenter._store.partitioned import LivePoints, PartitionedStore
from kcenter._store.rows import NO_ROW
from kcenter._store.store import Point
from kcenter.arrays import Codes, Id
from kcenter.compiled import for_kernels
from kcenter.inputs import checked_ids, checked_time
from kcenter.metrics import MetricName

_MOST_RUNS = 16  # a batch that changes source more often than this is cheaper to sort


class Partitioned(StreamingKCenter):
    """What both partitioned models offer to a program that replays a log."""

    def apply(self, changes: Changes) -> Codes:
        """Apply checked changes in order. Returns an `Outcome` for each."""
        laid_out = Changes(
            for_kernels(changes.ops, np.uint8),
            changes.ids,
            for_kernels(changes.points, np.float64),
            for_kernels(changes.expires_at, np.float64),
            changes.timestamps,
            for_kernels(changes.written_at, np.float64),
            changes.record_times,
            changes.sources,
            for_kernels(changes.may_be_stale, np.bool_),
            changes.groups,
            changes.payloads,
        )
        return self._apply(laid_out)

    def _rows_by_source(self, changes: Changes) -> SourceRows:
        sources = changes.sources
        ends_run = sources[:-1] != sources[1:]
        switches = np.count_nonzero(ends_run)
        if not switches:
            return [(int(sources[0]), slice(None))]
        if switches <= _MOST_RUNS:
            bounds = [0, *(np.flatnonzero(ends_run) + 1).tolist(), len(sources)]
            return [(int(sources[start]), slice(start, stop)) for start, stop in pairwise(bounds)]
        order = sources.argsort(kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(sources[order])) + 1)
        return [(int(sources[rows[0]]), rows) for rows in groups]

    def rewind(self, now: float) -> None:
        """Set the clock back. Expired points that are still held and expire later live again."""
        self._now = checked_time(now, -math.inf)

    def forget(
        self, watermark: float, expired_by: float | Mapping[int, float], keep_departed: bool = True
    ) -> None:
        """Say what no unread change can need. Until the first call, everything is kept.

        A point that is not live may be cleared away once it has expired by `expired_by`, and the
        record of its last change is no later than the `watermark`. With `keep_departed=False`,
        only deleted points wait for the watermark. `expired_by` is one time, or one for each
        source; a source that is left out keeps everything. The times may move back.
        """

    def shrink(self) -> None:
        """Give back the memory of points that are forgotten."""

    @property
    @abstractmethod
    def next_expiry(self) -> float:
        """No answer changes before this time, unless changes are applied. It may be too early."""

    def freeze(self) -> Callable[[], Saved]:
        """The whole model as it is now, but for its clock. Call the result later, on any thread."""
        disorder: Saved = {}
        for source, measure in self._disorder.items():
            disorder |= of_source(source, measure.saved())
        gather = self._freeze_points()
        return lambda: gather() | disorder

    @abstractmethod
    def _freeze_points(self) -> Callable[[], Saved]: ...

    def restore(self, saved: Saved) -> None:
        """Add what a model with the same settings has frozen.

        Of two points with one id, the later timestamp wins, or else the one restored last.
        Malformed arrays raise `ValueError`, and change nothing.
        """
        if saved:
            shared, by_source = split_by_source(saved)
            disorder = {source: Disorder.restored(own) for source, own in by_source.items()}
            self._restore_points(shared, by_source)
            self._disorder.update(disorder)

    @abstractmethod
    def _restore_points(self, shared: Saved, by_source: dict[int, Saved]) -> None: ...


class PartitionedKCenter(Partitioned, DynamicKCenter):
    """A `DynamicKCenter` whose changes come from several sources, read in any order.

    An id is one point. The newest insert gives its position, and a delete or renewal counts if
    its record is later than that insert's, whichever is applied first. For that the model holds
    expired and deleted points, and renewals that found nothing, until `forget` lets them go.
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

    def _store_for(self, dimension: int) -> PartitionedStore:
        if self._store is not None:
            return self._store
        store = PartitionedStore(self._metric, dimension, self._follow)
        store.forget(self._retention)
        return store

    def rewind(self, now: float) -> None:
        super().rewind(now)
        if self._store is not None:
            self._store.rewind(self._now)
            self._store.advance(self._now)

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
        if self._store is not None:
            self._store.forget(self._retention)

    def shrink(self) -> None:
        if self._store is not None:
            self._store.shrink()

    @property
    def next_expiry(self) -> float:
        return math.inf if self._store is None else self._store.next_expiry

    def get(self, id: Id) -> Point | None:
        """The live point with this id."""
        if self._store is None:
            return None
        rows = self._store.find(checked_ids([id]))
        return None if rows[0] == NO_ROW else self._store.points(rows)[0]

    def freeze_live(self) -> Callable[[], LivePoints]:
        """The live points as they are now. Call the result later, on any thread."""
        if self._store is None:
            return lambda: LivePoints(np.empty(0, np.int64), np.empty((0, 0)), [])
        return self._store.freeze_live()

    def _freeze_points(self) -> Callable[[], Saved]:
        return dict if self._store is None else self._store.freeze()

    def _restore_points(self, shared: Saved, by_source: dict[int, Saved]) -> None:
        coords = checked_coords(shared, self._metric, self._dimension)
        store = self._store_for(coords.shape[1])
        store.restore(shared, coords, self._now)
        self._store = store
        self._dimension = coords.shape[1]

    def restore_centers(self, centers: Mapping[int, Id]) -> None:
        """Go on from an earlier answer's centres, by slot, as far as they are still live."""
        slots = [slot for slot in centers if 0 <= slot < self._k]
        if self._store is None or not slots:
            return
        rows = np.full(self._k, NO_ROW, np.int32)
        rows[slots] = self._store.find(checked_ids([centers[slot] for slot in slots]))
        # A centre may have moved onto another since.
        taken = np.flatnonzero(rows != NO_ROW)
        _, distinct = np.unique(self._store.rows.vectors[rows[taken]], return_index=True, axis=0)
        rows[np.delete(taken, distinct)] = NO_ROW
        self._start_from(SlotCenters(rows, np.zeros(self._k, np.int64)))
        if self._certified is not None:
            self._certified.published.skip_first_search()


class PartitionedCompactKCenter(Partitioned, CompactKCenter):
    """A `CompactKCenter` whose points come from several sources, with a sketch for each.

    Each source keeps its own order, and so its own H, however they are interleaved. Nothing is
    held for late changes, so `forget` and `shrink` do nothing and `rewind` only sets the clock.
    """

    @property
    def next_expiry(self) -> float:
        times = (sketch.next_expiry(self._now) for sketch in self._sketches.values())
        return min(times, default=math.inf)

    def _freeze_points(self) -> Callable[[], Saved]:
        saved: Saved = {}
        for source, sketch in self._sketches.items():
            saved |= of_source(source, sketch.saved())
        return saved.copy

    def _restore_points(self, shared: Saved, by_source: dict[int, Saved]) -> None:
        if shared:
            raise ValueError(f"the saved {min(shared)} belong to no source")
        dimension = self._dimension
        sketches = {}
        for source, saved in by_source.items():
            if source in self._sketches:
                raise ValueError(f"source {source} has a sketch already, and two cannot be merged")
            coords = checked_coords(saved, self._metric, dimension)
            dimension = coords.shape[1]
            sketches[source] = self._new_sketch(coords.shape[1])
            sketches[source].restore(saved, coords)
        self._sketches.update(sketches)
        self._dimension = dimension


PartitionedModel = PartitionedKCenter | PartitionedCompactKCenter
