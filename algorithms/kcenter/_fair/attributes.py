"""Checks the points' groups and their quotas, one attribute at a time."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kcenter._fair.frames import categories, column_values, indexed, is_gap, named_columns
from kcenter._fair.quotas import (
    Group,
    Quotas,
    checked_group,
    is_proportional,
    listed,
    resolve_quotas,
)
from kcenter.arrays import Indices, Ints
from kcenter.inputs import aligned

UNNAMED = sentinel("UNNAMED")  # the only attribute's name, if the groups are a plain list


class Attribute(NamedTuple):
    """One way to sort the points into groups, such as by region, with its quotas."""

    name: Any
    codes: Indices  # each point's group, as a position in `quotas.groups`
    quotas: Quotas
    is_proportional: bool = False

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.quotas.groups))

    @property
    def binding(self) -> Ints:
        return self.quotas.binding(self.sizes)

    def title(self, position: int) -> str:
        """Of one of its groups, for messages."""
        name = "group" if self.name is UNNAMED else self.name
        return f"{name} {self.quotas.groups[position]!r}"

    def counts(self, centers: Ints) -> dict[Group, int]:
        counts = np.bincount(self.codes[centers], minlength=len(self.quotas.groups))
        return dict(zip(self.quotas.groups, counts.tolist(), strict=True))

    def unseated(self, centers: Ints) -> list[str]:
        """The groups whose proportional share came to no centre, the largest first."""
        if not self.is_proportional:
            return []
        shares = self.sizes / len(self.codes)
        shares[self.codes[centers]] = 0
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()
        return [f"{self.title(at)} ({100 * shares[at]:.2g}% of the points)" for at in order]


def check_quotas(groups: Any, k: int, quotas: Any = None, tolerance: float | None = None) -> None:
    """Make the quick checks of `fair_k_center`, on each attribute alone and without the points."""
    first = next(iter((named_columns("groups", groups) or {UNNAMED: groups}).values()))
    checked_attributes(None, len(column_values("groups", first)), groups, k, quotas, tolerance)


def checked_attributes(
    points: Any, count: int, groups: Any, k: int, quotas: Any, tolerance: float | None
) -> list[Attribute]:
    columns = named_columns("groups", groups, points)
    if columns is None:
        (column,) = aligned(indexed(points), {"groups": groups})
        return [_attribute(UNNAMED, column, count, k, quotas, tolerance)]
    requests = _by_attribute(list(columns), quotas)
    if tolerance is not None and not any(map(is_proportional, requests.values())):
        raise ValueError('tolerance goes only with quotas="proportional"')
    attributes = []
    for name, column in columns.items():
        request = requests.get(name)
        slack = tolerance if is_proportional(request) else None
        try:
            attributes.append(_attribute(name, column, count, k, request, slack))
        except ValueError as error:
            error.args = (f"attribute {name!r}: {error}",)
            raise
    return attributes


def _by_attribute(names: list[Any], quotas: Any) -> Mapping[Any, Any]:
    if quotas is None or is_proportional(quotas):
        return dict.fromkeys(names, quotas)
    unknown = [key for key in quotas if key not in names] if isinstance(quotas, Mapping) else None
    if unknown is None or unknown:
        raise ValueError(
            'quotas must be "proportional" or map attributes to their quotas. The attributes are '
            f"{listed(map(repr, names))}; got {unknown[0] if unknown else quotas!r}"
        )
    return dict(quotas)


def _attribute(
    name: Any, column: Any, count: int, k: int, quotas: Any, tolerance: float | None
) -> Attribute:
    labels = _checked_labels(column, count)
    sizes = Counter(labels)
    for category in categories(column) or ():
        sizes.setdefault(checked_group(category), 0)
    resolved = resolve_quotas(sizes, k, quotas, tolerance)
    by_name = {str(group): position for position, group in enumerate(resolved.groups)}
    positions = {label: by_name[str(label)] for label in sizes}
    codes = np.fromiter(map(positions.__getitem__, labels), np.int32, count)
    return Attribute(name, codes, resolved, is_proportional(quotas))


def _checked_labels(column: Any, count: int) -> list[Group]:
    labels = column_values("groups", column)
    if len(labels) != count:
        raise ValueError(f"there are {count} points but {len(labels)} entries in groups")
    if not set(map(type, labels)) <= {int, str, bool}:
        for row, label in enumerate(labels):
            if is_gap(label):
                raise ValueError(f"point {row} has no group, but {label!r}; fill in the gaps")
        labels = [checked_group(label) for label in labels]
    if set(map(type, labels)) >= {int, bool}:
        raise ValueError("groups mixes booleans with integers, and True could be meant as 1")
    return labels
