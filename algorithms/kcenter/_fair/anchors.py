"""Farthest-first over rankings. Only a centre's witness can be the farthest, so only it is asked.

The cheap traversal is that of Burkhardt et al. (AAAI 2024, arXiv:2402.04035).
"""

from collections.abc import Sequence

import numpy as np

from kcenter._fair.oracle import Oracle
from kcenter._fair.rankings import Rankings


def radius_of(centers: Sequence[int], rankings: Rankings, oracle: Oracle) -> float:
    """Exact, for one query per centre."""
    witnesses = rankings.witnesses(rankings.owners(centers))
    return max((oracle(*pair) for pair in witnesses.items()), default=0.0)


def exact_traversal(
    rankings: Rankings, oracle: Oracle, k: int, first: int
) -> tuple[list[int], list[float]]:
    """k anchors and the radii r_1 … r_k, for at most k(k+1)/2 queries."""
    anchors = [first]
    radii = []
    owners = np.full(len(rankings), first)
    while True:
        pairs = rankings.witnesses(owners).items()
        center, farthest = max(pairs, key=lambda pair: oracle(*pair), default=(first, first))
        radii.append(oracle(center, farthest))
        if len(anchors) == k:
            return anchors, radii
        anchors.append(farthest)
        owners[rankings.prefer(farthest, owners)] = farthest


def cheap_traversal(rankings: Rankings, oracle: Oracle, k: int, first: int) -> list[int]:
    """k anchors for at most 2k queries. Each is at least half as far as the farthest point.

    An *active* anchor keeps the witness that it was asked about. Another is not asked while its
    witness is *blocked*: some kept witness is nearer to it than to its own anchor, which puts it
    within twice that distance of an anchor.
    """
    anchors = [first]
    owners = np.full(len(rankings), first)
    ranks = rankings.ranks
    active: dict[int, int] = {}
    while len(anchors) < k:
        witnesses = rankings.witnesses(owners)
        for anchor in anchors:
            if anchor in witnesses and anchor not in active:
                witness = witnesses[anchor]
                if not any(ranks[kept, witness] < ranks[kept, p] for p, kept in active.items()):
                    active[anchor] = witness
        newest = active.pop(max(active, key=lambda anchor: oracle(anchor, active[anchor])))
        anchors.append(newest)
        # Only a tie could move a kept witness, and that would cost a query more.
        owners[np.setdiff1d(rankings.prefer(newest, owners), list(active.values()))] = newest
    return anchors
