"""Turns a request for quotas into bounds for every group, or says why none can be met."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from kcenter.arrays import Ints, Mask
from kcenter.inputs import checked_count

Group = str | int  # booleans too
Quota = float | Sequence[float | None]  # an integer counts centres, and a float is a share of k

_MOST_NAMED = 12
_FINEST_SHARE = 10**9
_SHARE_ROUNDING = Fraction(1, 200)  # each may have been rounded to a whole percentage


class InfeasibleQuotasError(ValueError):
    """No k points meet the quotas: change them, or k, by `shortfall`.

    `group` is the group that has too few points, or None if the quotas fail in their sum. Where
    the quotas of several attributes fail together, `clash` lists them as (attribute, group).
    """

    __module__ = "kcenter.fair"  # so that a traceback shows where to import it from

    def __init__(self, message: str, shortfall: int = 0, group: Group | None = None) -> None:
        super().__init__(message)
        self.shortfall = shortfall
        self.group = group
        self.clash: list[tuple[Any, Group]] = []


@dataclass(frozen=True, eq=False)
class Quotas:
    """The least and most centres for each group, which some k points can meet.

    The arrays are in the order of `groups`.
    """

    k: int
    groups: tuple[Group, ...]
    least: Ints
    most: Ints  # never above k or the size of the group
    notes: tuple[str, ...]  # how the request was adjusted

    @property
    def bounds(self) -> dict[Group, tuple[int, int]]:
        pairs = zip(self.least.tolist(), self.most.tolist(), strict=True)
        return dict(zip(self.groups, pairs, strict=True))

    @property
    def free_seats(self) -> int:
        """The centres that no group is owed."""
        return self.k - int(self.least.sum())

    def binding(self, sizes: Ints) -> Ints:
        """The positions of the quotas that some k points would not meet."""
        return np.flatnonzero((self.least > 0) | (self.most < np.minimum(sizes, self.k)))

    def open_groups(self, counts: Ints) -> Mask:
        """The groups that can have one more centre while the counts stay *extendable* to k."""
        seat_is_free = np.maximum(counts, self.least).sum() < self.k
        return counts < (self.most if seat_is_free else self.least)


# The keys are groups. `Mapping` is invariant in them, so naming the type would refuse most dicts.
QuotaRequest = Mapping[Any, Quota] | Literal["proportional"] | Quotas | None
QuotasByAttribute = Mapping[Any, QuotaRequest]


def is_proportional(quotas: object) -> bool:
    return isinstance(quotas, str) and quotas == "proportional"


def resolve_quotas(
    sizes: Mapping[Any, int], k: int, quotas: QuotaRequest = None, tolerance: float | None = None
) -> Quotas:
    """Check quotas against the number of points in each group, without needing the points.

    A quota is a count, a share of k such as 0.25, or a (least, most) pair of either, in which None
    leaves an end open. A group without a quota has no limits. As with ids, 7 and "7" are one group.

    A share is rounded down or up. It is below 1, but a range may end at 1.0. Shares must not add up
    to over 100%, nor to under it if every group has one. Each may be half a percentage point off.

    "proportional" gives each group its share of k, rounded down, and the seats left over go to the
    largest remainders. With a `tolerance` t from 0 to 1, a group may have from (1−t) times its
    share, rounded down, to (1+t) times, rounded up.

    A quota for an unknown group is refused, as a likely misspelling. To allow one, list the group
    in `sizes` with size 0 and pass the result on as `quotas`, or make it a category of a pandas
    column.

    >>> resolve_quotas({"a": 70, "b": 30}, 10, "proportional", tolerance=0.2).bounds
    {'a': (5, 9), 'b': (2, 4)}
    >>> resolve_quotas({"a": 70, "b": 3}, k=10, quotas={"b": (2, None)}).bounds
    {'a': (0, 10), 'b': (2, 3)}
    """
    requested = checked_count("k", k, 1)
    if isinstance(quotas, Quotas):
        groups, counts = _checked_sizes([*sizes.items(), *((g, 0) for g in quotas.groups)])
        quotas = quotas.bounds
    else:
        groups, counts = _checked_sizes(sizes.items())
    k = min(requested, sum(counts))
    notes = (f"k was reduced from {requested} to {k}, the number of points",) * (k < requested)
    if is_proportional(quotas):
        bounds = _shares(counts, k) if tolerance is None else _shares_within(counts, k, tolerance)
    elif tolerance is not None:
        raise ValueError('tolerance goes only with quotas="proportional"')
    else:
        bounds = _stated(groups, counts, k, quotas)
    least = [low for low, _ in bounds]
    most = [min(high, size, k) for (_, high), size in zip(bounds, counts, strict=True)]
    _check_feasible(groups, counts, least, most, k)
    return Quotas(k, groups, np.array(least, np.int64), np.array(most, np.int64), notes)


def checked_group(group: object) -> Group:
    """An interval, as `pandas.cut` gives, goes by its text."""
    if isinstance(group, bool | np.bool_):
        return bool(group)
    if isinstance(group, numbers.Integral):
        return int(group)
    if isinstance(group, str) or hasattr(group, "closed_left"):
        return str(group)
    raise ValueError(f"a group must be a string, an integer or a boolean; got {group!r}")


def _checked_sizes(sizes: Iterable[tuple[object, int]]) -> tuple[tuple[Group, ...], list[int]]:
    """Sorted, so that the order in which groups were met cannot decide a tie."""
    merged: dict[str, tuple[Group, int]] = {}
    for label, size in sizes:
        group, before = merged.get(str(label), (checked_group(label), 0))
        merged[str(group)] = group, before + checked_count(f"the size of group {group!r}", size, 0)
    entries = [merged[name] for name in sorted(merged)]
    if not any(size for _, size in entries):
        raise ValueError("there are no points to choose centres from")
    return tuple(group for group, _ in entries), [size for _, size in entries]


def _shares(sizes: list[int], k: int) -> list[tuple[int, int]]:
    """Round every share down, and give the seats that are left to the largest remainders."""
    total = sum(sizes)
    seats = [k * size // total for size in sizes]
    by_remainder = sorted(range(len(sizes)), key=lambda i: -(k * sizes[i] % total))
    for i in by_remainder[: k - sum(seats)]:
        seats[i] += 1
    return [(count, count) for count in seats]


def _shares_within(sizes: list[int], k: int, tolerance: float) -> list[tuple[int, int]]:
    """Rounded outwards, which is always feasible. The tolerance counts as the decimal it shows."""
    number = isinstance(tolerance, numbers.Real) and not isinstance(tolerance, bool)
    if not number or not 0 <= tolerance <= 1:
        raise ValueError(f"tolerance must be from 0 to 1; got {tolerance!r}")
    slack = Fraction(str(tolerance))
    total = sum(sizes)
    shares = (Fraction(k * size, total) for size in sizes)
    return [(math.floor((1 - slack) * share), math.ceil((1 + slack) * share)) for share in shares]


def _stated(
    groups: Sequence[Group], sizes: list[int], k: int, quotas: object
) -> list[tuple[int, int]]:
    if hasattr(quotas, "iloc") and hasattr(quotas, "items"):  # as from `value_counts`
        quotas = dict(quotas.items())
    if not isinstance(quotas, Mapping | None):
        raise ValueError(
            'quotas must be "proportional" or map groups to counts, shares or (least, most) pairs; '
            f"got {quotas!r}"
        )
    known = set(map(str, groups))
    stated = {}
    shares = {}
    for label, quota in (quotas or {}).items():
        group = checked_group(label)
        if str(group) not in known:
            raise ValueError(
                f"there is a quota for group {group!r}, but no point is in it; "
                f"the groups are {listed(map(repr, groups))}"
            )
        if str(group) in stated:
            raise ValueError(f"group {group!r} has two quotas, as a string and as an integer")
        stated[str(group)] = _checked_quota(f"the quota of group {group!r}", quota, k)
        if _is_share(quota):
            shares[str(group)] = _fraction(quota)
    has_points = {str(group) for group, size in zip(groups, sizes, strict=True) if size}
    _check_total(list(shares.values()), k, covers_all=has_points <= set(shares))
    return [stated.get(str(group), (0, k)) for group in groups]


def _check_total(shares: list[Fraction], k: int, covers_all: bool) -> None:
    """Shares round to seats either way, which could hide a total that is impossible."""
    excess = sum(shares, Fraction(0)) - 1
    if abs(excess) > len(shares) * _SHARE_ROUNDING and (excess > 0 or covers_all):
        fault = "more than 100%" if excess > 0 else "but no group is left to take the rest"
        message = f"the shares add up to {float(100 * sum(shares)):g}%, {fault}"
        raise InfeasibleQuotasError(message, math.ceil(k * abs(excess)))


def _checked_quota(name: str, quota: Any, k: int) -> tuple[int, int]:
    if isinstance(quota, np.ndarray):
        quota = quota.tolist()
    if not isinstance(quota, tuple | list):
        seats = _seats(name, quota, k)
        return math.floor(seats), math.ceil(seats)
    if len(quota) != 2:
        raise ValueError(f"{name} must be a count or a (least, most) pair; got {quota!r}")
    least = 0 if quota[0] is None else math.ceil(_seats(f"the least in {name}", quota[0], k))
    if quota[1] is None or (_is_share(quota[1]) and quota[1] == 1):
        return least, k
    most = math.floor(_seats(f"the most in {name}", quota[1], k))
    if most < least:
        raise ValueError(
            f"the most in {name} must allow at least {least} of the {k} centres; got {quota!r}"
        )
    return least, most


def _is_share(quota: object) -> bool:
    return isinstance(quota, float | np.floating)


def _fraction(share: object) -> Fraction:
    """A share counts as the simple fraction that it shows."""
    return Fraction(str(share)).limit_denominator(_FINEST_SHARE)


def _seats(name: str, quota: Any, k: int) -> Fraction:
    """Unless it ends a range, 1.0 could be one centre or all."""
    if not _is_share(quota):
        return Fraction(checked_count(name, quota, 0))
    if not 0 <= quota < 1:
        advice = f". For all the centres, give the count {k}" * bool(quota == 1)
        raise ValueError(
            f"{name} must be an integer, or a share from 0 to below 1; got {quota}{advice}"
        )
    return k * _fraction(quota)


def _check_feasible(
    groups: Sequence[Group], sizes: list[int], least: list[int], most: list[int], k: int
) -> None:
    for group, size, low in zip(groups, sizes, least, strict=True):
        if low > size:
            message = f"group {group!r} needs {low} of its points as centres but has {size}"
            raise InfeasibleQuotasError(f"{message}: {low - size} short", low - size, group)
    if (shortfall := sum(least) - k) > 0:
        needs = listed(f"{g!r} {low}" for g, low in zip(groups, least, strict=True) if low)
        message = f"the quotas need {sum(least)} centres ({needs}) but k is {k}"
        raise InfeasibleQuotasError(f"{message}: {shortfall} short", shortfall)
    if (shortfall := k - sum(most)) > 0:
        limits = listed(f"{g!r} {high}" for g, high in zip(groups, most, strict=True))
        message = f"k is {k} but the quotas and group sizes allow {sum(most)} ({limits})"
        raise InfeasibleQuotasError(f"{message}: {shortfall} short", shortfall)


def listed(items: Iterable[str]) -> str:
    names = list(items)
    rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest
