"""The base of the two partitioned models: the calls that both of them offer."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np

from kcenter._core.changes import Changes
from kcenter._core.disorder import Disorder
from kcenter._core.saved import Saved, of_source, split_by_source
from kcenter._models.streaming import SourceRows, StreamingKCenter
from kcenter.arrays import Codes
from kcenter.compiled import for_kernels
from kcenter.inputs import checked_time

_MOST_RUNS = 16  # a batch that changes source more often than this is cheaper to sort


class Partitioned(StreamingKCenter):
    """What both partitioned models offer to a program that replays a log."""

    # Only the compact model calls this. Its docstring says when.
    may_allocate: Callable[[int], bool] | None = None

    def apply(self, changes: Changes) -> Codes:
        """Apply a batch in order, without checking it. Returns an `Outcome` for each change.

        The first batch fixes the dimension of the points.
        """
        laid_out = Changes(
            for_kernels(changes.ops, np.uint8),
            changes.ids,
            for_kernels(changes.points, changes.points.dtype),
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
        """Split a batch into runs of one source, or group it by source if the runs are many."""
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
        """Set the clock back. Points that are still held, and expire after `now`, live again.

        A compact model may have lost expired points. Its bounds then cover only the others.
        """
        self._now = checked_time(now, -math.inf)

    def forget(
        self, watermark: float, expired_by: float | Mapping[int, float], keep_departed: bool = True
    ) -> None:
        """Let go of deleted and expired points. Until the first call, all of them are kept.

        They are kept because a change that is read late may concern them. The `watermark` is the
        record time up to which every source has been read.

        A point that is not live may be cleared away once it has expired by `expired_by`, and the
        record of its last change is no later than the `watermark`. With `keep_departed=False`,
        only deleted points wait for the watermark. `expired_by` is one time, or one for each
        source; a source that is left out keeps everything. The times may move back.
        """

    def shrink(self) -> None:
        """Free the memory of the points that `forget` has let go of."""

    @abstractmethod
    def rest(self) -> None:
        """Drop all that can be rebuilt, until the next change or answer. Call it on an idle model.

        The answer stays the same. A five-point model goes from about 35 kB to 6 kB.
        """

    @abstractmethod
    def bytes_needed(self, count: int, dimension: int) -> int:
        """Estimate how much `stats().state_bytes` will grow after `count` changes and an answer.

        Payloads, groups and the text of ids are not included.
        """

    def interrupt(self) -> None:
        """From any thread: make a call that is computing an answer raise `Interrupted`.

        The centres keep their slots. It has no effect on `apply`, nor on a call that starts later.
        """
        self._metric.interruption.request()

    @property
    @abstractmethod
    def next_expiry(self) -> float:
        """A time before which no live point expires. The next expiry may be later than this."""

    def freeze(self) -> Callable[[], Saved]:
        """Save the points as they are now, for `restore`. The clock and centres are not saved.

        Returns a function that gives the saved arrays. Call it later, on any thread.
        """
        disorder: Saved = {}
        for source, measure in self._disorder.items():
            disorder |= of_source(source, measure.saved())
        gather = self._freeze_points()
        return lambda: gather() | disorder

    @abstractmethod
    def _freeze_points(self) -> Callable[[], Saved]: ...

    def restore(self, saved: Saved) -> None:
        """Add the points that `freeze` saved from a model with the same settings.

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
