"""Checks what both kinds of input have in common: groups, quotas and a seed."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kcenter.arrays import Indices
from kcenter.fair.quotas import Group, QuotaRequest, Quotas, checked_group, resolve_quotas
from kcenter.inputs import checked_count

GroupLabels = Sequence[Group] | ArrayLike


class Request(NamedTuple):
    groups: Indices  # each point's, as a position in `quotas.groups`
    quotas: Quotas
    first: int  # the point that traversals start from
    rng: np.random.Generator


def checked_request(
    count: int,
    groups: GroupLabels,
    k: int,
    quotas: QuotaRequest,
    tolerance: float | None,
    seed: int | None,
) -> Request:
    labels = _checked_labels(groups, count)
    sizes = Counter(labels)
    resolved = resolve_quotas(sizes, k, quotas, tolerance)
    by_name = {str(group): position for position, group in enumerate(resolved.groups)}
    positions = {label: by_name[str(label)] for label in sizes}
    codes = np.fromiter(map(positions.__getitem__, labels), np.int32, count)
    rng = np.random.default_rng(0 if seed is None else checked_count("seed", seed, 0))
    return Request(codes, resolved, 0 if seed is None else int(rng.integers(count)), rng)


def _checked_labels(groups: Any, count: int) -> list[Group]:
    # Each of these has a length, but iterates over something other than the points' groups.
    if isinstance(groups, str | bytes | Mapping | Set) or not hasattr(groups, "__len__"):
        raise ValueError(f"groups must be a list, one per point; got {type(groups).__name__}")
    labels = np.asarray(groups).tolist() if hasattr(groups, "__array__") else list(groups)
    if not isinstance(labels, list) or len(labels) != count:
        raise ValueError(f"there are {count} points but {np.size(labels)} entries in groups")
    if not set(map(type, labels)) <= {int, str}:
        return [checked_group(label) for label in labels]
    return labels
