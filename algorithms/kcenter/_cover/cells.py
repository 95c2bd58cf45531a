"""Whole centres under side constraints, by an integer program.

Centres that count alike in every constraint form a *cell*. The program gives each cell a number of
*seats*, and chooses among some *options* to fill them. Seats that no option takes are left to the
caller, so only the few centres that matter for covering need a variable.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy import highspy
lazy from scipy.sparse import block_array, csr_array, eye_array

from kcenter._cover.balls import MOST_BITS
from kcenter._cover.budget import UNLIMITED, Budget, OutOfTime, TooLarge
from kcenter._cover.integer import MOST_ENTRIES, undominated
from kcenter._cover.problem import Limits, Problem
from kcenter._cover.program import run_aside
from kcenter.arrays import Floats, Indices, Ints

_MOST_NODES = 1_000  # of branch and bound. Unlike a time limit, this is the same on any machine
_STEPS_PER_ENTRY = 2_000
_SPARE_CELLS = 200
_MOST_CELLS = 1_000  # with more, a program that has needs may take minutes at its first node
_NEARLY_NOTHING = 1e-6


class Cells(NamedTuple):
    """Exactly k distinct centres, whose numbers by cell must meet some limits."""

    k: int
    of_center: Indices
    sizes: Ints
    limits: Limits  # with a row for each cell


class Seating(NamedTuple):
    """How many centres each cell has, and the options that are among them."""

    seats: Ints
    chosen: Ints


def seat(
    cells: Cells, budget: Budget, options: Ints | None = None, needs: Ints | None = None
) -> Seating | None:
    """Seats within the limits, or None if there are none. Raises OutOfTime if it cannot tell.

    `options` has the cell of each option. `needs` has two rows, which pair the needs 0, 1, … with
    the options that meet them. Every need is then met by a chosen option.
    """
    limits, largest = _program(cells, options, needs)
    cell_count = len(cells.sizes)
    if (amounts := _solve(limits, largest, budget, whole=False)) is None:
        return None
    values = None
    if cell_count > 2 * _SPARE_CELLS:
        # Whole seats are found far sooner among the cells that fractions use, and a few others.
        is_idle = amounts[:cell_count] < _NEARLY_NOTHING
        is_idle[:: cell_count // _SPARE_CELLS] = False
        fewer = largest.copy()
        fewer[np.flatnonzero(is_idle)] = 0
        values = _solve(limits, fewer, budget, whole=True)
    if values is None and needs is not None and cell_count > _MOST_CELLS:
        raise TooLarge
    if values is None and (values := _solve(limits, largest, budget, whole=True)) is None:
        return None
    counts = np.rint(values).astype(np.int64)
    return Seating(counts[:cell_count], np.flatnonzero(counts[cell_count:]))


def has_fractional_seats(cells: Cells, options: Ints, needs: Ints) -> bool:
    """A quick test, which must pass if `seat` is to."""
    return _solve(*_program(cells, options, needs), UNLIMITED, whole=False) is not None


def _program(cells: Cells, options: Ints | None, needs: Ints | None) -> tuple[Limits, Floats]:
    """The limits on the seats and then the options, and the largest value of each."""
    options = np.empty(0, np.int64) if options is None else options
    needs = np.empty((2, 0), np.int64) if needs is None else needs
    count = len(options)
    cell_count = len(cells.sizes)
    need_count = int(needs[0].max(initial=-1)) + 1
    taken = csr_array((np.ones(count), (options, np.arange(count))), (cell_count, count))
    met = csr_array((np.ones(needs.shape[1]), (needs[0], needs[1])), (need_count, count))
    # Each has the entries for the seats and for the options, then its least and its most.
    rules: list[tuple[Any, Any, ArrayLike, ArrayLike]] = [
        (csr_array(np.ones((1, cell_count))), None, [cells.k], [cells.k]),
        (cells.limits.matrix.T, None, cells.limits.least, cells.limits.most),
        (eye_array(cell_count), -taken, np.zeros(cell_count), np.full(cell_count, math.inf)),
        (None, met, np.ones(need_count), np.full(need_count, math.inf)),
    ]
    matrix = block_array([rule[:2] for rule in rules])
    least = np.concatenate([rule[2] for rule in rules])
    most = np.concatenate([rule[3] for rule in rules])
    largest = np.concatenate((cells.sizes, np.ones(count)), dtype=np.float64)
    return Limits(csr_array(matrix.T), least, most), largest


def cover(
    problem: Problem, cells: Cells, witnesses: Ints, reach: float, budget: Budget, options: Ints
) -> Seating | None:
    """Seats, and some of the options to fill them, that reach all the witnesses; or None.

    If every centre is an option, None refutes the reach. There are no outliers or fixed centres.
    """
    if len(witnesses) * problem.choices > MOST_BITS:
        raise TooLarge
    centers, bits = problem.patterns(witnesses, reach, budget)
    offered = np.flatnonzero(np.isin(centers, options))
    parts = _by_cell(cells, centers[offered])
    kept = [undominated(offered[part], bits[offered[part]], budget) for part in parts]
    centers = centers[np.concatenate(kept)]
    needs = problem.pairs(witnesses, centers, reach, budget)
    if needs.shape[1] > MOST_ENTRIES:
        raise TooLarge
    if len(np.unique(needs[0])) < len(witnesses):
        return None
    seating = seat(cells, budget, cells.of_center[centers].astype(np.int64), needs)
    return None if seating is None else seating._replace(chosen=centers[seating.chosen])


def nearest_by_cell(problem: Problem, cells: Cells, points: Ints, budget: Budget) -> Ints:
    """The centres that are the nearest of their cell to one of these points."""
    nearest = []
    for members in _by_cell(cells, np.arange(problem.choices)):
        budget.charge(len(points) * len(members))
        nearest.append(members[problem.nearest(points, members)[0]])
    return np.unique(np.concatenate(nearest))


def _by_cell(cells: Cells, centers: Ints) -> list[Ints]:
    """For each cell that has some of these centres, their positions."""
    order = cells.of_center[centers].argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(cells.of_center[centers[order]])) + 1)


def _solve(limits: Limits, largest: Floats, budget: Budget, whole: bool) -> Floats | None:
    """Any numbers from 0 to the largest that meet the limits, which have a row for each."""
    matrix = limits.matrix
    count = len(largest)
    budget.charge(_STEPS_PER_ENTRY * matrix.nnz if whole else 0)
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)
    # Among thousands of cells, presolving takes a hundred times as long as the search.
    highs.setOptionValue("presolve", "on" if np.count_nonzero(largest) < count else "off")
    highs.setOptionValue("mip_max_nodes", _MOST_NODES)
    highs.setOptionValue("time_limit", budget.seconds_left)
    nothing = np.empty(0, np.int32)
    highs.addRows(len(limits.least), limits.least, limits.most, 0, nothing, nothing, np.empty(0))
    entries = matrix.indptr[:-1].astype(np.int32), matrix.indices.astype(np.int32), matrix.data
    highs.addCols(count, np.zeros(count), np.zeros(count), largest, matrix.nnz, *entries)
    if whole:
        kinds = np.full(count, highspy.HighsVarType.kInteger, np.uint8)
        highs.changeColsIntegrality(count, np.arange(count, dtype=np.int32), kinds)
    run_aside(highs, budget.charge)
    status = highs.getModelStatus()
    if status == highspy.HighsModelStatus.kInfeasible:
        return None
    if status != highspy.HighsModelStatus.kOptimal:
        raise OutOfTime
    return np.array(highs.getSolution().col_value)
