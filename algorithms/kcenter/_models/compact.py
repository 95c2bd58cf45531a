"""`CompactKCenter`: a sketch for each source, and one answer from all their points."""

import numpy as np

from kcenter._compact.sketch import Arrivals, Sketch
from kcenter._core.changes import Changes, Outcome
from kcenter._core.farthest_first import farthest_first
from kcenter._core.guesses import Guesses
from kcenter._core.room import Room
from kcenter._core.solution import Solution
from kcenter._distance.callback import DistanceFunction
from kcenter._models.streaming import SourceRows, Stats, StreamingKCenter
from kcenter.arrays import Codes
from kcenter.inputs import checked_count, checked_epsilon, checked_ids
from kcenter.metrics import ROUNDING_MARGIN, MetricName

SMALLEST_EPSILON = 0.01  # every level is kept, and their number grows as 1/ε
NO_CHANGES = (
    "compact mode keeps no live set, so it cannot remove or renew a point; use full mode for that"
)


class CompactKCenter(StreamingKCenter):
    """k centres over points that expire, within a factor 6+ε, without keeping the points.

    For each guess at the radius it stores O(k+H) points, where H says how far the stream is from
    expiring in arrival order, and is 0 for a sliding window. It cannot know which points are live,
    so it has no length and no cluster sizes, and a repeated id is another point. A call that fails
    changes nothing. An instance is for one thread at a time.

    Parameters
    ----------
    k
        The most centres that an answer may have.
    epsilon
        Every answer has `radius <= (6 + epsilon) * lower_bound`. A smaller one stores more points.
    metric
        As for `DynamicKCenter`.

    Examples
    --------
    >>> import numpy as np
    >>> sketch = CompactKCenter(k=3)
    >>> sketch.insert(np.random.default_rng(0).random((100_000, 2)), np.arange(100_000))
    >>> sketch.advance(50_000)
    >>> answer = sketch.solution()
    >>> answer.radius <= 7 * answer.lower_bound, sketch.stored_points < 200, sketch.disorder
    (True, True, 0)

    References
    ----------
    Moretti, Pellizzoni, Pietracaprina and Pucci, "Dynamic k-center clustering with lifetimes",
    arXiv:2603.23348.
    """

    def __init__(
        self, k: int, epsilon: float = 1.0, metric: MetricName | DistanceFunction = "euclidean"
    ) -> None:
        super().__init__(metric)
        self._k = checked_count("k", k, least=1)
        self._epsilon = checked_epsilon(epsilon, least=SMALLEST_EPSILON)
        self._guesses = Guesses(self._metric, self._epsilon / 4)
        self._sketches: dict[int, Sketch] = {}

    @property
    def stored_points(self) -> int:
        """The points that the levels hold. Up to 1,023 of the latest arrivals wait beside them."""
        return sum(sketch.stored for sketch in self._sketches.values())

    def remove(self, *_: object, **__: object) -> None:
        """Always refused: the point may stand for others that were never stored."""
        raise ValueError(NO_CHANGES)

    renew = remove

    def _store_changes(self, changes: Changes, by_source: SourceRows) -> Codes:
        if np.count_nonzero(changes.ops):
            raise ValueError(NO_CHANGES)
        ids = checked_ids(changes.ids, len(changes.ops))
        points = changes.points.astype(np.float64, copy=False)
        arrivals = Arrivals(ids, points, changes.expires_at, changes.written_at, changes.payloads)
        room = self._new_room()
        changed: dict[int, Sketch] = {}
        try:
            for source, rows in by_source:
                if source not in changed:
                    changed[source] = self._sketch_to_change(source, changes, len(by_source) == 1)
                taken = arrivals if len(by_source) == 1 else arrivals.take(rows)
                changed[source].append(taken, room)
        except BaseException:
            for source in changed.keys() & self._sketches.keys():
                self._sketches[source].trim()
            raise
        self._sketches.update(changed)
        return np.full(len(ids), Outcome.INSERTED.value, np.uint8)

    def _new_sketch(self, dimension: int) -> Sketch:
        return Sketch(self._k, self._guesses, self._metric, dimension)

    def _new_room(self) -> Room:
        return Room(may_allocate=None)

    def _sketch_to_change(self, source: int, changes: Changes, is_alone: bool) -> Sketch:
        """A draft, if the batch can fail half way: in a user's function, or for want of room."""
        sketch = self._sketches.get(source)
        if sketch is None:
            return self._new_sketch(changes.points.shape[1])
        return sketch if is_alone and not sketch.will_flush(len(changes.ops)) else sketch.draft()

    def solution(self) -> Solution:
        """Farthest-first over the live points that any level stores.

        Let γ be the finest guess that is not refuted. Every live point is within 4γ of a stored
        one, and the guess below, γ/(1+ε/4), is a lower bound. So is half of farthest-first's own
        radius r. Hence r + 4γ ≤ (6+ε) × the larger bound, for any number of sketches.
        """
        with self._metric.interruption:
            return self._solution()

    def _solution(self) -> Solution:
        sketches = [self._sketches[source] for source in sorted(self._sketches)]
        live = [(sketch, sketch.live_rows(self._now)) for sketch in sketches]
        if not any(len(rows) for _, rows in live):
            return Solution.empty(self._dimension or 0)
        vectors = np.concatenate([s.columns["vectors"].take(rows, axis=0) for s, rows in live])
        expiries = np.concatenate([s.columns["expires_at"].take(rows) for s, rows in live])
        chosen, radius = farthest_first(self._metric, vectors, self._k, int(expiries.argmax()))
        chosen.sort()
        ids = []
        centers = []
        payloads = []
        first = 0
        for sketch, rows in live:
            own = rows[chosen[(first <= chosen) & (chosen < first + len(rows))] - first]
            first += len(rows)
            ids += sketch.ids(own)
            centers.append(sketch.columns.coords(own))
            payloads += sketch.columns.objects("payloads", own)
        slack, refuted = max(sketch.ladder.bounds(self._now) for sketch in sketches)
        return Solution(
            slots=np.arange(len(ids)),
            reasons=["recomputed"] * len(ids),
            ids=np.array(ids, object if any("ids" in s.columns for s in sketches) else np.int64),
            centers=np.concatenate(centers),
            radius=(radius + slack) * (1 + ROUNDING_MARGIN / 2),
            lower_bound=max(refuted, radius / 2) * (1 - ROUNDING_MARGIN / 2),
            expires_at=expiries[chosen],
            sizes=None,
            payloads=payloads,
        )

    def stats(self) -> Stats:
        stored = 0
        unflushed = 0
        state_bytes = self._own_bytes + self._guesses.nbytes
        levels = 0
        distances = 0
        for sketch in self._sketches.values():
            stored += sketch.stored
            unflushed += sketch.unflushed
            state_bytes += sketch.nbytes
            levels += len(sketch.ladder.levels.horizons)
            distances += sketch.ladder.distances
        return Stats(stored, unflushed, state_bytes, levels, distances, reclusterings=0)
