"""The covering solver's own entry points: budgets, lasting proofs and side constraints."""

import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array

from kcenter import verify
from kcenter._core.certificate import Certificate
from kcenter._cover import program
from kcenter._cover.budget import UNLIMITED, Budget, OutOfTime
from kcenter._cover.problem import Limits, SiteProblem
from kcenter._cover.prover import Prover
from kcenter._cover.relaxation import Relaxation
from kcenter._cover.tighten import tighten
from kcenter._distance.interruption import Interrupted
from kcenter._search.effort import Allowance
from kcenter.metrics import Metric
from tests.oracle import distances, optimum

POINTS = np.random.default_rng(0).random((1500, 2))
FIRST = np.arange(6)


def square():
    return SiteProblem(Metric("euclidean"), POINTS)


def steps(count):
    return Budget(Allowance(steps=count).spend, np.inf)


def test_more_steps_prove_more_and_the_centres_stay_when_asked_to():
    bounds = []
    for count in (1, 20_000, 1_000_000, np.inf):
        best = tighten(square(), 6, FIRST, steps(count), improve=False)
        assert best.centers is FIRST
        assert best.lower_bound == verify(best.certificate, POINTS, 6)
        bounds.append(best.lower_bound)
    assert bounds == sorted(set(bounds))


def test_without_a_swap_search_or_a_clock_the_programs_alone_reach_the_optimum():
    problem = SiteProblem(Metric("euclidean"), POINTS[:25])
    best = tighten(problem, 4, np.arange(4), UNLIMITED)
    assert best.lower_bound == pytest.approx(optimum("euclidean", POINTS[:25], 4))
    assert best.radius == pytest.approx(best.lower_bound)


def test_a_hint_that_is_false_does_no_harm():
    plain = tighten(square(), 6, FIRST, UNLIMITED, improve=False)
    for radius in (0.01, 0.35, 9):
        hint = Certificate(np.arange(30), np.ones(30), radius, 6)
        hinted = tighten(square(), 6, FIRST, UNLIMITED, improve=False, hint=hint)
        assert verify(hinted.certificate, POINTS, 6) == pytest.approx(plain.lower_bound, rel=0.01)


def test_spare_weight_lets_any_witness_depart():
    certificate = tighten(square(), 6, FIRST, UNLIMITED, improve=False, spare=1).certificate
    assert verify(certificate, POINTS, 6, outliers=1) > 0.2


def test_an_interruption_stops_the_solver():
    problem, calls = square(), itertools.count()

    def spend(steps):
        if next(calls) == 50:
            problem.metric.interruption.request()
        return 0.0

    with problem.metric.interruption, pytest.raises(Interrupted):
        tighten(problem, 6, FIRST, Budget(spend, 60))
    assert next(calls) < 60


@pytest.mark.parametrize("error", [KeyboardInterrupt, OutOfTime])
def test_a_running_integer_program_can_be_stopped(error):
    def spend(steps):
        if inside and next(calls) > 0:
            if error is OutOfTime:
                return 1.0
            raise error
        return 0.0

    problem = SiteProblem(Metric("euclidean"), POINTS[:500])
    inside, calls, budget = False, itertools.count(), Budget(spend, 600)
    integer = program.Program(problem, 0.139**2, penalty=None)
    integer.add_centers(np.arange(500), budget)
    integer.add_witnesses(np.arange(500), budget)
    inside = True
    with pytest.raises(error):
        integer.choose(21, budget)


def test_wrong_weights_from_the_linear_program_never_become_a_proof(monkeypatch):
    exactly, rng = program.Program.solve, np.random.default_rng(0)

    def sloppy(self, budget):
        exact = exactly(self, budget)
        weights = exact.weights * 1.05 + rng.normal(0, 0.02, len(exact.weights))
        return exact._replace(value=exact.value * 1.2, weights=weights)

    monkeypatch.setattr(program.Program, "solve", sloppy)
    for _ in range(30):
        points = rng.random((14, 2))
        problem = SiteProblem(Metric("euclidean"), points)
        best = tighten(problem, 3, np.arange(3), UNLIMITED, improve=False)
        assert verify(best.certificate, points, 3) <= optimum("euclidean", points, 3)


def test_bounds_under_any_linear_side_constraints_are_true_and_use_them():
    rng = np.random.default_rng(0)
    choices = np.array(list(itertools.combinations(range(12), 3)))
    raised = 0
    for _ in range(80):
        points, matrix = rng.random((12, 2)), rng.choice([-1, 0, 0, 1, 2.5], (12, 4))
        sums = matrix[choices].sum(axis=1)
        least, most = sums[0] - rng.integers(2, size=4), sums[0] + rng.integers(2, size=4)
        allowed = choices[((sums >= least) & (sums <= most)).all(axis=1)]
        best = distances("euclidean", points, points)[allowed].min(axis=1).max(axis=1).min()
        problem = SiteProblem(Metric("euclidean"), points)
        limits = Limits(csr_array(matrix), least, most)
        relaxation = Relaxation(problem, 3, choices[0], choices[0], limits)
        prover = Prover(problem, relaxation, Certificate.empty(3))
        while prover.step(2.0, 0.0, UNLIMITED):
            pass
        assert prover.certificate.radius <= best
        raised += prover.certificate.radius > optimum("euclidean", points, 3)
    assert raised > 10
