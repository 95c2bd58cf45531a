"""What is to be covered and by which centres: all that the solver knows of distances.

The solver compares *separations*, as kernels do, and a *reach* is the separation of a radius.
It only indexes and joins arrays of centres, so they may be row numbers or positions.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from kcenter._core.certificate import Certificate
from kcenter._core.farthest_first import Coverage
from kcenter._cover.balls import Bits, Targets, parts, separation_cost
from kcenter._cover.budget import Budget
from kcenter._distance.scan import assign_rows, fill_table, new_tile
from kcenter.arrays import AnyArray, Floats, Ints
from kcenter.metrics import ROUNDING_MARGIN, Metric

Centers = AnyArray

FIXED = -1  # the label of a point that no movable centre serves better than a fixed one
_CHORD_ERROR = 1e-14  # between unit vectors
_ARC_ERROR = 1e-7  # at worst, between antipodes
_MOST_OUTLIERS_APART = 1000  # with more, far-apart witnesses are slow to find and prove little
_LEAST_RADIUS = 1e-150  # below this, squares lose their digits

# A named tuple evaluates its annotations, and would import SciPy at once. An alias waits.
type SparseMatrix = csr_array[np.float64]


class Limits(NamedTuple):
    """Linear side constraints: the rows of the chosen centres add up to between least and most."""

    matrix: SparseMatrix  # a row for each allowed centre, a column for each constraint
    least: Floats  # finite, like `most`
    most: Floats


class Problem(ABC):
    """Points to cover, the centres that are allowed, those that are fixed, and the outliers."""

    no_centers: Centers = np.empty(0, np.int64)
    widest = math.inf  # no finite distance is larger
    cost = 1  # of one separation, in coordinates read

    def __init__(self, fixed_gaps: Floats, outliers: int) -> None:
        self.count = len(fixed_gaps)
        self.fixed_gaps = fixed_gaps  # of each point from its nearest fixed centre, or infinite
        self.outliers = outliers
        self.choices = self.count  # about how many centres are allowed

    def separation(self, radius: float) -> float:
        return radius

    def distance(self, separation: float) -> float:
        return separation

    def rounding(self, radius: float) -> float:
        """By how much a bound near this radius is lowered, so that rounding cannot falsify it."""
        return 0.0

    def lowered(self, radius: float) -> float:
        return max(0.0, radius - self.rounding(radius)) if radius < math.inf else radius

    def reach_to_achieve(self, radius: float) -> float:
        """A point at exactly this radius is within the reach, however its distance is rounded."""
        return radius

    def reach_to_prove(self, radius: float) -> float:
        """A proof at this reach shows that the best radius is above the given one."""
        return self.separation(radius + 2 * self.rounding(radius))

    def serve(self, centers: Centers) -> tuple[Ints, Floats]:
        """For each point, the position of its nearest centre or FIXED, and their separation."""
        if not len(centers):
            return np.full(self.count, FIXED), self.fixed_gaps.copy()
        labels, gaps = self.nearest(slice(None), centers)
        labels[self.fixed_gaps < gaps] = FIXED
        return labels, np.minimum(gaps, self.fixed_gaps)

    def radius(self, centers: Centers) -> float:
        return self.distance(self.reach_of(self.serve(centers)[1]))

    def reach_of(self, gaps: Floats) -> float:
        """The widest of the points' gaps, but for the outliers."""
        if self.outliers >= self.count:
            return 0.0
        return float(gaps[worst_inlier(gaps, self.outliers)])

    def pairs(self, points: Ints, centers: Centers, reach: float, budget: Budget) -> Ints:
        """Two rows: the positions of each point and centre within reach, ordered by point."""
        found = [np.empty((2, 0), np.int64)]
        for part in parts(len(points), 4 * self.cost * len(centers)):
            table = self.table(points[part], centers)
            budget.charge(table.size)
            found.append(np.add(np.nonzero(table <= reach), [[part.start], [0]]))
        return np.hstack(found)

    def far_apart(self, k: int, budget: Budget) -> Certificate:
        """A quick proof by witnesses of weight 1, where the triangle inequality gives one."""
        return Certificate.empty(k)

    def raise_if_interrupted(self) -> None:  # noqa: B027
        """Kernels look for themselves; this is for the time in HiGHS."""

    def recentered(self, centers: Centers, budget: Budget) -> Centers:
        """Centres that are no worse, if there is a quick way to shift them."""
        return centers

    @abstractmethod
    def table(self, points: Ints, centers: Centers) -> Floats:
        """The separations of a few points from a few centres."""

    @abstractmethod
    def nearest(self, points: Ints | slice, centers: Centers) -> tuple[Ints, Floats]:
        """For some points, the position of the nearest of these centres, and their separation."""

    @abstractmethod
    def center_for(self, point: int) -> Centers:
        """The allowed centre that is nearest to a point, as an array of one."""

    @abstractmethod
    def coverage(self, centers: Centers, amounts: Floats, reach: float, budget: Budget) -> Floats:
        """For each point, the total amount of the centres within reach."""

    @abstractmethod
    def heaviest(
        self, witnesses: Ints, weights: Floats, reach: float, bonus: Floats | None, budget: Budget
    ) -> tuple[Centers, Floats]:
        """Allowed centres with much weight within reach, the heaviest among them, and those loads.

        `bonus` adds to the load of each allowed centre.
        """

    @abstractmethod
    def patterns(self, witnesses: Ints, reach: float, budget: Budget) -> tuple[Centers, Bits]:
        """Every allowed centre that matters, with a bit for each witness that it reaches."""

    @abstractmethod
    def proven_radius(self, witnesses: Ints, reach: float, limit: float, budget: Budget) -> float:
        """The bound if these witnesses refute a reach. It looks as far as `limit`."""


