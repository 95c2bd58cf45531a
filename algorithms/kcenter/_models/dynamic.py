"""`DynamicKCenter`, the full-mode model: it keeps every live point.

A change only goes into the `PointStore`. The next answer then brings three things up to date:

1. `BestCenters` searches for good centres, on the live points or on sites.
2. `Certified` gets a lower bound for them from the `Ladder`, and enforces the guarantee.
3. For centres anywhere or on sites, the `Fleet` makes the shortest moves that match that radius.

`_search/answers.py` turns the result into a `Solution`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcenter._core.certificate import Certificate
from kcenter._core.changes import Changes, Op, Outcome
from kcenter._core.placement import Placement, PlacementName, Places, checked_places
from kcenter._core.solution import Solution
from kcenter._distance.callback import DistanceFunction
from kcenter._ladder.ladder import Ladder, Work
from kcenter._models import precision
from kcenter._models.streaming import SourceRows, Stats, StreamingKCenter
from kcenter._search.answers import (
    solution_of_fleet,
    solution_of_ladder,
    solution_on_points,
    solution_without_points,
)
from kcenter._search.best_centers import BestCenters
from kcenter._search.browse import (
    Cursor,
    FrozenPoints,
    Page,
    Sample,
    page_of,
    sample_of,
    typical_of,
)
from kcenter._search.certified import Certified
from kcenter._search.clustering import Clustering
from kcenter._search.fleet import Fleet
from kcenter._search.kept_proof import KeptProofs
from kcenter._search.paused import PausedCenters
from kcenter._search.positions import NO_POSITIONS, Positions
from kcenter._store.packed import PackedStore
from kcenter._store.rows import NO_ROW
from kcenter._store.store import Compaction, Point, PointStore
from kcenter.arrays import AnyArray, Codes, Coords, Floats, Ids, Ints
from kcenter.inputs import (
    aligned,
    checked_count,
    checked_epsilon,
    checked_ids,
    checked_seconds,
)
from kcenter.metrics import Float32Metric, MetricName
lazy from kcenter._solve.snapshot import Snapshot


class DynamicKCenter(StreamingKCenter):
    """k centres over points that expire, within a factor 2+ε of the best radius.

    Each point announces its expiry, so clusters can be opened on long-lived points and seldom
    lose their centre. Changes are only stored, and the next `solution` does the clustering for
    them, at an amortised O(k) distances per point. In the default placement, at most k distinct
    points give a radius of 0, and no points give an empty answer.

    Bad input raises `ValueError`, and a call that fails changes nothing. Use a model from one
    thread at a time. It releases the GIL, and is fastest with batches of hundreds of points or
    more. The first use of each feature compiles it, for about a minute in all, and the result is
    cached.

    Embeddings that come as float32 are held so, at a quarter of the memory under `cosine` and half
    under `euclidean`, until a point comes that float32 cannot hold. Distances stay exact.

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
        Keep steady centres in numbered slots, tightened by local search, with an exact radius.
        `False` is faster, but `radius` is then only a bound, and the centres may be fewer than k
        and all change at once.
    outliers
        The radius ignores this many worst-served points. The guarantee is then 13 + 6ε, or
        14 + 6ε for centres anywhere.
    placement
        Where a centre may stand: on live `"points"`, `"anywhere"`, or on `"sites"`. In the last
        two it stays when points go, and moves as little as it can. On sites the guarantee is 3 + ε.
        A centre anywhere moves only to match the best known radius of centres on points, so it
        may stay where a move would lower the radius. `solution(effort=...)` looks for such moves.
    slack
        Lets such centres keep a radius up to this share above the best known, to travel less. It
        multiplies the guarantee.
    sites
        The only places for centres, as coordinates or `Places`. They imply `placement="sites"`.
    fixed
        Centres that serve too, never move, and come on top of k.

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
        refine: bool = True,
        outliers: int = 0,
        *,
        placement: PlacementName | None = None,
        slack: float = 0.0,
        sites: Places | ArrayLike | None = None,
        fixed: Places | ArrayLike | None = None,
    ) -> None:
        super().__init__(metric)
        self._refine = bool(refine)
        self._store: PointStore | None = None
        self._certified: Certified | None = None
        self._paused: PausedCenters | None = None  # in place of `_certified`, until the next answer
        self._placement = Placement()
        self._fleet: Fleet | None = None
        self._positions = NO_POSITIONS  # of the fleet, kept even when `_fleet` is dropped
        self._reported_positions = NO_POSITIONS  # the origin of the next answer's `moved`
        self._work = Work()
        self._numbered_arrivals = 0  # the points that were inserted without ids
        self.reconfigure(k, epsilon, outliers)
        if placement or slack or sites is not None or fixed is not None:
            self.place(placement, slack=slack, sites=sites, fixed=fixed)

    def __len__(self) -> int:
        """The number of live points."""
        return 0 if (held := self._held_points) is None else len(held)

    @property
    def outliers(self) -> int:
        """How many worst-served points the radius ignores."""
        return self._outliers

    def reconfigure(self, k: int, epsilon: float, outliers: int = 0) -> None:
        """Change the parameters, keeping the points, and the centres in the first k slots."""
        k = checked_count("k", k, least=1)
        epsilon = checked_epsilon(epsilon)
        outliers = checked_count("outliers", outliers, least=0)
        if outliers and not self._refine:
            raise ValueError("outliers must be 0 with refine=False, which is the bare ladder")
        self._k = k
        self._epsilon = epsilon
        self._outliers = outliers
        self._reset_search()

    def place(
        self,
        placement: PlacementName | None = None,
        *,
        slack: float = 0.0,
        sites: Places | ArrayLike | None = None,
        fixed: Places | ArrayLike | None = None,
    ) -> None:
        """Replace all four of the constructor's arguments of these names, keeping the points.

        An argument that is left out returns to its default, so repeat those that should stay.
        Centres anywhere or on sites keep their positions, unless their site is removed.
        """
        checked_sites = checked_places("sites", sites, self._metric, self._dimension)
        dimension = self._dimension or Placement(sites=checked_sites).dimension
        checked_fixed = checked_places("fixed", fixed, self._metric, dimension)
        name = placement or ("points" if sites is None else "sites")
        new = Placement(name, slack, checked_sites.distinct(), checked_fixed)
        new.check(self._metric)
        if not self._refine and (new.stays_put or new.fixed):
            raise ValueError("with refine=False, which is the bare ladder, centres are live points")
        if precision.needs_float64(new):
            self._convert_to_float64()
        self._rebuild_reported_positions()
        old = self._placement
        self._placement = new
        self._dimension = self._dimension or new.dimension
        if not old.stays_put or not new.stays_put:
            self._positions = self._reported_positions if new.stays_put else NO_POSITIONS
        if not np.array_equal(old.sites.vectors, new.sites.vectors):
            self._drop_centers()
        self._reset_search()

    def _reset_search(self) -> None:
        """After a change of settings: keep the centres, but drop bounds and search history."""
        fixed = self._placement.fixed.vectors
        ladder_k = self._k + self._outliers
        self._ladder = Ladder(ladder_k, self._epsilon, self._metric, self._work, fixed)
        self._proofs = KeptProofs()
        self._pause()
        if self._paused is not None:
            self._paused.reset_search()

    def _convert_to_float64(self) -> None:
        """If the points are held as float32, hold them as float64. The centres stay as they are."""
        held = self._held_points
        if held is None or not isinstance(held.metric, Float32Metric):
            return
        self._reset_search()
        if self._paused is not None:
            self._paused.convert(held.metric, self._metric)
        store = self._open_store()
        assert store is not None
        store.convert_to_float64()

    def _pause(self) -> None:
        """Drop the arrays behind the centres, which the next answer builds again."""
        self._fleet = None
        if self._certified is not None:
            self._paused = self._certified.paused()
            self._certified = None
        if self._paused is not None:
            self._paused.trim(self._k)

    def _drop_centers(self) -> None:
        """Forget the search's centres. The fleet's positions are kept."""
        self._fleet = None
        self._certified = None
        self._paused = None

    def _rebuild_reported_positions(self) -> None:
        """Rebuild `_reported_positions` from the paused centres, if `rest` has dropped it."""
        is_forgotten = not len(self._reported_positions.slots) and not self._placement.stays_put
        if is_forgotten and self._paused is not None and (store := self._open_store()) is not None:
            self._reported_positions = self._paused.positions(store)

    def _new_certified(self, store: PointStore) -> Certified:
        """Build the search's arrays, starting from the paused centres if there are any."""
        self._rebuild_reported_positions()
        slots_in_use = 0 if self._paused is None else len(self._paused.rows)
        best = BestCenters(
            self._k, self._outliers, store.metric, store, slots_in_use, self._placement
        )
        certified = Certified(best, self._ladder, self._epsilon)
        if self._paused is not None:
            certified.resume(self._paused)
        return certified

    @property
    def _held_points(self) -> PointStore | PackedStore | None:
        """The store as it is, for its size or metric. A partitioned model may have packed it."""
        return self._store

    def _open_store(self) -> PointStore | None:
        """The store, unpacked if need be, for a call that reads or changes its rows."""
        return self._store

    def _arrival_numbers(self, count: int) -> Ints:
        numbers = super()._arrival_numbers(count)
        # A number can be in use only if the caller has given some points their ids.
        if self._numbered_arrivals < self._arrivals and (store := self._open_store()) is not None:
            taken = numbers[store.find(numbers) != NO_ROW]
            if len(taken):
                raise ValueError(f"arrival number {taken[0]} is a live point's id; pass ids")
        self._numbered_arrivals += count
        return numbers

    def remove(self, ids: Ids) -> int:
        """Remove points before they expire. Returns how many of the ids were live."""
        ids = checked_ids(ids)
        return self._change_by_id(Op.DELETE, ids, np.full(len(ids), math.inf))

    def renew(self, ids: Ids, expires_at: ArrayLike | None = None, *, ttl: Any = None) -> int:
        """Give live points a later or earlier expiry. Returns how many of the ids were live.

        `expires_at` and `ttl` are as for `insert`.
        """
        ids, expires_at, ttl = aligned(None, {"ids": ids, "expires_at": expires_at, "ttl": ttl})
        ids = checked_ids(ids)
        return self._change_by_id(Op.RENEW, ids, self._expiries(expires_at, ttl, len(ids)))

    def _change_by_id(self, op: Op, ids: Ids, expiries: Floats) -> int:
        if self._dimension is None:
            return 0
        outcomes = self._change(op, ids, np.ones((len(ids), self._dimension)), expiries, None)
        return int(np.count_nonzero(outcomes != Outcome.UNMATCHED.value))

    def advance(self, now: float | np.datetime64) -> None:
        super().advance(now)
        if self._store is not None:
            self._store.advance(self._now, self._follow)

    def solution(self, effort: float = 0) -> Solution:
        """The answer at the current time: the centres, their radius and its lower bound.

        The `Solution` has `.slots`, `.ids`, `.centers`, `.radius`, `.lower_bound` and more. Its
        `.moved` is measured from the previous call of this method.

        With `effort`, search that many seconds for a smaller radius and a tighter bound. The
        model's own centres stay as they are.
        """
        if effort != 0 and checked_seconds(effort) and (snapshot := self.snapshot()) is not None:
            return snapshot.improve(effort)
        answer = self._answer()
        if answer.moved is not None and not self._reported_positions.matches(answer):
            answer.moved[:] = self._reported_positions.distances_to(answer, self._metric)
            self._reported_positions = Positions.opened(answer.slots, answer.centers)
        return answer

    def _answer(self) -> Solution:
        store = self._open_store() if len(self) else None
        if store is None:
            return self._answer_without_points()
        if self._refine:
            return self._refined()[1]
        return solution_of_ladder(self._ladder.bracket(store), store)

    def _answer_without_points(self) -> Solution:
        self._drop_centers()
        if len(self._positions.slots):
            self._positions = self._positions.fitted_to(self._placement, self._k, self._metric)
        else:
            self._positions = NO_POSITIONS._replace(coords=np.empty((0, self._dimension or 0)))
        return solution_without_points(self._positions, self._placement, self._k)

    def _refined(self) -> tuple[Clustering, Solution]:
        """Bring the centres up to date. Returns their clusters and the answer. Needs a point."""
        if not self._refine:
            raise ValueError("this needs the refined answer, but the model has refine=False")
        with self._metric.interruption:
            store = self._open_store()
            assert store is not None
            certified = self._certified
            if certified is None:
                certified = self._new_certified(store)
            else:
                self._paused = certified.paused()
            # Take both out of the model while they change. If the metric fails or the call is
            # interrupted, the next answer starts again from `_paused` and `_positions`.
            fleet = self._fleet
            self._certified = None
            self._fleet = None
            lower_bound = certified.update(self._now)
            plan = certified.best
            if self._placement.stays_put:
                fleet = fleet or Fleet(plan, self._positions, self._placement.slack)
                fleet.keep_up_with(plan)
                self._positions = fleet.positions
            certificate = self._proofs.certificate(store)
        self._certified = certified
        self._fleet = fleet
        self._paused = None
        if fleet is None:
            solution = solution_on_points(plan, lower_bound)
        else:
            solution = solution_of_fleet(fleet, lower_bound)
        if certificate is not None:
            solution = solution.with_certificate(certificate.copy())
        return fleet or plan, solution

    def keep_proof(self, snapshot: Snapshot, certificate: Certificate) -> None:
        """Give later answers the bound of `snapshot.prove(…)`, for as long as it stays true.

        The certificate is ignored if the settings have changed since the snapshot, if 16 later
        snapshots were taken, or if the model already has a better one.
        """
        if (
            self._proofs.awaits(snapshot.pending_proof)
            and (store := self._open_store()) is not None
        ):
            self._proofs.offer(snapshot.pending_proof, certificate, store)

    def snapshot(self) -> Snapshot | None:
        """A copy of the live points and their answer, to `improve` or `prove` on another thread.

        Returns None if there are no live points. `keep_proof` adopts the copy's proof.
        """
        if not len(self):
            return None
        clustering, solution = self._refined()
        assert self._certified is not None
        on_points = not self._placement.stays_put
        positions = self._positions
        if self._fleet is None:
            positions = Positions.opened(solution.slots, solution.centers)
        return Snapshot(
            pending_proof=self._proofs.begin(clustering.store, on_points, self._outliers),
            solution=solution,
            store=clustering.store.frozen(),
            witness_rows=self._proofs.witness_rows,
            metric=self._metric.for_another_thread(),
            rows_by_slot=self._certified.best.rows_by_slot(),
            outliers=self._outliers,
            now=self._now,
            k=self._k,
            placement=self._placement,
            positions=positions,
        )

    def members(self, slot: int, limit: int | None = None, after: Cursor | None = None) -> Page:
        """The points of a slot's cluster: the live points whose nearest centre is that slot's.

        With a `limit`, pass each page's `next` as `after`. A point that stays in the cluster
        meanwhile comes exactly once.
        """
        clustering = None
        if len(self):
            clustering, solution = self._refined()
        else:
            solution = self._answer_without_points()
        if slot not in solution.with_fixed()[0]:
            raise ValueError(f"slot {slot!r} has no centre")
        if clustering is None:
            return Page([], np.empty(0), None)
        return page_of(clustering, int(slot), limit, after)

    def typical(self) -> dict[int, Point]:
        """A dict of each slot's most central member: the one nearest to its cluster's mean.

        A centre is chosen to reach the cluster's farthest points, so it is often less typical.
        """
        if not len(self):
            return {}
        clustering, solution = self._refined()
        members = {slot: typical_of(clustering, slot) for slot in solution.with_fixed()[0].tolist()}
        return {slot: member for slot, member in members.items() if member is not None}

    def nearest(self, points: ArrayLike) -> tuple[AnyArray, Floats]:
        """For each point, the id of the nearest live point and the distance to it.

        That distance says how new a point is, far better than the one from `assign`.
        """
        checked = self._checked_points(points)
        if not len(self) or (store := self._open_store()) is None:
            raise ValueError("there are no live points, so none is nearest")
        with self._metric.interruption:
            ids, distances, _ = FrozenPoints(store).nearest(checked)
        return ids, distances

    def sample(self, limit: int) -> Sample | None:
        """A stable sample of up to `limit` live points, or None if there are no live points.

        It changes little from call to call, so a picture of it does not flicker.
        """
        limit = checked_count("limit", limit, least=1)
        return sample_of(self._refined()[0], limit) if len(self) else None

    def stats(self) -> Stats:
        held = self._held_points
        store_bytes = 0 if held is None else held.nbytes
        return Stats(
            stored_points=0 if held is None else held.row_count,
            unflushed_points=0,
            state_bytes=self._own_bytes + store_bytes + self._ladder.nbytes + self._center_bytes,
            levels=len(self._ladder.levels),
            distances=self._work.distances,
            reclusterings=self._work.reclusterings,
        )

    @property
    def _centers(self) -> BestCenters | PausedCenters | None:
        return self._paused if self._certified is None else self._certified.best

    @property
    def _center_bytes(self) -> int:
        parts = (
            self._centers,
            self._fleet,
            self._placement,
            self._positions,
            self._reported_positions,
            self._proofs,
        )
        return sum(part.nbytes for part in parts if part is not None)

    def _new_store(self, first_points: Coords) -> PointStore:
        metric = precision.metric_for_new_store(self._metric, self._placement, first_points)
        return PointStore(metric, first_points.shape[1])

    def _store_changes(self, changes: Changes, by_source: SourceRows) -> Codes:
        store = self._open_store()
        if store is None:
            store = self._new_store(changes.points)  # kept only if the changes succeed
        elif not precision.can_hold(store.metric, changes.points):
            checked_ids(changes.ids, len(changes.ops))  # a call that fails must convert nothing
            self._convert_to_float64()
        outcomes = store.apply(changes, self._now, self._follow)
        self._store = store
        if (centers := self._centers) is not None and np.count_nonzero(changes.ops):
            renewed = np.count_nonzero(outcomes == Outcome.RENEWED.value)
            centers.note_renewals(int(renewed))
        return outcomes

    def _follow(self, compaction: Compaction) -> None:
        """The store is about to renumber its rows. Pass that on to all that refers to them."""
        store = self._store
        if store is None:
            return
        self._ladder.follow(store, compaction)
        if not len(compaction.kept) and compaction.capacity < store.columns.capacity:
            self._drop_centers()  # no point is left, and the store is shrinking
        if self._certified is not None:
            self._certified.best.follow(compaction)
        if self._fleet is not None:
            self._fleet.follow(compaction)
        self._proofs.follow(compaction)
        if self._paused is not None:
            self._paused.follow(store, compaction)
