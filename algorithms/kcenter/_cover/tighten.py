"""The least radius for k centres: better centres from above, and proofs from below.

Three methods take turns, which grow longer: a swap search, if one is given; the linear program;
and, once that has proved what it can, the integer program.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from kcenter._core.certificate import Certificate
from kcenter._cover.anywhere import AnywhereProblem
from kcenter._cover.budget import Budget, OutOfTime, TooLarge
from kcenter._cover.greedy import completed
from kcenter._cover.integer import IntegerSearch
from kcenter._cover.problem import Centers, Problem
from kcenter._cover.prover import Prover, goal_for
from kcenter._cover.relaxation import Relaxation

FIRST_TURN_S = 0.004
TURN_GROWTH = 1.4
_FADING = 0.7  # a swap search that gains nothing gets so much less time
_LEAST_SHARE = 0.25
_MANY_OUTLIERS = 200
_NEAR = 0.02  # within this share of the goal, an integer program tries the goal itself


class Swaps(Protocol):
    """A local search that starts from at most k centres, and returns at most k."""

    def descend(self, centers: Centers, k: int, enough: float, budget: Budget) -> Centers:
        """Lower the radius step by step, but no further than `enough`."""

    def achieve(self, centers: Centers, k: int, radius: float, budget: Budget) -> Centers:
        """Aim straight at a radius. Called again with what it returned, it goes on."""


class Tightened(NamedTuple):
    """The best centres found, and what is proved about the best possible radius."""

    centers: Centers
    radius: float
    lower_bound: float  # above the certificate's if an integer program proved more
    certificate: Certificate


def tighten(
    problem: Problem,
    k: int,
    centers: Centers,
    budget: Budget,
    *,
    gap: float = 0.0,
    swaps: Swaps | None = None,
    improve: bool = True,
    known: Certificate | None = None,
    hint: Certificate | None = None,
    spare: float = 0.0,
) -> Tightened:
    """Narrow the gap between some centres and a lower bound, until it is `gap` or time is up.

    `centers` are at most k, as the problem writes them: rows of its sites or points, or vectors if
    they may stand anywhere. The result is never worse. With `improve=False` they stay as they are,
    only a certificate is sought, and the call returns once weights can prove no more. `known` is a
    certificate that holds for this problem and k; the default is one of far-apart witnesses.
    `swaps`, such as `_search.still.SwapSearch(problem)`, need a budget in seconds.

    `hint` is a certificate that need not hold, such as a stream's last one without its departed
    rows; the search starts from its witnesses and weights. To make the new one last, its weights
    exceed k by more than `spare`.

    Kernels and HiGHS run without the GIL. Measuring the given centres comes on top of the budget,
    and so does the first call's import and compilation, unless `warm_up` has been called.
    `problem.metric.interruption` stops it, as does an exception from the budget.

    >>> from kcenter._cover.problem import SiteProblem
    >>> from kcenter._search.effort import Allowance
    >>> from kcenter.metrics import Metric
    >>> problem = SiteProblem(Metric("euclidean"), np.array([[0.0], [1], [2], [9], [10], [11]]))
    >>> best = tighten(problem, 2, np.array([0, 3]), Budget(Allowance(60).spend, 60))
    >>> sorted(best.centers.tolist()), best.radius, round(best.certificate.radius, 6)
    ([1, 4], 1.0, 1.0)
    """
    search = _Search(problem, k, centers, gap, budget)
    with suppress(OutOfTime):
        search.start(known, hint, spare)
        if improve:
            search.take_turns(swaps)
        else:
            search.prove(budget)
    return search.result()


def has_programs(problem: Problem) -> bool:
    return not isinstance(problem, AnywhereProblem) or problem.on_map


class _Search:
    """The best centres and bounds so far, and the methods that improve them."""

    def __init__(
        self, problem: Problem, k: int, centers: Centers, gap: float, budget: Budget
    ) -> None:
        self._problem = problem
        self._k = k
        self._gap = gap
        self._budget = budget
        self._centers = centers
        self._radius = problem.radius(centers)
        self._certificate = Certificate.empty(k)
        self._integer_bound = 0.0
        self._integer = IntegerSearch(problem)
        self._weights_fit = self._integers_fit = has_programs(problem)

    def start(self, known: Certificate | None, hint: Certificate | None, spare: float) -> None:
        problem = self._problem
        k = self._k
        if known is None:
            known = replace(problem.far_apart(k + int(spare), self._budget), k=k)
        self._certificate = known
        if hint is None:
            hint = known
        self._relaxation = Relaxation(problem, k + spare, self._centers, hint.witnesses)
        self._prover = Prover(problem, self._relaxation, self._certificate, spare)
        if self._weights_fit:
            self._prover.reuse(hint, self._budget)
            self._certificate = self._prover.certificate
        if self._weights_fit and problem.outliers >= _MANY_OUTLIERS:
            # The program needs more witnesses than outliers, so equal weights go first.
            worst = problem.serve(self._centers)[1].argsort()[-3 * problem.outliers :]
            even = Certificate(worst, np.ones(len(worst)), self._radius, k)
            self._prover.reuse(even, self._budget, least_discount=0.35)
            self._certificate = self._prover.certificate

    def result(self) -> Tightened:
        lower_bound = min(self._lower_bound, self._radius)
        return Tightened(self._centers, self._radius, lower_bound, self._certificate)

    @property
    def _lower_bound(self) -> float:
        return max(self._certificate.radius, self._integer_bound)

    @property
    def _goal(self) -> float:
        return goal_for(self._problem, self._radius, self._gap)

    @property
    def _is_proven(self) -> bool:
        return self._lower_bound > self._goal

    def take_turns(self, swaps: Swaps | None) -> None:
        budget = self._budget
        seconds = FIRST_TURN_S
        share = 1.0  # of a turn, for the swap search
        self._offer(self._problem.recentered(self._centers, budget))
        while not self._is_proven:
            budget.charge()
            if swaps is not None:
                enough = self._lower_bound * (1 + self._gap)
                before = self._radius
                turn = budget.next(share * seconds)
                self._offer(swaps.descend(self._centers, self._k, enough, turn))
                share = 1.0 if self._radius < before else max(share * _FADING, _LEAST_SHARE)
            if self.prove(budget.next(seconds)):
                self._settle(budget.next(2 * seconds))
                if not swaps and not self._integers_fit:
                    return
            seconds *= TURN_GROWTH

    def prove(self, turn: Budget) -> bool:
        """Whether weights have proved all that they can. A step may outlast the turn."""
        try:
            while self._weights_fit and self._prover.step(self._goal, self._gap, self._budget):
                self._certificate = self._prover.certificate
                if turn.is_spent:
                    return False
        except TooLarge:
            self._weights_fit = False
        return True

    def _settle(self, turn: Budget) -> None:
        """Bisect with integer programs, for as long as the turn lasts."""
        problem = self._problem
        self._integer.learn(self._relaxation.witnesses)
        with suppress(OutOfTime):
            while self._integers_fit and not self._is_proven:
                turn.charge()
                goal = self._goal
                low = self._lower_bound
                trial = goal if low >= goal * (1 - _NEAR) else (low + goal) / 2
                reach = problem.reach_to_prove(trial)
                try:
                    centers = self._integer.step(reach, self._k, turn)
                except TooLarge:
                    self._integers_fit = False
                    return
                if centers is not None:
                    self._offer(centers)
                    continue
                witnesses = self._integer.witnesses
                witnesses = witnesses[problem.fixed_gaps[witnesses] > reach]
                limit = problem.separation(self._radius)
                bound = problem.proven_radius(witnesses, reach, limit, self._budget)
                self._integers_fit = bound > low
                self._integer_bound = max(self._integer_bound, bound)

    def _offer(self, centers: Centers) -> None:
        if centers is self._centers and len(centers) == self._k:
            return
        centers, gaps, _ = completed(self._problem, centers, self._k, self._budget.unlimited())
        radius = self._problem.distance(self._problem.reach_of(gaps))
        if radius < self._radius:
            self._centers = centers
            self._radius = radius
