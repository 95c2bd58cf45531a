"""Quotas on several attributes at once: finds seats that meet them all, or says which clash.

The points that agree in every attribute form a cell. Quotas limit only the *margins*, the sums of
cells by group, so no cell is rounded on its own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from kcenter._cover.budget import UNLIMITED, OutOfTime
from kcenter._cover.cells import Cells, seat
from kcenter._cover.problem import Limits
from kcenter._fair.attributes import Attribute
from kcenter._fair.quotas import InfeasibleQuotasError, Quotas, listed
from kcenter.arrays import Ints, Mask

_LOOSENED = "no points fit every attribute's proportions, so groups may miss their share by a seat"


def cell_quotas(seats: Ints) -> Quotas:
    return Quotas(int(seats.sum()), tuple(range(len(seats))), seats, seats, ())


def side_constraints(attributes: Sequence[Attribute]) -> Limits:
    """The quotas with a row for each point, but for those that any k points meet."""
    members = []
    bounds = []
    for attribute in attributes:
        quotas = attribute.quotas
        binding = attribute.binding
        count = len(attribute.codes)
        entries = np.ones(count), (np.arange(count), attribute.codes)
        members.append(csr_array(entries, (count, len(quotas.groups)))[:, binding])
        bounds.append([quotas.least[binding], quotas.most[binding]])
    least, most = np.concatenate(bounds, axis=1, dtype=np.float64)
    return Limits(csr_array(hstack(members)), least, most)


def joint_margins(attributes: list[Attribute]) -> tuple[list[Attribute], Cells, Ints]:
    """The attributes with the quotas that apply, their cells, and seats that meet the quotas."""
    for attempt in _attempts(attributes):
        cells = _cells(attempt)
        try:
            seating = seat(cells, UNLIMITED)
        except OutOfTime:
            is_refuted = False
            continue
        if seating is not None:
            return attempt, cells, seating.seats
        is_refuted = True
    if is_refuted:
        raise _clash(attempt, cells)
    raise ValueError(
        "the quotas are too tight to tell whether any points meet them all; give some a range"
    )


def _attempts(attributes: list[Attribute]) -> Iterator[list[Attribute]]:
    """The quotas as they are. Then proportional ones are rounded either way, then one seat off."""
    yield attributes
    if any(attribute.is_proportional for attribute in attributes):
        for reach in (0, 1):
            yield [_loosened(a, reach) if a.is_proportional else a for a in attributes]


def _loosened(attribute: Attribute, reach: int) -> Attribute:
    """A share that is a whole number of seats may be missed by `reach`."""
    quotas = attribute.quotas
    sizes = attribute.sizes
    floor, remainder = np.divmod(quotas.k * sizes, len(attribute.codes))
    least = np.maximum(np.where(remainder > 0, floor, floor - reach), 0)
    most = np.minimum(np.where(remainder > 0, floor + 1, floor + reach), sizes.clip(max=quotas.k))
    least = np.minimum(least, quotas.least)
    most = np.maximum(most, quotas.most)
    if (least == quotas.least).all() and (most == quotas.most).all():
        return attribute
    notes = (*quotas.notes, _LOOSENED)
    return attribute._replace(quotas=replace(quotas, least=least, most=most, notes=notes))


def _cells(attributes: list[Attribute]) -> Cells:
    of_point = np.zeros(len(attributes[0].codes), np.int64)
    for attribute in attributes:
        # Groups that have no quota count alike.
        is_limited = np.isin(attribute.codes, attribute.binding)
        codes = np.where(is_limited, attribute.codes + 1, 0)
        keys = of_point * (len(attribute.quotas.groups) + 1) + codes
        _, firsts, of_point = np.unique(keys, return_index=True, return_inverse=True)
    limits = side_constraints(attributes)
    limits = limits._replace(matrix=limits.matrix[firsts])
    return Cells(attributes[0].quotas.k, of_point.astype(np.int32), np.bincount(of_point), limits)


def _clash(attributes: list[Attribute], cells: Cells) -> InfeasibleQuotasError:
    """Names quotas that fail together, though they would not without any one of them."""
    limits = cells.limits
    owners = [(attribute, int(at)) for attribute in attributes for at in attribute.binding]

    def fails(kept: Mask) -> bool:
        """`kept` has an entry for each least, and then one for each most."""
        leasts, mosts = kept.reshape(2, -1)
        least = np.where(leasts, limits.least, 0)
        most = np.where(mosts, limits.most, cells.k)
        try:
            return (
                seat(cells._replace(limits=Limits(limits.matrix, least, most)), UNLIMITED) is None
            )
        except OutOfTime:
            return False

    kept = np.ones(2 * len(owners), bool)
    # Quotas that ask for centres are the easier to understand, so they are the last to go.
    _drop_needless(kept, np.arange(len(kept))[::-1], fails)
    leasts, mosts = kept.reshape(2, -1)
    rules = []
    clash = []
    for row in np.flatnonzero(leasts | mosts).tolist():
        attribute, at = owners[row]
        least = f"at least {limits.least[row]:.0f}" * bool(leasts[row])
        most = f"at most {limits.most[row]:.0f}" * bool(mosts[row])
        rules.append(f"{attribute.title(at)} {' and '.join(filter(None, (least, most)))}")
        clash.append((attribute.name, attribute.quotas.groups[at]))
    error = InfeasibleQuotasError(
        f"no {cells.k} points meet these quotas together: {listed(rules)}"
    )
    error.clash = clash
    return error


def _drop_needless(kept: Mask, suspects: Ints, fails: Callable[[Mask], bool]) -> None:
    """Drop all the suspects if the rest still fails, or else try each half of them."""
    kept[suspects] = False
    if not fails(kept):
        kept[suspects] = True
        if len(suspects) > 1:
            for half in np.array_split(suspects, 2):
                _drop_needless(kept, half, fails)
