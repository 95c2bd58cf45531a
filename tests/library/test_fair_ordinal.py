import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kcenter._fair.anchors import cheap_traversal, exact_traversal
from kcenter._fair.medians import QueriedRows
from kcenter._fair.oracle import Oracle
from kcenter._fair.ordinal import ranked_rows
from kcenter._fair.placement import MeasuredRows
from kcenter._fair.problem import checked_request
from kcenter._fair.rankings import Rankings
from kcenter.fair import ordinal_fair_k_center
from tests.library.fair_cases import (
    assert_certified,
    feasible_cases,
    integer_metric,
    shuffled_rankings,
)

# Queries by an independent implementation at these k, on 2,000 uniform points in a square.
KS = (10, 50, 100, 200)
TRAVERSAL_QUERIES = {exact_traversal: (34, 204, 409, 773), cheap_traversal: (14, 75, 147, 320)}
QUERIES = {
    (3, "five"): (77, 410, 814, 1558),
    (5, "five"): (61, 285, 521, 990),
    (3, "k"): (132, 2650, 10042, 39171),
    (5, "k"): (98, 958, 2427, 4047),
}
LINE = np.abs(np.subtract.outer([0, 1, 3, 7], [0, 1, 3, 7]))


class Counting:
    def __init__(self, table):
        self.table, self.pairs = table, []

    def __call__(self, a, b):
        self.pairs.append(frozenset((a, b)))
        return self.table[a, b]


def ordinal_cases(seed, count):
    for case, rng in feasible_cases(seed, count):
        table = integer_metric(rng, len(case.groups))
        yield case, table, shuffled_rankings(rng, table)


@pytest.fixture(scope="module")
def square():
    points = np.random.default_rng(0).random((2000, 2))
    table = cdist(points, points)
    return table, table.argsort(axis=1)


@pytest.mark.parametrize("factor", [3, 5])
def test_answers_are_certified_and_every_query_is_counted_once(factor):
    optima = []
    for seed, (case, table, rankings) in enumerate(ordinal_cases(factor, 500)):
        distance, quotas = Counting(table), case.quotas()
        answer = ordinal_fair_k_center(
            rankings, distance, case.groups, case.k, quotas, factor, seed=seed % 3 or None
        )
        optima.append(assert_certified(answer, case, table, factor))
        assert answer.queries == len(distance.pairs) == len(set(distance.pairs))
        assert all(len(pair) == 2 for pair in distance.pairs)
        assert answer.queries <= 2 * quotas.k**2 + quotas.k
    assert 0 < optima.count(0) < len(optima) / 2


def test_traversals_keep_their_spacing_and_their_budgets():
    rng = np.random.default_rng(0)
    for _ in range(300):
        table = integer_metric(rng, int(rng.integers(2, 30)))
        ranked, k = Rankings(shuffled_rankings(rng, table)), int(rng.integers(len(table))) + 1
        exact, radii = exact_traversal(ranked, dear := Oracle(Counting(table), len(table)), k, 0)
        cheap = cheap_traversal(ranked, few := Oracle(Counting(table), len(table)), k, 0)
        assert len(set(exact)) == len(set(cheap)) == k
        assert dear.queries <= k * (k + 1) / 2
        assert few.queries <= 2 * k
        for j in range(1, k):
            gaps = table[exact[:j]].min(axis=0)
            assert gaps[exact[j]] == gaps.max() == radii[j - 1]
            gaps = table[cheap[:j]].min(axis=0)
            assert gaps[cheap[j]] >= gaps.max() / 2


def exhaustive_threshold(case, table, anchors):
    """The best way to give the anchors the groups of different centres of a feasible answer."""
    groups = np.array(case.groups)
    nearest = {g: table[np.ix_(anchors, groups == g)].min(axis=1) for g in set(case.groups)}
    seats = {tuple(sorted(groups[list(centers)])) for centers in case.choices()}
    orders = {order for some in seats for order in itertools.permutations(some, len(anchors))}
    return min(max(nearest[group][i] for i, group in enumerate(order)) for order in orders)


