"""The covering program in HiGHS: the least total of centres such that each witness is covered.

A witness may instead be one of the outliers. In the linear program it may also go uncovered at a
penalty, so that there is always a solution, and with it weights.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np
lazy import highspy
lazy from highspy import Highs

from kcenter._cover.budget import Budget, OutOfTime
from kcenter._cover.problem import Centers, Limits, Problem
from kcenter.arrays import Floats, Ints

_OUTLIER_ROW = 0
_TOTAL_ROW = 1
_FIRST_LIMIT_ROW = 2
_ENTRIES_PER_RUN = 20_000_000  # read by the simplex method between looks at the budget
_ENTRIES_PER_ROW = 50  # what a row costs an iteration besides its entries
_LEAST_ITERATIONS = 50
_ENTRIES_PER_STEP = 4
_WATCH_S = 0.01


class Optimum(NamedTuple):
    """A solution of the linear program, as exact as HiGHS's tolerances. No proof relies on it."""

    value: float
    amounts: Floats  # by centre
    weights: Floats  # by witness
    prices: Floats  # by side constraint


def run_aside(highs: Highs, watch: Callable[[], None]) -> None:
    """Run an integer program on another thread, while this one calls `watch`, which may raise.

    HiGHS swallows what its callbacks raise, which on the main thread would include Ctrl-C.
    """
    stop = threading.Event()
    highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(stop.is_set()))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(highs.run)
        try:
            while wait([running], _WATCH_S).not_done:
                watch()
        finally:
            stop.set()
        running.result()


class Program:
    """The covering program at one reach. It grows by witnesses and centres, and stays warm."""

    def __init__(
        self, problem: Problem, reach: float, penalty: float | None, limits: Limits | None = None
    ) -> None:
        self.reach = reach
        self.witnesses: Ints = np.empty(0, np.int64)
        self.centers = problem.no_centers
        self._problem = problem
        self._penalty = penalty
        self._limits = limits
        self._columns: Ints = np.empty(0, np.int64)  # of the centres
        self._status = highspy.HighsModelStatus
        self._integer = highspy.HighsVarType.kInteger
        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        self._set(output_flag=False, parallel="off", presolve="off")
        self._add_rows(np.full(2, -math.inf), np.array([problem.outliers, math.inf]))
        if limits is not None:
            self._add_rows(limits.least, limits.most)
        self._first_witness_row = self._highs.getNumRow()

    def add_witnesses(self, witnesses: Ints, budget: Budget) -> None:
        count = len(witnesses)
        own = np.arange(count)
        rows = self._highs.getNumRow() + own
        positions, centers = self._problem.pairs(witnesses, self.centers, self.reach, budget)
        self._add_rows(np.ones(count), np.full(count, math.inf), positions, self._columns[centers])
        self.witnesses = np.concatenate((self.witnesses, witnesses))
        if self._penalty is not None:
            self._add_columns(count, self._penalty, math.inf, own, rows)
        if self._problem.outliers:
            rows = np.append(rows, np.full(count, _OUTLIER_ROW))
            self._add_columns(count, 0.0, 1.0, np.tile(own, 2), rows)

    def add_centers(self, centers: Centers, budget: Budget) -> None:
        count = len(centers)
        rows, columns = self._problem.pairs(self.witnesses, centers, self.reach, budget)
        rows = rows + self._first_witness_row
        if self._penalty is None:
            rows = np.append(rows, np.full(count, _TOTAL_ROW))
            columns = np.append(columns, np.arange(count))
        values = np.ones(len(rows))
        if self._limits is not None:
            entries = self._limits.matrix[centers].tocoo()
            rows = np.append(rows, _FIRST_LIMIT_ROW + entries.col)
            columns = np.append(columns, entries.row)
            values = np.append(values, entries.data)
        self._columns = np.append(self._columns, self._highs.getNumCol() + np.arange(count))
        self._add_columns(count, 1.0, math.inf, columns, rows, values)
        self.centers = np.concatenate((self.centers, centers))

    def solve(self, budget: Budget) -> Optimum | None:
        """The linear program's optimum, or None if HiGHS fails to find it."""
        highs = self._highs
        size = highs.getNumNz() + _ENTRIES_PER_ROW * highs.getNumRow()
        limit = max(_LEAST_ITERATIONS, _ENTRIES_PER_RUN // size)
        while True:
            self._set(simplex_iteration_limit=limit)
            limit += limit // 2  # each run starts cold, and runs of one length could go in circles
            # For a linear program, the limit counts the time of all runs so far.
            self._set(time_limit=highs.getRunTime() + budget.seconds_left)
            highs.run()
            self._problem.raise_if_interrupted()
            iterations = max(0, highs.getInfo().simplex_iteration_count)
            budget.charge((1 + iterations) * size // _ENTRIES_PER_STEP)
            status = highs.getModelStatus()
            if status not in (self._status.kIterationLimit, self._status.kTimeLimit):
                break
        if status != self._status.kOptimal:
            return None
        solution = highs.getSolution()
        duals = np.array(solution.row_dual)
        return Optimum(
            value=highs.getObjectiveValue(),
            amounts=np.array(solution.col_value)[self._columns],
            weights=duals[self._first_witness_row :],
            prices=duals[_FIRST_LIMIT_ROW : self._first_witness_row],
        )

    def choose(self, k: int, budget: Budget) -> Centers | None:
        """At most k whole centres that cover the witnesses, or None if there are none.

        The program must have been made without a penalty.
        """
        highs = self._highs
        count = highs.getNumCol()
        columns = np.arange(count, dtype=np.int32)
        highs.changeRowBounds(_TOTAL_ROW, -math.inf, k)
        highs.changeColsBounds(count, columns, np.zeros(count), np.ones(count))
        highs.changeColsIntegrality(count, columns, np.full(count, self._integer, np.uint8))
        # Any solution will do, so the first one ends the search.
        self._set(presolve="on", threads=1, mip_abs_gap=math.inf, time_limit=budget.seconds_left)
        run_aside(highs, lambda: self._watch(budget))
        status = highs.getModelStatus()
        if status == self._status.kInfeasible:
            return None
        if status != self._status.kOptimal:
            raise OutOfTime
        return self.centers[np.array(highs.getSolution().col_value)[self._columns] > 0.5]

    def _watch(self, budget: Budget) -> None:
        self._problem.raise_if_interrupted()
        budget.charge()

    def _set(self, **options: bool | int | float | str) -> None:
        for name, value in options.items():
            self._highs.setOptionValue(name, value)

    def _add_rows(
        self, least: Floats, most: Floats, rows: Ints | None = None, columns: Ints | None = None
    ) -> None:
        """With entries of 1, which are ordered by row."""
        if rows is None or columns is None:
            rows = columns = np.empty(0, np.int64)
        starts = rows.searchsorted(np.arange(len(least))).astype(np.int32)
        entries = columns.astype(np.int32), np.ones(len(rows))
        self._highs.addRows(len(least), least, most, len(rows), starts, *entries)

    def _add_columns(
        self,
        count: int,
        cost: float,
        most: float,
        columns: Ints,
        rows: Ints,
        values: Floats | None = None,
    ) -> None:
        order = columns.argsort(kind="stable")
        starts = columns[order].searchsorted(np.arange(count)).astype(np.int32)
        bounds = np.zeros(count), np.full(count, most)
        values = np.ones(len(rows)) if values is None else values[order]
        entries = rows[order].astype(np.int32), values
        self._highs.addCols(count, np.full(count, cost), *bounds, len(rows), starts, *entries)
