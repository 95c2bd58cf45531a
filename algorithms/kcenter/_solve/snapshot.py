"""A copy of a stream's live points, on which the solver works while the stream goes on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kcenter._core.certificate import Certificate
from kcenter._core.placement import Placement
from kcenter._core.solution import Solution
from kcenter._cover.anywhere import AnywhereProblem
from kcenter._cover.problem import Centers, SiteProblem, VectorProblem
from kcenter._cover.tighten import tighten
from kcenter._search.answers import solution_of_fleet, solution_on_points
from kcenter._search.best_centers import BestCenters, CenterRows
from kcenter._search.clusters import VACANT
from kcenter._search.fleet import Fleet
from kcenter._search.kept_proof import KeptProof
from kcenter._search.matching import match
from kcenter._search.policy import Reason
from kcenter._search.positions import Positions
from kcenter._solve.solve import budget_of, least_radius
from kcenter._store.store import PointStore
from kcenter.arrays import Floats, Indices, Ints
from kcenter.inputs import checked_seconds
from kcenter.metrics import Metric

_EFFORT_GAP = 0.001
_PROOF_GAP = 0.02  # arrivals soon weaken a proof by more, so a tighter one would be wasted


@dataclass(frozen=True)
class Snapshot:
    """A copy of a model's points and answer, to be improved or proved on another thread."""

    solution: Solution
    store: PointStore
    metric: Metric
    rows_by_slot: CenterRows  # the best known
    outliers: int
    now: float
    k: int
    placement: Placement
    positions: Positions  # of the answer's centres
    witness_rows: Indices | None  # of the answer's certificate
    pending_proof: KeptProof  # empty, but it keeps track of the arrivals since this copy

    def improve(self, seconds: float) -> Solution:
        """Never worse than `solution`, in its radius or its bound. It has a certificate."""
        if checked_seconds(seconds) == 0 or self.solution.radius == 0:
            return self.solution
        problem = self._problem(self._rows)
        best = least_radius(problem, self.k, _EFFORT_GAP, seconds, self._centers(problem))
        answer = self.solution
        if (
            best.radius < answer.radius
            and (other := self._answer_with(best.centers)).radius < answer.radius
        ):
            answer = other
        answer = replace(
            answer,
            moved=self.positions.distances_to(answer, self.metric),
            lower_bound=min(answer.radius, max(self.solution.lower_bound, best.lower_bound)),
            certificate=self.solution.certificate,
        )
        return answer.with_certificate(self._by_id(best.certificate, self._rows))

    def prove(
        self, seconds: float, live_until: float = -math.inf, spare_weight: float = 0.0
    ) -> Certificate:
        """The best certificate for these points that is found in time.

        Its witnesses outlive the time `live_until`, as long as half of the points do. They weigh
        more than k by `spare_weight`, so that some may be removed. See the model's `keep_proof`.
        """
        expiries = self.store.rows.expires_at[self._rows]
        is_lasting = expiries > live_until
        if 2 * np.count_nonzero(is_lasting) < len(expiries):
            is_lasting = expiries >= np.partition(expiries, len(expiries) // 2)[len(expiries) // 2]
        rows = self._rows[is_lasting]
        if len(rows) <= self.outliers or self.solution.radius == 0:
            return self._by_id(Certificate.empty(self.k), rows)
        problem = self._problem(rows)
        budget = budget_of(checked_seconds(seconds))
        hint = self._hint(rows)
        centers = self._centers(problem)
        with self.metric.interruption:
            best = tighten(
                problem,
                self.k,
                centers,
                budget,
                gap=_PROOF_GAP,
                improve=False,
                hint=hint,
                spare=spare_weight,
            )
        return self._by_id(best.certificate, rows)

    def interrupt(self) -> None:
        """From any thread: make a running `prove` raise `Interrupted`."""
        self.metric.interruption.request()

    @cached_property
    def _rows(self) -> Ints:
        return self.store.live_rows()

    @cached_property
    def _vectors(self) -> Floats:
        return self.store.columns.plain_vectors(self._rows)

    def _problem(self, rows: Ints) -> VectorProblem:
        """The problem of covering these live rows, with any centres that the placement allows."""
        placement = self.placement
        is_whole = len(rows) == len(self._rows)
        vectors = self._vectors if is_whole else self.store.columns.plain_vectors(rows)
        fixed = placement.fixed.vectors if placement.fixed else None
        if placement.name == "anywhere":
            return AnywhereProblem(self.metric, vectors, fixed, self.outliers)
        sites = placement.sites.vectors if placement.sites else None if is_whole else self._vectors
        return SiteProblem(self.metric, vectors, sites, fixed, self.outliers)

    def _centers(self, problem: VectorProblem) -> Centers:
        """The present centres, in the form that the problem takes: rows, sites or vectors."""
        if isinstance(problem, AnywhereProblem):
            return self.metric.vectors(self.positions.coords)
        rows = self.rows_by_slot.rows
        rows = rows[rows != VACANT]
        return np.asarray(rows if self.placement.sites else self._rows.searchsorted(rows), np.int64)

    def _by_id(self, certificate: Certificate, rows: Ints) -> Certificate:
        witnesses = rows[certificate.witnesses]
        coords = self.store.columns.coords(witnesses)
        return replace(certificate, witnesses=self.store.ids(witnesses), coords=coords)

    def _hint(self, rows: Ints) -> Certificate | None:
        """The answer's certificate, as far as its witnesses are among these rows."""
        if (kept := self.solution.certificate) is None or self.witness_rows is None:
            return None
        by_row = replace(kept, witnesses=rows.searchsorted(self.witness_rows), coords=None)
        return by_row.take(np.isin(self.witness_rows, rows))

    def _answer_with(self, centers: Centers) -> Solution:
        """The solver's centres, in the slots that are nearest to them."""
        placement = self.placement
        plan = BestCenters(self.k, self.outliers, self.store.metric, self.store, 0, placement)
        plan.start_from(self.rows_by_slot)
        if placement.name == "anywhere":
            fleet = Fleet(plan, self._positions_at(centers), slack=0)
            fleet.take_changes()
            return solution_of_fleet(fleet, 0.0)
        plan.adopt((centers if placement.sites else self._rows[centers]).astype(np.int32))
        plan.conclude(self.now)
        if not placement.sites:
            return solution_on_points(plan, 0.0)
        fleet = Fleet(plan, self.positions, slack=0)
        fleet.keep_up_with(plan)
        return solution_of_fleet(fleet, 0.0)

    def _positions_at(self, vectors: Floats) -> Positions:
        old = self.positions
        movers, partners = match(self.metric, self.metric.vectors(old.coords), vectors)
        coords = self.metric.coords(vectors)
        new = old.take(np.arange(len(old.slots)))
        new.coords[movers] = coords[partners]
        new.reasons[movers] = Reason.IMPROVED.value
        unmatched = np.delete(coords, partners, axis=0)
        vacant = np.setdiff1d(np.arange(len(old.slots) + len(unmatched)), old.slots)
        return new.joined(Positions.opened(vacant[: len(unmatched)], unmatched))
