"""Puts a model's centres into the form in which callers get them."""

from typing import Any

import numpy as np

from kcenter._core.placement import Placement
from kcenter._core.solution import NO_FIXED_CENTERS, FixedCenters, Solution
from kcenter._ladder.ladder import Bracket
from kcenter._search.best_centers import BestCenters
from kcenter._search.clustering import Clustering
from kcenter._search.clusters import VACANT
from kcenter._search.fleet import Fleet
from kcenter._search.policy import REASON, Reason
from kcenter._search.positions import Positions
from kcenter._store.store import PointStore
from kcenter.arrays import Ints

_REASONS = [reason.name.lower() for reason in Reason]


def solution_of_ladder(bracket: Bracket, store: PointStore) -> Solution:
    """The answer with `refine=False`: the ladder's own centres, which have no steady slots."""
    rows = bracket.center_rows
    return Solution(
        slots=np.arange(len(rows)),
        ids=store.ids(rows),
        centers=store.columns.coords(rows),
        radius=bracket.radius,
        lower_bound=bracket.lower_bound,
        expires_at=store.rows.expires_at[rows],
        sizes=bracket.sizes,
        payloads=store.columns.objects("payloads", rows),
        reasons=["recomputed"] * len(rows),
    )


def solution_on_points(best: BestCenters, lower_bound: float) -> Solution:
    """The answer for centres on live points."""
    store = best.store
    center_rows = best.center_rows
    slots = (center_rows != VACANT).nonzero()[0]
    rows = center_rows[slots]
    sizes = best.sizes
    reasons = best.policy.by_slot[REASON].tolist()
    return Solution(
        slots=slots,
        ids=store.ids(rows),
        centers=store.columns.coords(rows),
        expires_at=best.policy.center_expiries[slots],
        sizes=sizes[slots],
        payloads=store.columns.objects("payloads", rows),
        reasons=[_REASONS[reasons[slot]] for slot in slots.tolist()],
        moved=np.zeros(len(slots)),
        fixed=_fixed_centers(best.placement, best.k, sizes),
        lower_bound=lower_bound,
        **_radius_fields(best),
    )


def solution_of_fleet(fleet: Fleet, lower_bound: float) -> Solution:
    """The answer for centres anywhere or on sites."""
    centers = _center_fields(fleet.positions, fleet.placement, fleet.slot_count, fleet.sizes)
    return Solution(lower_bound=lower_bound, **centers, **_radius_fields(fleet))


def solution_without_points(positions: Positions, placement: Placement, k: int) -> Solution:
    """The answer when no point is live. Centres anywhere, on sites or fixed are still there."""
    return Solution(radius=0.0, lower_bound=0.0, **_center_fields(positions, placement, k, None))


def _center_fields(
    positions: Positions, placement: Placement, k: int, sizes: Ints | None
) -> dict[str, Any]:
    count = len(positions.slots)
    ids = np.full(count, None)
    payloads: list[object] = [None] * count
    if sites := placement.sites:
        ids = sites.ids.take(positions.sites)
        payloads = [sites.payloads[site] for site in positions.sites.tolist()]
    return {
        "slots": positions.slots.copy(),
        "ids": ids,
        "centers": positions.coords.copy(),
        "expires_at": np.full(count, np.inf),
        "sizes": np.zeros(count, np.int64) if sizes is None else sizes.take(positions.slots),
        "payloads": payloads,
        "reasons": [_REASONS[reason] for reason in positions.reasons.tolist()],
        "moved": np.zeros(count),
        "placement": placement.name,
        "fixed": _fixed_centers(placement, k, sizes),
    }


def _fixed_centers(placement: Placement, k: int, sizes: Ints | None) -> FixedCenters:
    if not (fixed := placement.fixed):
        return NO_FIXED_CENTERS
    return FixedCenters(
        slots=np.arange(k, k + len(fixed)),
        ids=fixed.ids.copy(),
        centers=fixed.coords.copy(),
        sizes=np.zeros(len(fixed), np.int64) if sizes is None else sizes[k:],
        payloads=list(fixed.payloads),
    )


def _radius_fields(clustering: Clustering) -> dict[str, Any]:
    """The radius, with the point that decides it and those that it ignores."""
    rows = clustering.worst_rows()
    ids = clustering.store.ids(rows)
    coords = clustering.store.columns.coords(rows)
    is_served = clustering.clusters.gaps.item(rows.item(0)) <= clustering.gap
    return {
        "radius": clustering.radius,
        "worst_id": ids.item(0) if is_served else None,
        "worst_point": coords[0] if is_served else None,
        "outlier_ids": ids[:0:-1],
        "outlier_points": coords[:0:-1],
    }
