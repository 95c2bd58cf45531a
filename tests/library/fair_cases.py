"""Small fair instances with integer distances and many ties, and brute force to judge them."""

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path

from kcenter.fair import resolve_quotas

GROUPS = "abcd"


class Case(NamedTuple):
    groups: list
    k: int
    bounds: dict  # (least, most) for some of the groups, which may be empty

    def quotas(self):
        """Resolved from sizes, because only that way can an empty group have a quota."""
        sizes = {group: self.groups.count(group) for group in GROUPS}
        return resolve_quotas(sizes, self.k, self.bounds)

    def allows(self, centers):
        counts = Counter(self.groups[center] for center in centers)
        return all(low <= counts[group] <= high for group, (low, high) in self.bounds.items())

    def choices(self):
        count = len(self.groups)
        return list(filter(self.allows, itertools.combinations(range(count), min(self.k, count))))


def random_case(rng):
    """Often infeasible."""
    count, used = int(rng.integers(1, 12, 2).max()), int(rng.integers(1, len(GROUPS) + 1))
    groups = rng.choice(list(GROUPS[:used]), count, p=rng.dirichlet(np.ones(used))).tolist()
    k = int(rng.integers(1, (count + 3) if rng.random() < 0.3 else 5))
    some = Counter(rng.permutation(groups)[:k].tolist())
    down, up = rng.choice([0, 1, 3], 2)
    bounds = {}
    for group in GROUPS:
        middle = max(0, some[group] + int(rng.choice([-1, 0, 1], p=[0.1, 0.8, 0.1])))
        if rng.random() < 0.9:
            low, high = middle - rng.integers(down + 1), middle + rng.integers(up + 1)
            bounds[group] = (max(0, int(low)), int(high))
    return Case(groups, k, bounds)


def feasible_cases(seed, count):
    rng = np.random.default_rng(seed)
    cases = (random_case(rng) for _ in itertools.count())
    return ((case, rng) for case in itertools.islice(filter(Case.choices, cases), count))


def integer_metric(rng, count):
    """Shortest paths among some places, which points may share."""
    places = int(rng.integers(1, 4 * count + 1))
    weights = rng.integers(1, 4, (places, places)) ** rng.integers(1, 5)
    weights *= rng.random(weights.shape) < rng.choice([0.15, 1])
    weights[np.arange(places - 1), np.arange(1, places)] = rng.integers(1, 30, places - 1)
    at = rng.integers(places, size=count)
    return shortest_path(weights, directed=False)[np.ix_(at, at)]


def shuffled_rankings(rng, table):
    """Ties fall in any order, so a point need not come first in its own ranking."""
    return np.lexsort((rng.random(table.shape), table))


def assert_valid(answer, case, table, slack=0.0):
    """The centres are distinct and within quotas, and the labels and the radius are exact."""
    centers = answer.indices.tolist()
    assert centers == sorted(set(centers))
    assert len(centers) == min(case.k, len(table))
    assert case.allows(centers)
    assert +Counter(answer.counts) == Counter(case.groups[center] for center in centers)
    nearest = table[:, centers].min(axis=1)
    served = table[np.arange(len(table)), answer.indices[answer.labels]]
    assert np.abs(served - nearest).max() <= slack
    assert abs(answer.radius - nearest.max()) <= slack


def assert_certified(answer, case, table, factor, slack=0.0):
    """Returns the optimum."""
    assert_valid(answer, case, table, slack)
    optimum = table[np.array(case.choices())].min(axis=1).max(axis=1).min()
    assert answer.lower_bound - slack <= optimum <= answer.radius + slack
    assert answer.radius <= factor * answer.lower_bound + slack
    return optimum
