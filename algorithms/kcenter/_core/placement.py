"""Where a model's centres may stand, and the fixed centres that serve beside them."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from kcenter.arrays import AnyArray, Floats, Ids
from kcenter.inputs import aligned, checked_ids, checked_payloads, checked_points
from kcenter.metrics import Metric

PlacementName = Literal["points", "anywhere", "sites"]
METRICS_FOR_ANYWHERE = ("euclidean", "manhattan", "haversine")
LARGEST_SLACK = 10.0
_PLACE_BYTES = 150  # its id and payload, about


@dataclass(frozen=True, eq=False)
class Places:
    """Sites or fixed centres with names. Without `ids` they are numbered from 0.

    An id and a payload come back with their place in every answer that has it.
    """

    coords: ArrayLike
    ids: Ids | None = None
    payloads: Sequence[object] | None = None


@dataclass(frozen=True, eq=False)
class CheckedPlaces:
    """A model's own copy of some places, with the vectors that kernels measure."""

    coords: Floats
    vectors: Floats
    ids: AnyArray
    payloads: list[object]

    def __len__(self) -> int:
        return len(self.coords)

    def distinct(self) -> CheckedPlaces:
        """Of several at one position, only the first."""
        _, firsts = np.unique(self.vectors + 0.0, axis=0, return_index=True)  # -0.0 becomes 0.0
        if len(firsts) == len(self):
            return self
        firsts.sort()
        payloads = [self.payloads[row] for row in firsts.tolist()]
        return CheckedPlaces(self.coords[firsts], self.vectors[firsts], self.ids[firsts], payloads)

    @property
    def nbytes(self) -> int:
        return self.coords.nbytes + self.vectors.nbytes + _PLACE_BYTES * len(self)


NO_PLACES = CheckedPlaces(np.empty((0, 0)), np.empty((0, 0)), np.empty(0, np.int64), [])


def checked_places(
    name: str, given: Places | ArrayLike | None, metric: Metric, dimension: int | None
) -> CheckedPlaces:
    """`name` is the argument's, for messages."""
    if given is None:
        return NO_PLACES
    places = given if isinstance(given, Places) else Places(given)
    try:
        coords = checked_points(places.coords, metric, dimension).copy()
        count = len(coords)
        columns = {"ids": places.ids, "payloads": places.payloads}
        given_ids, given_payloads = aligned(places.coords, columns)
        ids = np.arange(count) if given_ids is None else checked_ids(given_ids, count)
        payloads = checked_payloads(given_payloads, count) or [None] * count
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if not count:
        return NO_PLACES
    seen: set[str] = set()
    for id in map(str, ids):
        if id in seen:
            raise ValueError(f"{name}: the id {id!r} comes twice")
        seen.add(id)
    ids = np.array(ids, object if isinstance(ids, list) else np.int64)
    return CheckedPlaces(coords, metric.vectors(coords), ids, payloads)


@dataclass(frozen=True, eq=False)
class Placement:
    """The rules for a model's centres.

    `slack` is the share by which the radius may exceed the best known one before a centre moves.
    """

    name: PlacementName = "points"
    slack: float = 0.0
    sites: CheckedPlaces = NO_PLACES
    fixed: CheckedPlaces = NO_PLACES

    @property
    def stays_put(self) -> bool:
        """Whether a centre can stay where it is when the points around it go."""
        return self.name != "points"

    @property
    def dimension(self) -> int | None:
        """That of its sites and fixed centres, if it has any."""
        return self.sites.coords.shape[1] or self.fixed.coords.shape[1] or None

    @property
    def nbytes(self) -> int:
        return self.sites.nbytes + self.fixed.nbytes

    def check(self, metric: Metric) -> None:
        if self.name not in get_args(PlacementName):
            names = ", ".join(get_args(PlacementName))
            raise ValueError(f"placement must be one of {names}; got {self.name!r}")
        if self.name == "anywhere" and metric.name not in METRICS_FOR_ANYWHERE:
            names = ", ".join(METRICS_FOR_ANYWHERE)
            raise ValueError(f'placement="anywhere" needs one of the metrics {names}')
        if self.name == "sites" and not self.sites:
            raise ValueError('placement="sites" needs at least one site')
        if self.name != "sites" and self.sites:
            raise ValueError(f'sites need placement="sites", not "{self.name}"')
        slack = self.slack
        if not isinstance(slack, numbers.Real) or not 0 <= slack <= LARGEST_SLACK:
            raise ValueError(f"slack must be from 0 to {LARGEST_SLACK:g}; got {slack!r}")
        if slack and not self.stays_put:
            raise ValueError('slack needs placement="anywhere" or sites; a point cannot stay put')


ON_POINTS = Placement()
