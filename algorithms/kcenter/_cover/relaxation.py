"""Finds weighted witnesses, as the dual of the covering program with fractional centres.

Few points and few centres matter, so both are generated. While the program needs too many centres,
its weights are tried against every allowed centre: either they are a proof, or the overloaded
centres join. While it needs few enough, the points that it fails to cover join.

HiGHS only suggests weights. A proof rests on sums that are taken here, with room for rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from kcenter._cover.budget import Budget
from kcenter._cover.greedy import needy_points
from kcenter._cover.problem import Centers, Limits, Problem
from kcenter._cover.program import Optimum, Program
from kcenter.arrays import Floats, Ints

_TOLERANCE = 1e-6  # above those of HiGHS
_SUM_ERROR = 1e-9  # far above the rounding in a sum of weights
_MEMORY = 6  # at another reach, start from what mattered in so many of the last solutions


class Weighing(NamedTuple):
    """Witnesses of which no allowed centre reaches more than weight 1."""

    witnesses: Ints
    weights: Floats
    total: float  # at least so many centres are needed


NO_PROOF = Weighing(np.empty(0, np.int64), np.empty(0), 0.0)


class Relaxation:
    """The linear program, and the witnesses and centres that it carries from reach to reach.

    `centers` stay in the program, and must meet the `limits`.
    """

    def __init__(
        self,
        problem: Problem,
        most_centers: float,
        centers: Centers,
        witnesses: Ints,
        limits: Limits | None = None,
    ) -> None:
        self._problem = problem
        self._penalty = most_centers + 2  # one witness out of all reach is then a proof
        self._seeds = centers
        self._first_witnesses = witnesses
        self._limits = limits
        self._program: Program | None = None
        self._recent: list[tuple[Ints, Centers]] = []
        self._rng = np.random.default_rng(0)

    @property
    def witnesses(self) -> Ints:
        """Those that have had weight of late."""
        lists = [witnesses for witnesses, _ in self._recent] or [self._first_witnesses]
        return np.unique(np.concatenate(lists))

    @property
    def centers(self) -> Centers:
        """Those that it began with, and those that it has used of late."""
        lists = [self._seeds, *(centers for _, centers in self._recent)]
        return np.unique(np.concatenate(lists), axis=0)

    def step(self, reach: float, wider: float, count: float, budget: Budget) -> Weighing | None:
        """Work towards a proof that more than `count` centres are needed within the reach.

        Returns the proof; or NO_PROOF if weights cannot give one for the wider reach; or None to be
        called again. In the program, centres have the wider reach. Each then stands for all those
        near it, so that far fewer are generated.
        """
        program = self._program_at(wider, budget)
        if not len(program.witnesses):
            nothing = np.empty(0)
            return self._cover(program, program.centers[:0], nothing, 1.0, budget)
        optimum = program.solve(budget)
        if optimum is None:
            return NO_PROOF
        weighty = optimum.weights > _SUM_ERROR
        used = optimum.amounts > _SUM_ERROR
        self._recent.append((program.witnesses[weighty], program.centers[used]))
        del self._recent[:-_MEMORY]
        if optimum.value > count + _TOLERANCE * (1 + count):
            return self._price(program, optimum, reach, count, budget)
        # Centres to spare would multiply every amount, unless side constraints forbid it.
        enough = optimum.value / count if self._limits is None and optimum.value > 0.5 else 1.0
        return self._cover(program, program.centers[used], optimum.amounts[used], enough, budget)

    def _program_at(self, reach: float, budget: Budget) -> Program:
        if self._program is None or self._program.reach != reach:
            program = Program(self._problem, reach, self._penalty, self._limits)
            witnesses = self.witnesses
            program.add_centers(self.centers, budget)
            program.add_witnesses(witnesses[self._problem.fixed_gaps[witnesses] > reach], budget)
            self._program = program
        return self._program

    def weigh(
        self,
        witnesses: Ints,
        weights: Floats,
        reach: float,
        budget: Budget,
        prices: Floats | None = None,
    ) -> tuple[Weighing, Centers]:
        """What any weights prove once they are scaled to fit, and the centres they overload."""
        counts = (weights > _SUM_ERROR) & (self._problem.fixed_gaps[witnesses] > reach)
        witnesses = witnesses[counts]
        weights = weights[counts]
        total = math.fsum(np.sort(weights)[::-1][self._problem.outliers :]) * (1 - _SUM_ERROR)
        bonus = None
        if self._limits is not None and prices is not None:
            # Centres within the limits earn at least `owed` in bonuses, on top of the weights.
            matrix, least, most = self._limits
            owed = prices * np.where(prices > 0, least, most)
            bonus = np.asarray(matrix @ prices)
            largest = float((abs(matrix) @ np.abs(prices)).max())
            total += math.fsum(owed)
            total -= _SUM_ERROR * (math.fsum(np.abs(owed)) + self._penalty * largest)
        centers, loads = self._problem.heaviest(witnesses, weights, reach, bonus, budget)
        scale = max(1.0, float(loads.max())) * (1 + _SUM_ERROR)
        overloaded = centers[loads > 1 + _TOLERANCE / 2]
        return Weighing(witnesses, weights / scale, total / scale), overloaded

    def _price(
        self, program: Program, optimum: Optimum, reach: float, count: float, budget: Budget
    ) -> Weighing | None:
        proof, overloaded = self.weigh(
            program.witnesses, optimum.weights, reach, budget, optimum.prices
        )
        if proof.total > count:
            return proof
        if overloaded.ndim == 1:  # a function that is not symmetric could offer one for ever
            overloaded = np.setdiff1d(overloaded, program.centers)
        if not len(overloaded):
            return NO_PROOF
        program.add_centers(overloaded, budget)
        return None

    def _cover(
        self, program: Program, centers: Centers, amounts: Floats, enough: float, budget: Budget
    ) -> Weighing | None:
        problem = self._problem
        coverage = problem.coverage(centers, amounts, program.reach, budget)
        coverage[program.witnesses] = math.inf
        short = (coverage < enough - _TOLERANCE) & (problem.fixed_gaps > program.reach)
        if not short.any():
            return NO_PROOF
        guides = centers if len(centers) else self._seeds
        needy = needy_points(problem, np.flatnonzero(short), coverage, guides, self._rng)
        program.add_witnesses(needy, budget)
        return None