def worst_inlier(gaps: Floats, outliers: int) -> int:
    return int(gaps.argpartition(-1 - outliers)[-1 - outliers] if outliers else gaps.argmax())


class CostProblem(Problem):
    """A matrix gives the cost from each point to each site. Centres are its column numbers."""

    def __init__(self, costs: Floats, fixed: Ints, outliers: int = 0) -> None:
        super().__init__(costs[:, fixed].min(axis=1, initial=math.inf), outliers)
        self.costs = costs
        self.widest = float(costs.max(where=costs < math.inf, initial=0))
        self.choices = costs.shape[1]
        self._sites = np.arange(self.choices)

    def table(self, points: Ints, centers: Centers) -> Floats:
        return np.asarray(self.costs[np.ix_(points, centers)])

    def nearest(self, points: Ints | slice, centers: Centers) -> tuple[Ints, Floats]:
        table = self.table(np.arange(self.count)[points], centers)
        return table.argmin(axis=1), table.min(axis=1)

    def center_for(self, point: int) -> Centers:
        return np.array([self.costs[point].argmin()])

    def coverage(self, centers: Centers, amounts: Floats, reach: float, budget: Budget) -> Floats:
        points, positions = self.pairs(np.arange(self.count), centers, reach, budget)
        return np.bincount(points, amounts[positions], self.count).astype(np.float64)

    def heaviest(
        self, witnesses: Ints, weights: Floats, reach: float, bonus: Floats | None, budget: Budget
    ) -> tuple[Centers, Floats]:
        positions, sites = self.pairs(witnesses, self._sites, reach, budget)
        loads = np.bincount(sites, weights[positions], len(self._sites)).astype(np.float64)
        if bonus is not None:
            loads += bonus
        best = np.full(len(witnesses), -math.inf)
        np.maximum.at(best, positions, loads[sites])
        ties = np.flatnonzero(loads[sites] == best[positions])
        firsts = ties[np.unique(positions[ties], return_index=True)[1]]
        found = np.unique(np.append(sites[firsts], loads.argmax()))
        return found, loads[found]

    def patterns(self, witnesses: Ints, reach: float, budget: Budget) -> tuple[Centers, Bits]:
        positions, sites = self.pairs(witnesses, self._sites, reach, budget)
        bits = np.zeros((len(self._sites), 1 + len(witnesses) // 64), np.uint64)
        np.add.at(bits, (sites, positions // 64), np.uint64(1) << positions.astype(np.uint64) % 64)
        return self._sites, bits

    def proven_radius(self, witnesses: Ints, reach: float, limit: float, budget: Budget) -> float:
        costs = self.costs[witnesses]
        return float(costs.min(where=costs > reach, initial=math.inf))


class VectorProblem(Problem):
    """Points and centres are vectors, in the form that `Metric.vectors` gives."""

    def __init__(
        self, metric: Metric, vectors: Floats, fixed: Floats | None = None, outliers: int = 0
    ) -> None:
        self.metric = metric
        self.vectors = vectors
        self.fixed = vectors[:0] if fixed is None else fixed
        self.cost = separation_cost(metric, vectors)
        super().__init__(self.assign(vectors, self.fixed)[1], outliers)

    @abstractmethod
    def vectors_of(self, centers: Centers) -> Floats: ...

    @abstractmethod
    def offer(self, witnesses: Ints, reach: float, budget: Budget) -> tuple[Centers, Targets]:
        """Allowed centres such that no other reaches more of these witnesses, ready for scans."""

    @cached_property
    def points(self) -> Targets:
        return Targets(self.metric, self.vectors)

    def separation(self, radius: float) -> float:
        return float(self.metric.separation(radius))

    def distance(self, separation: float) -> float:
        return self.metric.distance(separation)

    def raise_if_interrupted(self) -> None:
        self.metric.interruption.raise_if_requested()

    def reach_to_achieve(self, radius: float) -> float:
        return self.separation(radius + self._distance_error(radius))

    def rounding(self, radius: float) -> float:
        return self._distance_error(radius)

    def _distance_error(self, radius: float) -> float:
        error = ROUNDING_MARGIN * radius + _LEAST_RADIUS
        if self.metric.spherical:
            unit = self.distance(math.inf) / math.pi
            steepness = 1 / abs(math.cos(min(radius / unit, math.pi) / 2))
            error += unit * min(_CHORD_ERROR * steepness, _ARC_ERROR)
        return error

    def table(self, points: Ints, centers: Centers) -> Floats:
        table = np.empty((len(points), len(centers)))
        with self.metric as code:
            fill_table(code, self.vectors[points], self.vectors_of(centers), table)
        return table

    def nearest(self, points: Ints | slice, centers: Centers) -> tuple[Ints, Floats]:
        return self.assign(self.vectors[points], self.vectors_of(centers))

    def coverage(self, centers: Centers, amounts: Floats, reach: float, budget: Budget) -> Floats:
        return self.points.totals(self.vectors_of(centers), amounts, reach, budget)

    def heaviest(
        self, witnesses: Ints, weights: Floats, reach: float, bonus: Floats | None, budget: Budget
    ) -> tuple[Centers, Floats]:
        centers, targets = self.offer(witnesses, reach, budget)
        found, loads = targets.heaviest(self.vectors[witnesses], weights, reach, bonus, budget)
        return centers[found], loads

    def patterns(self, witnesses: Ints, reach: float, budget: Budget) -> tuple[Centers, Bits]:
        centers, targets = self.offer(witnesses, reach, budget)
        order, bits = targets.patterns(self.vectors[witnesses], reach, budget)
        return centers[order], bits

    def far_apart(self, k: int, budget: Budget) -> Certificate:
        count = k + self.outliers + 1
        if count > self.count or self.outliers > _MOST_OUTLIERS_APART or not self.metric.name:
            return Certificate.empty(k)
        witnesses, radii = self.spread_out(count, 0.0, budget)
        if len(witnesses) < count:
            return Certificate.empty(k)
        return Certificate(witnesses, np.ones(count), self.lowered(radii[-1]), k)

    def spread_out(self, most: int, radius: float, budget: Budget) -> tuple[Ints, list[float]]:
        """Witnesses farthest-first, while no centre of this radius can serve two of them.

        With each comes the radius below which that holds for it and those before.
        """
        coverage = Coverage(self.metric, self.vectors, most)
        if len(self.fixed):
            # A witness must be one radius from a fixed centre, and two from another witness.
            coverage.gaps[:] = self._doubled(self.fixed_gaps)
            coverage.farthest = int(coverage.gaps.argmax())
        witnesses: list[int] = []
        radii: list[float] = []
        while len(witnesses) < most and self.lowered(half := coverage.radius / 2) > radius:
            budget.charge(self.count)
            witnesses.append(coverage.farthest)
            radii.append(half)
            coverage.add(coverage.farthest)
        return np.array(witnesses, np.int64), radii

    def _doubled(self, gaps: Floats) -> Floats:
        """The separations of twice the distances. On a sphere, they end at the antipode."""
        if not self.metric.spherical:
            return gaps * self.separation(2.0)
        return np.where(gaps < 2, gaps * (4 - gaps), 4.0)

    def assign(self, vectors: Floats, centers: Floats) -> tuple[Ints, Floats]:
        rows = np.arange(len(vectors), dtype=np.int32)
        labels = np.empty_like(rows)
        gaps = np.empty(len(vectors))
        tile = new_tile(stop=self.metric.interruption.current_flag)
        for part in parts(len(rows), self.cost * len(centers) // 16):
            with self.metric as code:
                assign_rows(code, centers, vectors, rows[part], tile, labels, gaps)
        return labels.astype(np.int64), gaps


class SiteProblem(VectorProblem):
    """Centres are row numbers of the sites, or of the points if there are no sites."""

    def __init__(
        self,
        metric: Metric,
        vectors: Floats,
        sites: Floats | None = None,
        fixed: Floats | None = None,
        outliers: int = 0,
    ) -> None:
        super().__init__(metric, vectors, fixed, outliers)
        self.on_points = sites is None
        self.sites = vectors if sites is None else sites
        self.choices = len(self.sites)

    @cached_property
    def _offer(self) -> tuple[Centers, Targets]:
        targets = self.points if self.on_points else Targets(self.metric, self.sites)
        return np.arange(len(self.sites)), targets

    def vectors_of(self, centers: Centers) -> Floats:
        return self.sites.take(centers, axis=0)

    def offer(self, witnesses: Ints, reach: float, budget: Budget) -> tuple[Centers, Targets]:
        return self._offer

    def center_for(self, point: int) -> Centers:
        if self.on_points:
            return np.array([point])
        return self.assign(self.vectors[point : point + 1], self.sites)[0]

    def proven_radius(self, witnesses: Ints, reach: float, limit: float, budget: Budget) -> float:
        """Nothing changes until the radius takes in another site or fixed centre of a witness."""
        limit = float(self.fixed_gaps[witnesses].min(initial=max(limit, reach)))
        gap = self._offer[1].least_beyond(self.vectors[witnesses], reach, limit, budget)
        return self.lowered(self.distance(gap))
