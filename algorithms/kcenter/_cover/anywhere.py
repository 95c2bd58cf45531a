"""Centres that may stand at any position.

On a plane or the globe, a ball can slide until two witnesses are on its rim without losing any. So
finitely many positions matter, and they serve as sites. Each is computed for a slightly smaller
ball than the one that is weighed, and the bound is the smaller radius, which absorbs rounding.
"""

import math

import numpy as np
lazy from scipy.optimize import linprog

from kcenter._cover.balls import MOST_BITS, Targets
from kcenter._cover.budget import Budget, TooLarge
from kcenter._cover.problem import Centers, VectorProblem
from kcenter._distance.distance import SQUARED, separation
from kcenter._distance.scan import fill_table
from kcenter.arrays import Floats, Ints
from kcenter.compiled import kernel
from kcenter.metrics import EARTH_RADIUS_M, Metric

_RIM_ERROR = 1e-6  # of the radius: a square root near zero has only half of the digits
_POSITION_ERROR = 4e-15  # of the largest coordinate
_WIDEST_CAP_M = math.radians(85) * EARTH_RADIUS_M  # nearer to a hemisphere, rims are imprecise
_SHIFTS = 8
_LEAST_GAIN = 1e-3
_MOST_CORE = 32
_MOST_FACE_ROUNDS = 12
_ENCLOSING_STEPS = 300
_TURN = np.array([[1.0, 1.0], [1.0, -1.0]])  # makes a Manhattan ball a square; twice, it doubles


class AnywhereProblem(VectorProblem):
    """Centres are vectors. The metric is euclidean, manhattan or haversine."""

    def __init__(
        self, metric: Metric, vectors: Floats, fixed: Floats | None = None, outliers: int = 0
    ) -> None:
        super().__init__(metric, vectors, fixed, outliers)
        self.no_centers = vectors[:0]
        # Elsewhere there is no list of the positions that matter, and so no linear program.
        self.on_map = metric.spherical or vectors.shape[1] <= 2
        self._extent = 0.0 if metric.spherical else float(np.abs(vectors).max(initial=0))

    def vectors_of(self, centers: Centers) -> Floats:
        return centers

    def center_for(self, point: int) -> Centers:
        return self.vectors[point : point + 1]

    def rounding(self, radius: float) -> float:
        return super().rounding(radius) + _RIM_ERROR * radius + _POSITION_ERROR * self._extent

    def lowered(self, radius: float) -> float:
        return min(super().lowered(radius), _WIDEST_CAP_M if self.metric.spherical else math.inf)

    def proven_radius(self, witnesses: Ints, reach: float, limit: float, budget: Budget) -> float:
        return self.lowered(self.distance(reach))

    def offer(self, witnesses: Ints, reach: float, budget: Budget) -> tuple[Centers, Targets]:
        radius = self.lowered(self.distance(reach))
        own = self.vectors[witnesses]
        first, second = self.pairs(witnesses, own, self.reach_to_prove(2 * radius), budget)
        if len(first) * len(witnesses) > MOST_BITS:
            raise TooLarge
        if self.metric.spherical:
            rims = _on_globe(own[first], own[second], radius / EARTH_RADIUS_M)
        elif own.shape[1] == 1:
            rims = own + radius
        elif self.metric.code == SQUARED:
            rims = _on_plane(own[first], own[second], radius)
        else:
            rims = _on_grid(own[first], own[second], radius)
        centers = np.concatenate((self.vectors[:1], own, rims[np.isfinite(rims).all(axis=1)]))
        return centers, Targets(self.metric, centers)

    def recentered(self, centers: Centers, budget: Budget) -> Centers:
        """Move each centre to the middle of its cluster, and regroup while that gains."""
        before = math.inf
        for _ in range(_SHIFTS):
            labels, gaps = self.serve(centers)
            reach = self.reach_of(gaps)
            if reach >= before * (1 - _LEAST_GAIN):
                break
            before = reach
            inliers = np.flatnonzero(gaps <= reach)
            inliers = inliers[labels[inliers].argsort()]
            starts = labels[inliers].searchsorted(np.arange(len(centers) + 1))
            centers = centers.copy()
            for slot, members in enumerate(np.split(inliers, starts)[1:-1]):
                if budget.is_spent:
                    return centers
                if len(members):
                    middle = self._middle(self.vectors[members])
                    if self.table(members, middle).max() < gaps[members].max():
                        centers[slot] = middle[0]
        return centers

    def _middle(self, members: Floats) -> Floats:
        origin = members[:1]
        offsets = members - origin
        if self.metric.code != SQUARED and members.shape[1] == 2:
            turned = offsets @ _TURN
            middle: Floats = origin + (turned.min(axis=0) + turned.max(axis=0)) @ _TURN / 4
            return middle
        find = _enclosing_middle if self.metric.code == SQUARED else _manhattan_middle
        middle = origin + find(offsets)
        if not self.metric.spherical:
            return middle
        norm = np.linalg.norm(middle)
        return middle / norm if norm > _RIM_ERROR else origin


