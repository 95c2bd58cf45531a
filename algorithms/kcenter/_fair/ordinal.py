"""Fair k-center from rankings and few distances (Gadekar, Gionis, Thejaswi and Tu).

Both algorithms choose anchors farthest-first, ignoring groups, and then move the first j of them
into groups. More anchors lower their radius r_j but raise the cost λ_j of moving them. The two
differ in how many distances they spend on finding the j that balances those.
"""

import math
from bisect import bisect_left
from functools import cache
from itertools import combinations, pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kcenter._fair.anchors import cheap_traversal, exact_traversal, radius_of
from kcenter._fair.medians import QueriedRows
from kcenter._fair.oracle import RELATIVE_ERROR, Distances, Oracle
from kcenter._fair.placement import MeasuredRows, Placement, Row, anchor_row
from kcenter._fair.problem import FairSolution, GroupLabels, Request, checked_request, fair_solution
from kcenter._fair.quotas import QuotaRequest, QuotasByAttribute
from kcenter._fair.rankings import Rankings


class Choice(NamedTuple):
    """The anchors and placement that an answer is built from, and the bound that they prove."""

    anchors: list[int]
    placement: Placement  # of the first j
    lower_bound: float


def ordinal_fair_k_center(
    rankings: ArrayLike,
    distance: Distances,
    groups: GroupLabels,
    k: int,
    quotas: QuotaRequest | QuotasByAttribute = None,
    distortion: Literal[3, 5] = 5,
    *,
    tolerance: float | None = None,
    seed: int | None = None,
    proxy: bool = False,
) -> FairSolution:
    """Choose k centres within quotas, when rankings are free and distances are dear.

    `rankings[i]` lists all the points by their distance from point i, nearest first. `distance`
    is a function of two indices, or a matrix. The radius is at most `distortion` times the lower
    bound: 3 takes at most 2k² queries, and 5 takes O(k log² k). See `resolve_quotas` for `quotas`
    and `tolerance`. A `seed` draws the first anchor, which is otherwise point 0.

    Ties may be in any order. No pair is asked for twice, and the final radius takes k more queries.
    It raises `ValueError` if a distance that it asked for contradicts the rankings, or if no metric
    could give the radius and the bound. Other contradictions go unnoticed.

    With `proxy`, the rankings may come from a cheaper measure that only resembles the distance.
    No factor is then promised. The radius and the bound are measured, for n + k²/2 more queries.
    Each point is labelled with the centre that it ranks first, and `radius` is the largest of those
    distances. The bound is half the least distance among k+1 far-apart points.

    >>> places = np.array([0, 1, 10, 11])
    >>> table = abs(places[:, None] - places)
    >>> fair = ordinal_fair_k_center(table.argsort(), table, list("abab"), 2, {"a": 2})
    >>> fair.indices.tolist(), fair.radius
    ([0, 2], 1.0)
    """
    if distortion not in (3, 5):
        raise ValueError(f"distortion must be 3 or 5; got {distortion!r}")
    ranked = Rankings(rankings)
    request = checked_request(len(ranked), groups, k, quotas, tolerance, seed, rankings)
    if request.cells is not None:
        raise ValueError("rankings take quotas on one attribute only; for more, use fair_k_center")
    oracle = Oracle(distance, len(ranked))
    choice = (factor_three if distortion == 3 else factor_five)(ranked, oracle, request)
    centers = build(choice, ranked, request)
    owners = ranked.owners(centers)
    if proxy:
        radius = max(oracle(point, owner) for point, owner in enumerate(owners.tolist()))
        lower_bound = _measured_bound(choice.anchors, ranked, oracle)
        _check_certificate(radius, lower_bound, None)
    else:
        radius = radius_of(centers, ranked, oracle)
        lower_bound = choice.lower_bound
        _check_consistent(ranked, oracle)
        _check_certificate(radius, lower_bound, distortion)
    indices = np.array(centers)
    labels = indices.searchsorted(owners)
    return fair_solution(request, indices, labels, radius, lower_bound, oracle.queries)


def _measured_bound(anchors: list[int], rankings: Rankings, oracle: Oracle) -> float:
    """Two of any k+1 points share a centre, so half their least distance is a bound."""
    witnesses = rankings.witnesses(rankings.owners(anchors)).items()
    if not witnesses:
        return 0.0
    _, farthest = max(witnesses, key=lambda pair: oracle(*pair))
    return min(oracle(a, b) for a, b in combinations([*anchors, farthest], 2)) / 2


