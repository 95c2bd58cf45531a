"""`DynamicKCenter`: checks input, and joins the point store to the ladder."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kcenter.arrays import Codes, Floats, Ints, Mask
from kcenter.callback import DistanceFunction
from kcenter.changes import Changes, Id, Ids, Op, Outcome
from kcenter.dynamic.ladder import Ladder, Work
from kcenter.dynamic.rows import NO_ROW
from kcenter.dynamic.store import Compaction, Point, PointStore
from kcenter.inputs import (
    checked_count,
    checked_epsilon,
    checked_expiries,
    checked_ids,
    checked_points,
    checked_time,
)
from kcenter.metrics import Metric, MetricName
from kcenter.solution import Solution


class Stats(NamedTuple):
    stored_points: int
    state_bytes: int
    levels: int
    distances: int
    reclusterings: int


class DynamicKCenter:
    """k centres over points that expire, within a factor 2+ε of the best radius.

    Each point announces its expiry, so clusters can be opened on long-lived points and seldom
    lose their centre. Updates only append to a store; `solution` does the clustering that they
    left, at an amortised O(k) distances per point. A call that fails changes nothing. An
    instance is for one thread at a time, and releases the GIL while it computes.

    Parameters
    ----------
    k
        The most centres that an answer may have.
    epsilon
        Every answer has `radius <= (2 + epsilon) * lower_bound`.
    metric
        `"euclidean"`, `"manhattan"`, `"haversine"` (longitude and latitude in degrees, distances
        in metres), `"cosine"` (the angle, in radians), or a function of two vectors that obeys
        the triangle inequality.
    refine
        `False` gives the ladder's own centres.

    Examples
    --------
    >>> model = DynamicKCenter(k=2)
    >>> model.insert([[0, 0], [1, 0], [9, 9]], expires_at=[60, 30, 10], ids=["a", "b", "c"])
    >>> answer = model.solution()
    >>> sorted(answer.ids), answer.lower_bound <= 1 <= answer.radius
    (['a', 'c'], True)
    >>> model.advance(10)
    >>> len(model), model.solution().radius
    (2, 0.0)

    References
    ----------
    Moretti, Pellizzoni, Pietracaprina and Pucci, "Dynamic k-center clustering with lifetimes",
    arXiv:2603.23348.
    """

    def __init__(
        self,
        k: int,
        epsilon: float = 0.1,
        metric: MetricName | DistanceFunction = "euclidean",
        refine: Literal[False] = False,
    ) -> None:
        if refine is not False:
            raise ValueError("refine must be False: answers are the ladder's own centres")
        self._metric = Metric(metric)
        self._store: PointStore | None = None
        self._work = Work()
        self._now = -math.inf
        self._arrivals = 0
        self._own_ids = False
        self.reconfigure(k, epsilon)

    def __len__(self) -> int:
        """The number of live points."""
        return 0 if self._store is None else len(self._store)

    @property
    def k(self) -> int:
        return self._k

    @property
    def epsilon(self) -> float:
        return self._epsilon

    @property
    def now(self) -> float:
        return self._now

    @property
    def dimension(self) -> int | None:
        return None if self._store is None else self._store.dimension

    def reconfigure(self, k: int, epsilon: float) -> None:
        """Change k and ε, keeping the points."""
        self._k, self._epsilon = checked_count("k", k, least=1), checked_epsilon(epsilon)
        self._ladder = Ladder(self._k, self._epsilon, self._metric, self._work)

    def insert(
        self,
        points: ArrayLike,
        expires_at: ArrayLike,
        ids: Ids | None = None,
        *,
        payloads: Sequence[object] | None = None,
    ) -> None:
        """Add points of shape (n, d), each live while `now < expires_at`.

        An id that is already live is replaced. Without `ids`, points are numbered by arrival,
        from 0. Each payload comes back with its point when that is a centre.
        """
        checked = checked_points(points, self._metric, self.dimension)
        count = len(checked)
        expiries = checked_expiries(expires_at, count)
        if payloads is not None and len(payloads) != count:
            raise ValueError(f"there are {count} points but {len(payloads)} payloads")
        own_ids = ids is not None
        if ids is None:
            ids = np.arange(self._arrivals, self._arrivals + count)
            if self._own_ids and (taken := self.holds(ids)).any():
                raise ValueError(f"arrival number {ids[taken][0]} is a live point's id; pass ids")
        self._change(Op.INSERT, ids, checked, expiries, payloads)
        self._arrivals += count
        self._own_ids |= own_ids

    def remove(self, ids: Ids) -> int:
        """Remove points before they expire. Returns how many of the ids were live."""
        return self._change_by_id(Op.DELETE, ids, math.inf)

    def renew(self, ids: Ids, expires_at: ArrayLike) -> int:
        """Give live points a later or earlier expiry. Returns how many of the ids were live."""
        return self._change_by_id(Op.RENEW, ids, expires_at)

    def _change_by_id(self, op: Op, ids: Ids, expires_at: ArrayLike) -> int:
        ids = checked_ids(ids)
        expiries = checked_expiries(expires_at, len(ids))
        if self.dimension is None:
            return 0
        outcomes = self._change(op, ids, np.ones((len(ids), self.dimension)), expiries, None)
        return int(np.count_nonzero(outcomes != Outcome.UNMATCHED.value))

    def _change(
        self, op: Op, ids: Ids, points: Floats, expiries: Floats, payloads: Sequence[object] | None
    ) -> Codes:
        ops, now = np.full(len(points), op.value, np.uint8), np.full(len(points), self._now)
        return self.apply(Changes(ops, ids, points, expiries, now, now, payloads=payloads))

    def advance(self, now: float | np.datetime64) -> None:
        """Move the clock forward, expiring every point with `expires_at <= now`."""
        self._now = checked_time(now, self._now)
        if self._store is not None:
            self._store.advance(self._now)

    def solution(self) -> Solution:
        """The centres at the current time, with their certificate."""
        store = self._store
        if store is None or not len(store):
            return Solution.empty(self.dimension or 0)
        rows, sizes, radius, lower_bound = self._ladder.bracket(store)
        return Solution(
            ids=store.ids(rows),
            centers=store.coords(rows),
            radius=radius,
            lower_bound=lower_bound,
            expires_at=store.rows.expires_at[rows],
            sizes=sizes,
            payloads=store.objects("payloads", rows),
        )

    def assign(self, points: ArrayLike) -> tuple[Ints, Floats]:
        """For each point, its nearest centre's row in `solution()` and the distance to it."""
        checked = checked_points(points, self._metric, self.dimension)
        if not len(self):
            raise ValueError("there are no live points, so no centres to assign to")
        return self._metric.assign(self.solution().centers, checked)

    def stats(self) -> Stats:
        store = self._store
        return Stats(
            stored_points=0 if store is None else store.row_count,
            state_bytes=0 if store is None else store.nbytes + self._ladder.nbytes,
            levels=len(self._ladder.levels),
            distances=self._work.distances,
            reclusterings=self._work.reclusterings,
        )

    # The rest serves a program that feeds one model from several logs, which it may read late.

    def apply(self, changes: Changes) -> Codes:
        """Apply checked changes in order. Returns an `Outcome` for each."""
        store = self._store
        if store is None:
            store = PointStore(self._metric, changes.points.shape[1], self._follow)
        outcomes = store.apply(changes, self._now)
        if len(outcomes):
            self._store = store
        return outcomes

    def keep_expired(self, source: int, after: float) -> None:
        """Keep a source's expired points, hidden, for changes written later than `after`."""
        if self._store is not None:
            self._store.hold(source, after)

    def drop_source(self, source: int, now: float) -> None:
        """Forget a source. If it had moved the clock, `now` may put that back."""
        self._now = now
        self.reconfigure(self._k, self._epsilon)
        if self._store is not None:
            self._store.drop(source, now)

    def holds(self, ids: Ids, source: int = 0) -> Mask:
        """Which of the ids are live."""
        if self._store is None:
            return np.zeros(len(ids), bool)
        return np.not_equal(self._store.find(checked_ids(ids), source), NO_ROW)

    def get(self, id: Id, source: int = 0) -> Point | None:
        if self._store is None:
            return None
        rows = self._store.find(checked_ids([id]), source)
        return None if rows[0] == NO_ROW else self._store.points(rows)[0]

    def _follow(self, compaction: Compaction) -> None:
        if self._store is not None:
            self._ladder.follow(self._store, compaction)
