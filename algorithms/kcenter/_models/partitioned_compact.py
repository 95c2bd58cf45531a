"""`PartitionedCompactKCenter`: compact mode, for points from several sources."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from kcenter._compact.sketch import new_sketch_bytes
from kcenter._core.changes import Changes
from kcenter._core.room import Room
from kcenter._core.saved import Saved, of_source, saved_coords
from kcenter._models.compact import CompactKCenter
from kcenter._models.partitioned import Partitioned
from kcenter._models.streaming import SourceRows
from kcenter.arrays import Codes


class PartitionedCompactKCenter(Partitioned, CompactKCenter):
    """A `CompactKCenter` whose points come from several sources, with a sketch for each.

    Each source keeps its own order, and so its own H, however they are interleaved. Nothing is
    held for late changes, so `rewind` revives only the points that happen to be stored still.

    Attributes
    ----------
    may_allocate
        None, or your function of a number of bytes. `apply` calls it before it takes over a
        megabyte or so that `bytes_needed` may not foresee, with all the bytes that the batch will
        have taken by then. If it returns False, `apply` raises `NoRoom` and changes nothing.
    """

    _expired_by: float | Mapping[int, float] = -math.inf
    _is_resting = False

    def _new_room(self) -> Room:
        return Room(self.may_allocate)

    def _store_changes(self, changes: Changes, by_source: SourceRows) -> Codes:
        self._is_resting = False
        return super()._store_changes(changes, by_source)

    def forget(
        self, watermark: float, expired_by: float | Mapping[int, float], keep_departed: bool = True
    ) -> None:
        self._expired_by = dict(expired_by) if isinstance(expired_by, Mapping) else expired_by

    def shrink(self) -> None:
        """Empty each sketch whose points have all expired, and may be forgotten."""
        limits = self._expired_by
        for source, sketch in self._sketches.items():
            limit = limits.get(source, -math.inf) if isinstance(limits, Mapping) else limits
            sketch.clear_if_expired_by(min(limit, self._now))

    def advance(self, now: float | np.datetime64) -> None:
        super().advance(now)
        if self._is_resting:
            self.shrink()

    def rest(self) -> None:
        self._is_resting = True
        self.shrink()
        self._guesses.rest()
        for sketch in self._sketches.values():
            sketch.trim()

    def bytes_needed(self, count: int, dimension: int) -> int:
        """Estimate how much `stats().state_bytes` will grow after `count` points of one source.

        It assumes the source that needs most. New levels and further sources are not included:
        `apply` asks `may_allocate` for those.
        """
        if not self._sketches:
            return new_sketch_bytes(self._metric, dimension, count)
        return max(sketch.bytes_needed(count) for sketch in self._sketches.values())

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
            coords = saved_coords(saved, self._metric, dimension)
            dimension = coords.shape[1]
            sketches[source] = self._new_sketch(coords.shape[1])
            sketches[source].restore(saved, coords.astype(np.float64, copy=False))
        self._sketches.update(sketches)
        self._dimension = dimension