def ranked_rows(anchors: list[int], rankings: Rankings, request: Request) -> list[Row]:
    """Groups in the order that each anchor's ranking first meets them. That takes no queries."""
    rows = []
    for anchor in anchors:
        ranking = rankings.nearest_first(anchor)
        _, firsts = np.unique(request.groups[ranking], return_index=True)
        rows.append(anchor_row(ranking[np.sort(firsts)], request.groups, request.quotas))
    return rows


def factor_three(rankings: Rankings, oracle: Oracle, request: Request) -> Choice:
    """Measure every r_j and λ_j, and take the j with the least sum."""
    k = request.quotas.k
    anchors, radii = exact_traversal(rankings, oracle, k, request.first)
    rows = ranked_rows(anchors, rankings, request)
    distances = [
        np.array([oracle(anchor, member) for member in row.members])
        for anchor, row in zip(anchors, rows, strict=True)
    ]
    measured = MeasuredRows(rows, distances, request.quotas)
    thresholds = measured.thresholds()
    j = k - int((thresholds + radii)[::-1].argmin())
    # Anchors more than twice the optimum apart have optimal centres of their own, which place them.
    spacings = np.array([math.inf, *radii[:-1]])
    lower_bound = max(radii[-1] / 2, np.minimum(thresholds, spacings / 2).max())
    return Choice(anchors, measured.placement(j), lower_bound)


def factor_five(rankings: Rankings, oracle: Oracle, request: Request) -> Choice:
    """The predicate search: bisect for the last j at which λ_j ≤ r_j/4."""
    k = request.quotas.k
    anchors = cheap_traversal(rankings, oracle, k, request.first)
    rows = QueriedRows(anchors, ranked_rows(anchors, rankings, request), oracle, request.quotas)

    @cache
    def radius(j: int) -> float:
        return radius_of(anchors[:j], rankings, oracle)

    def predicate(j: int) -> bool:
        return rows.test(j, radius(j) / 4) is not None

    if predicate(k):
        return Choice(anchors, rows.placement(k), radius(k) / 4)
    if not predicate(1):
        placement = rows.placement(1)
        return Choice(anchors, placement, placement.threshold)
    last = bisect_left(range(k), True, 2, key=lambda j: not predicate(j)) - 1
    beyond = rows.placement(last + 1)
    placement = rows.placement(last) if radius(last) <= 4 * beyond.threshold else beyond
    return Choice(anchors, placement, min(radius(last) / 4, beyond.threshold))


def build(choice: Choice, rankings: Rankings, request: Request) -> list[int]:
    """Build(j): the placed members, then for each anchor left its nearest eligible point."""
    groups = request.groups
    quotas = request.quotas
    members = choice.placement.members
    # Of the anchors that name the same point, only the first is served by it.
    placed = {choice.anchors[members.index(member)] for member in members}
    unselected = np.ones(len(groups), bool)
    unselected[members] = False
    counts = np.bincount(groups[~unselected], minlength=len(quotas.groups))
    for anchor in choice.anchors:
        if anchor not in placed:
            eligible = np.flatnonzero(unselected & quotas.open_groups(counts)[groups])
            point = eligible[rankings.ranks[anchor, eligible].argmin()]
            unselected[point] = False
            counts[groups[point]] += 1
    return [int(point) for point in np.flatnonzero(~unselected)]


def _check_consistent(rankings: Rankings, oracle: Oracle) -> None:
    """Hold every distance that was asked for against the rankings of both its points."""
    seen = sorted(
        (point, int(rankings.ranks[point, other]), other, distance)
        for pair, distance in oracle.answers.items()
        for point, other in (pair, pair[::-1])
    )
    for (point, _, nearer, near), (same, _, farther, far) in pairwise(seen):
        if point == same and near > far * (1 + RELATIVE_ERROR):
            raise ValueError(
                f"the rankings contradict the distances: point {point} ranks {nearer} before "
                f"{farther}, but they are {near} and {far} from it. If the rankings are only "
                "approximate, pass proxy=True"
            )


def _check_certificate(radius: float, lower_bound: float, distortion: int | None) -> None:
    slack = 1 + RELATIVE_ERROR
    largest = math.inf if distortion is None else distortion * lower_bound * slack
    if not lower_bound / slack <= radius <= largest:
        raise ValueError(
            "the distances break the triangle inequality or contradict the rankings: "
            f"no metric gives a radius of {radius} with a lower bound of {lower_bound}"
        )
