"""Solves a dense map on coarse grids first, with one point for each cell.

Every step of the solver scans points, and most of a dense map's points add nothing to their
neighbours. The grids prove nothing: they give centres and witnesses to start from.
"""

from dataclasses import replace

import numpy as np

from kcenter._core.certificate import Certificate
from kcenter._cover.anywhere import AnywhereProblem
from kcenter._cover.budget import Budget
from kcenter._cover.problem import Centers, Problem, SiteProblem, VectorProblem
from kcenter._cover.tighten import has_programs, tighten
from kcenter._distance.distance import length
from kcenter._search.still import SwapSearch
from kcenter.arrays import Floats, Ints

_LEAST_POINTS = 20_000
_LEAST_THINNING = 4  # a grid must have so many times fewer points
# For each grid: the width of a cell as a share of the radius, and when its time is up.
_GRIDS = [(0.08, 0.15), (0.02, 0.45)]
_MIXERS = np.sqrt([2.0, 3e6, 5e12])  # turn a cell's coordinates into one number


def head_start(
    problem: Problem, k: int, centers: Centers, gap: float, budget: Budget
) -> tuple[Centers, Certificate | None]:
    """Centres that are no worse, and a hint for the proof."""
    hint = None
    if not isinstance(problem, VectorProblem) or not _is_dense_map(problem):
        return centers, hint
    radius = problem.radius(centers)
    for cell, until in _GRIDS:
        width = cell * length(problem.metric.code, problem.separation(radius))
        share = budget._replace(until=until * budget.until)
        if not width or share.is_spent:
            break
        rows = _one_per_cell(problem.vectors, width)
        if len(rows) * _LEAST_THINNING > problem.count:
            break
        on_points = isinstance(problem, SiteProblem) and problem.on_points
        if on_points:
            rows = np.union1d(rows, centers)
        if hint is not None:
            rows = np.union1d(rows, hint.witnesses)
            hint = replace(hint, witnesses=rows.searchsorted(hint.witnesses))
        coarse = _restricted(problem, rows)
        start = rows.searchsorted(centers) if on_points else centers
        best = tighten(
            coarse, k, start, share, gap=max(gap, cell) / 2, swaps=SwapSearch(coarse), hint=hint
        )
        hint = replace(best.certificate, witnesses=rows[best.certificate.witnesses])
        found = problem.recentered(rows[best.centers] if on_points else best.centers, budget)
        if (found_radius := problem.radius(found)) < radius:
            centers = found
            radius = found_radius
    return centers, hint


def _is_dense_map(problem: VectorProblem) -> bool:
    """Outliers rule it out, since one point would stand for many."""
    is_map = bool(problem.metric.name) and problem.vectors.shape[1] <= 3 and has_programs(problem)
    return is_map and problem.count >= _LEAST_POINTS and not problem.outliers


def _one_per_cell(vectors: Floats, width: float) -> Ints:
    cells = np.floor((vectors - vectors[0]) / width) @ _MIXERS[: vectors.shape[1]]
    order = cells.argsort()
    firsts: Ints = order[np.diff(cells[order], prepend=-np.inf) > 0]
    return np.sort(firsts)


def _restricted(problem: VectorProblem, rows: Ints) -> VectorProblem:
    vectors = problem.vectors[rows]
    if not isinstance(problem, SiteProblem):
        return AnywhereProblem(problem.metric, vectors, problem.fixed)
    sites = None if problem.on_points else problem.sites
    return SiteProblem(problem.metric, vectors, sites, problem.fixed)
