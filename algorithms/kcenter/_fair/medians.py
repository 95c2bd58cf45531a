"""Test(j, τ) and λ_j over rows whose distances are asked for only as they are needed.

A row is sorted, so a binary search finds its entries within τ. Weighted medians choose each τ so
that a quarter of the undecided entries go, whichever way the test falls.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from kcenter._fair.oracle import Oracle
from kcenter._fair.placement import Placement, Row, place
from kcenter._fair.quotas import Quotas


def _lower_median(window: range) -> int:
    return window[(len(window) - 1) // 2]


class QueriedRows:
    """Places anchors in groups while asking the oracle for few distances."""

    def __init__(
        self, anchors: Sequence[int], rows: Sequence[Row], oracle: Oracle, quotas: Quotas
    ) -> None:
        self._anchors = anchors
        self._rows = rows
        self._oracle = oracle
        self._quotas = quotas

    def test(self, j: int, threshold: float) -> list[int] | None:
        return self._test(self._whole(j), threshold)

    def placement(self, j: int) -> Placement:
        """Each row keeps a *window*: entries to its left are within λ_j, those to its right not."""
        windows = self._whole(j)
        best = None
        while any(windows):
            threshold = self._weighted_median(windows)
            members = self._test(windows, threshold)
            for i, window in enumerate(windows):
                if members is None:
                    windows[i] = range(self._cutoff(i, window, threshold), window.stop)
                else:
                    windows[i] = range(window.start, self._cutoff(i, window, threshold, True))
            best = best if members is None else Placement(threshold, members)
        assert best is not None, "whole rows always pass under feasible quotas"
        return best

    def _whole(self, j: int) -> list[range]:
        return [range(len(row.groups)) for row in self._rows[:j]]

    def _distance(self, i: int, entry: int) -> float:
        return self._oracle(self._anchors[i], self._rows[i].members[entry])

    def _test(self, windows: list[range], threshold: float) -> list[int] | None:
        cutoffs = [self._cutoff(i, window, threshold) for i, window in enumerate(windows)]
        return place(self._rows, cutoffs, self._quotas)

    def _cutoff(self, i: int, window: range, threshold: float, strict: bool = False) -> int:
        """The first entry beyond the threshold, or with `strict` the first that is not below it.

        The first probe is the window's median. That is known already, and makes every round drop
        its quarter even if the row is not sorted after all.
        """
        while window:
            middle = _lower_median(window)
            distance = self._distance(i, middle)
            within = distance < threshold if strict else distance <= threshold
            window = range(middle + 1, window.stop) if within else range(window.start, middle)
        return window.start

    def _weighted_median(self, windows: list[range]) -> float:
        """The median of the windows' medians, each weighted by the length of its window."""
        medians = sorted(
            (self._distance(i, _lower_median(window)), len(window))
            for i, window in enumerate(windows)
            if window
        )
        weights = list(accumulate(weight for _, weight in medians))
        return medians[bisect_left(weights, weights[-1] / 2)][0]