def test_weighted_medians_bisection_and_exhaustive_search_find_the_same_thresholds():
    for case, table, rankings in ordinal_cases(7, 150):
        request = checked_request(len(table), case.groups, case.k, case.quotas(), None, None)
        ranked, oracle = Rankings(rankings), Oracle(table, len(table))
        anchors = cheap_traversal(ranked, oracle, min(request.quotas.k, 4), 0)
        rows = ranked_rows(anchors, ranked, request)
        assert all(len(row.groups) <= request.quotas.k for row in rows)
        distances = [table[anchor, row.members] for anchor, row in zip(anchors, rows, strict=True)]
        bisected = MeasuredRows(rows, distances, request.quotas).thresholds()
        for j in range(1, len(anchors) + 1):
            threshold, members = QueriedRows(anchors, rows, oracle, request.quotas).placement(j)
            assert threshold == bisected[j - 1] == exhaustive_threshold(case, table, anchors[:j])
            assert table[anchors[:j], members].max() == threshold


@pytest.mark.parametrize("traversal", TRAVERSAL_QUERIES)
def test_traversals_ask_no_more_than_the_reference(square, traversal):
    table, ranked = square[0], Rankings(square[1])
    for k, reference in zip(KS, TRAVERSAL_QUERIES[traversal], strict=True):
        traversal(ranked, Oracle(distance := Counting(table), len(table)), k, 0)
        assert len(distance.pairs) <= 1.25 * reference


@pytest.mark.parametrize(("factor", "group_count"), QUERIES)
def test_both_algorithms_ask_no_more_than_the_reference(square, factor, group_count):
    table, rankings = square
    for k, reference in zip(KS, QUERIES[factor, group_count], strict=True):
        m, distance = 5 if group_count == "five" else k, Counting(table)
        groups, quotas = np.arange(len(table)) % m, dict.fromkeys(range(m), k // m)
        answer = ordinal_fair_k_center(rankings, distance, groups, k, quotas, factor)
        assert answer.queries == len(distance.pairs) <= 1.25 * reference
        assert answer.counts == quotas
        assert answer.radius == table[answer.indices].min(axis=0).max()


@pytest.mark.parametrize("factor", [3, 5])
def test_nonsense_input_ends_in_an_error_or_in_centers_within_the_quotas(factor):
    rng, refusals = np.random.default_rng(1), []
    for case, _ in feasible_cases(9, 100):
        table = rng.random((len(case.groups),) * 2) ** 8
        rankings = (table + table.T if rng.random() < 0.5 else rng.random(table.shape)).argsort()
        try:
            answer = ordinal_fair_k_center(
                rankings, table + table.T, case.groups, case.k, case.quotas(), factor
            )
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert case.allows(answer.indices)
    assert any("rankings contradict the distances: point" in text for text in refusals)
    assert any("triangle inequality" in text for text in refusals)
    assert all("contradict" in text for text in refusals)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rankings": []}, "no points"),
        ({"rankings": [[0, 1], [1]]}, "unequal length"),
        ({"rankings": LINE.argsort()[:, :3]}, r"n rows of n; got int64 of shape \(4, 3\)"),
        ({"rankings": LINE.argsort() * 1.0}, "must be integers"),
        ({"rankings": [[0, 1, 2, 3], [1, 1, 2, 3]] * 2}, r"rankings\[1\] must list each of 0 to 3"),
        ({"rankings": LINE.argsort() + 1}, r"rankings\[0\] must list"),
        ({"rankings": LINE.argsort() - 1}, r"rankings\[0\] must list"),
        ({"distance": "euclidean"}, "a function of two indices"),
        ({"distance": LINE[:3, :3]}, "4 rankings but distance has shape"),
        ({"distance": -LINE}, r"distance\[0, 1\] is -1"),
        ({"distance": np.where(LINE == 4, np.nan, LINE)}, r"distance\[2, 3\] is nan"),
        ({"distance": np.triu(LINE)}, "symmetric"),
        ({"distance": lambda a, b: np.inf}, r"distance\(0, 3\) is inf"),
        ({"distance": lambda a, b: None}, "is None"),
        ({"groups": list("aab")}, "4 points but 3 entries"),
        ({"distortion": 4}, "3 or 5"),
    ],
)
def test_bad_input_is_refused_with_the_reason(change, message):
    good = {"rankings": LINE.argsort(), "distance": LINE, "groups": list("aabb"), "k": 2}
    with pytest.raises(ValueError, match=message):
        ordinal_fair_k_center(**{**good, **change})