def _manhattan_middle(members: Floats) -> Floats:
    """Approach the middle of the smallest Manhattan ball, adding the faces that members cross."""
    unit = np.abs(members).max() or 1.0
    members = members / unit
    box = [*zip(members.min(axis=0), members.max(axis=0), strict=True), (0, None)]
    faces = np.empty((0, len(box)))
    heights = np.empty(0)
    middle = best = (members.min(axis=0) + members.max(axis=0)) / 2
    radius = 0.0
    least = math.inf
    for _ in range(_MOST_FACE_ROUNDS):
        gaps = np.abs(members - middle).sum(axis=1)
        if gaps.max() < least:
            best = middle
            least = gaps.max()
        if least <= radius * (1 + _LEAST_GAIN):
            break
        farthest = members[gaps.argsort()[-_MOST_CORE:]]
        signs = np.sign(farthest - middle)
        faces = np.vstack((faces, np.column_stack((signs, np.ones(len(signs))))))
        heights = np.append(heights, (signs * farthest).sum(axis=1))
        solved = linprog(np.eye(1, len(box), len(box) - 1)[0], -faces, -heights, bounds=box).x
        if solved is None:
            break
        middle = solved[:-1]
        radius = solved[-1]
    return np.asarray(unit * best[None])


def _enclosing_middle(members: Floats) -> Floats:
    """Of the smallest Euclidean ball. Few members touch it, so the farthest join one by one."""
    core = [0]
    middle = members[:1]
    gaps = np.empty((1, len(members)))
    for _ in range(_MOST_CORE):
        fill_table(SQUARED, middle, members, gaps)
        if (farthest := int(gaps.argmax())) in core:
            break
        core.append(farthest)
        middle = members[:1].copy()
        _enclose(members[core], np.zeros(len(core)), middle)
    return middle


@kernel
def _enclose(members: Floats, shares: Floats, middle: Floats) -> None:
    """Approach the middle of the smallest Euclidean ball, which starts on the first member.

    The middle is a mean of members. Each step passes a share from the nearest that has one to the
    farthest, which is the pairwise Frank-Wolfe method.
    """
    shares[0] = 1.0
    for _ in range(_ENCLOSING_STEPS):
        far = near = 0
        widest = 0.0
        narrowest = math.inf
        for row in range(len(members)):
            gap = separation(SQUARED, members, row, middle, 0)
            if gap > widest:
                far = row
                widest = gap
            if shares[row] > 0 and gap < narrowest:
                near = row
                narrowest = gap
        if widest <= narrowest * (1 + 1e-13):
            return
        apart = separation(SQUARED, members, far, members, near)
        step = min(shares[near], (widest - narrowest) / (2 * apart))
        shares[near] -= step
        shares[far] += step
        for axis in range(members.shape[1]):
            middle[0, axis] += step * (members[far, axis] - members[near, axis])


def _on_plane(a: Floats, b: Floats, radius: float) -> Floats:
    """The centres of the discs with a and b on the rim, left of the way from a to b; or NaN."""
    half = (b - a) / 2
    span = np.hypot(half[:, :1], half[:, 1:])
    with np.errstate(invalid="ignore"):
        left = half[:, ::-1] * [-1, 1] / span
    centers: Floats = a + half + left * np.sqrt(np.maximum(radius - span, 0) * (radius + span))
    return centers


def _on_globe(a: Floats, b: Floats, arc: float) -> Floats:
    """The same for caps, between unit vectors."""
    sine = np.linalg.norm(b - a, axis=1, keepdims=True) / 2
    cosine = np.linalg.norm(a + b, axis=1, keepdims=True) / 2
    left = np.cross(a + b, b - a)
    height = np.sqrt(np.maximum(math.sin(arc) - sine, 0) * (math.sin(arc) + sine))
    with np.errstate(invalid="ignore", divide="ignore"):
        left /= np.linalg.norm(left, axis=1, keepdims=True)
        centers = (a + b) / (2 * cosine) * math.cos(arc) + left * height
        return np.asarray(centers / np.linalg.norm(centers, axis=1, keepdims=True))


def _on_grid(a: Floats, b: Floats, radius: float) -> Floats:
    """The centres of the Manhattan balls with a on one side and b on the next."""
    along = (b - a) @ _TURN[:, 1]
    centers: Floats = a + np.column_stack((np.full(len(a), radius), along + radius)) @ _TURN / 2
    return centers
