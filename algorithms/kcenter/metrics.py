"""The metrics: which positions they accept, and how compiled kernels measure them.

A point's *coords* are its position as the caller gave it, and its *vector* is the form that
kernels measure. Kernels compare *separations*, which rise with the distance but are cheaper to
compute: for `euclidean`, the squared distance. A variable named `gap` holds a separation.

`haversine` and `cosine` work on unit vectors. Guesses and bounds stay in arc units, where the
triangle inequality is tight, and only comparisons use chords.
"""

import math
from collections.abc import Iterator
from typing import Any, Literal, get_args

import numpy as np

from kcenter._distance import float32
from kcenter._distance.callback import Callback, DistanceFunction
from kcenter._distance.distance import LEAST_EMBEDDING_DIMENSION as LEAST_EMBEDDING_DIMENSION
from kcenter._distance.distance import MANHATTAN, SQUARED, SQUARED_FLOAT32, separation
from kcenter._distance.interruption import Interruption
from kcenter._distance.scan import assign_rows, fill_table, new_tile
from kcenter.arrays import Coords, Floats, Ints, Mask
from kcenter.compiled import for_kernels, kernel

MetricName = Literal["euclidean", "manhattan", "haversine", "cosine"]

EARTH_RADIUS_M = 6_371_008.8
LARGEST_COORDINATE = 1e150  # its square, summed over millions of axes, is still finite
ROUNDING_MARGIN = 1e-12  # bounds are widened by this share, to cover rounding in a distance

_LARGEST_LATITUDE = 90
_LEAST_LONGITUDE = -180
_LARGEST_LONGITUDE = 360  # some data counts eastwards from 0 to 360
_SHOWN_COORDINATES = 4
_ARC_UNIT = {"haversine": EARTH_RADIUS_M, "cosine": 1.0}


@kernel
def _all_within(numbers: Coords, limit: float) -> bool:
    within = True
    for i in range(len(numbers)):
        within &= abs(numbers[i]) <= limit
    return within


@kernel
def _all_on_globe(points: Coords) -> bool:
    on_globe = True
    for row in range(len(points)):
        on_globe &= points[row, 0] >= _LEAST_LONGITUDE
        on_globe &= points[row, 0] <= _LARGEST_LONGITUDE
        on_globe &= abs(points[row, 1]) <= _LARGEST_LATITUDE
    return on_globe


def _globe_faults(points: Coords) -> Iterator[tuple[Mask, str]]:
    beyond = np.abs(points[:, 1]) > _LARGEST_LATITUDE
    if beyond.any():
        rule = f"latitude must be within ±{_LARGEST_LATITUDE} (the order is longitude, latitude)"
        yield beyond, rule
    beyond = (points[:, 0] < _LEAST_LONGITUDE) | (points[:, 0] > _LARGEST_LONGITUDE)
    if beyond.any():
        yield beyond, f"longitude must be from {_LEAST_LONGITUDE} to {_LARGEST_LONGITUDE}"


def position_faults(name: str | None, points: Coords) -> Iterator[tuple[Mask, str]]:
    """For each rule of the metric that some rows break: those rows, and the rule."""
    points = for_kernels(points, points.dtype)
    if not _all_within(points.ravel(), np.float64(LARGEST_COORDINATE)):
        within = np.abs(points) <= np.float64(LARGEST_COORDINATE)
        yield np.logical_not(within.all(axis=1)), "coordinates must be finite and within ±1e150"
    if name == "haversine" and points.shape[1] != 2:
        yield np.ones(len(points), bool), "haversine needs two coordinates: longitude, latitude"
    elif name == "haversine" and not _all_on_globe(points):
        yield from _globe_faults(points)
    elif name == "cosine" and not points[:, :1].all():  # the first axis settles nearly every batch
        zero = np.logical_not(points.any(axis=1))
        if zero.any():
            yield zero, "a zero vector has no direction, so no cosine distance"


def _describe(points: Coords, row: int) -> str:
    """Of a long vector, only the number that is most likely at fault."""
    if points.shape[1] <= _SHOWN_COORDINATES:
        return f"points[{row}] is {points[row]}"
    column = np.abs(points[row]).argmax()  # NaN counts as the largest
    return f"points[{row}, {column}] is {points[row, column]}"


@kernel
def _place_on_globe(points: Floats, vectors: Floats) -> None:
    for row in range(len(points)):
        lon = points[row, 0]
        lat = points[row, 1]
        # One place must give one vector, or the date line and the poles would count twice.
        if not -180 <= lon < 180:
            lon = (lon + 180) % 360 - 180
        ring = 0.0 if abs(lat) == 90 else math.cos(math.radians(lat))
        vectors[row, 0] = ring * math.cos(math.radians(lon))
        vectors[row, 1] = ring * math.sin(math.radians(lon))
        vectors[row, 2] = math.sin(math.radians(lat))


@kernel
def _separate_pairs(metric: int, first: Floats, second: Floats, gaps: Floats) -> None:
    for i in range(len(first)):
        gaps[i] = separation(metric, first, i, second, i)


class Metric:
    """A metric by name, or a function of two vectors that obeys the triangle inequality.

    A kernel cannot raise, so call it inside `with metric as code:`. The `code` tells the kernel
    which metric to use, and leaving the block calls `raise_failure`.
    """

    def __init__(self, choice: MetricName | DistanceFunction) -> None:
        self.choice = choice
        self.interruption = Interruption()
        self.name: str | None = None
        self._callback: Callback | None = None
        if callable(choice):
            self._callback = Callback(choice)
            self.code = self._callback.address
        elif choice in get_args(MetricName):
            self.name = choice
            self.code = MANHATTAN if choice == "manhattan" else SQUARED
        else:
            names = ", ".join(get_args(MetricName))
            raise ValueError(f"metric must be one of {names}, or a function; got {choice!r}")
        self._arc_unit = _ARC_UNIT.get(self.name or "")
        self._is_squared = self.code == SQUARED

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy needs a callback of its own: an address means nothing in another process."""
        return Metric, (self.choice,), {"interruption": self.interruption}

    @property
    def spherical(self) -> bool:
        return self._arc_unit is not None

    @property
    def loses_coords(self) -> bool:
        """Whether `coords` can only come close to the points that `vectors` was given."""
        return self.spherical

    @property
    def plain(self) -> Metric:
        """The same metric, with float64 vectors. Only a `Float32Metric` differs from its own."""
        return self

    def for_another_thread(self) -> Metric:
        """The same metric, with an interruption and a callback of its own."""
        return Metric(self.choice)

    def axis_count(self, dimension: int) -> int:
        """The length of the vectors of such points."""
        return 3 if self.name == "haversine" else dimension

    def check(self, points: Coords) -> None:
        for rows, rule in position_faults(self.name, points):
            row = int(rows.argmax())
            raise ValueError(f"{_describe(points, row)}, but {rule}")

    def vectors(self, points: Coords) -> Floats:
        """The form of checked points that kernels measure."""
        vectors = points = points.astype(np.float64, copy=False)
        if self.name == "haversine":
            vectors = np.empty((len(points), 3))
            _place_on_globe(points, vectors)
        elif self.name == "cosine":
            # Scaling first keeps the squares of a tiny vector from vanishing.
            vectors = points / np.abs(points).max(axis=1, keepdims=True)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def write_vectors(self, points: Coords, target: Floats) -> None:
        target[:] = self.vectors(points)

    def coords(self, vectors: Floats) -> Floats:
        """Points that have these vectors, but for rounding."""
        if self.name != "haversine":
            return vectors
        x, y, z = vectors.T
        coords = np.empty((len(vectors), 2))
        coords[:, 0] = np.degrees(np.arctan2(y, x))
        coords[:, 1] = np.degrees(np.arctan2(z, np.hypot(x, y)))
        return coords

    def distances(self, vectors: Floats, others: Floats) -> Floats:
        """A row for each of the vectors, with its distance to each of the others."""
        gaps = np.empty((len(vectors), len(others)))
        with self as code:
            fill_table(code, vectors, others, gaps)
        return self.distance(gaps)

    def paired_distances(self, points: Floats, others: Floats) -> Floats:
        """From each point to the other in its row."""
        gaps = np.empty(len(points))
        with self as code:
            _separate_pairs(code, self.vectors(points), self.vectors(others), gaps)
        return self.distance(gaps)

    def separation(self, distance: float) -> float:
        """Convert a distance to what kernels compare. `distance` converts back."""
        if self._arc_unit is not None:
            arc = distance / self._arc_unit
            # An arc of π reaches everything, though longer arcs have shorter chords.
            return math.inf if arc >= math.pi else (2 * math.sin(arc / 2)) ** 2
        return distance * distance if self._is_squared else distance

    def distance[Separation: (float, Floats)](self, separation: Separation) -> Separation:
        if isinstance(separation, float):  # for one number, NumPy takes ten times as long
            length = math.sqrt(separation) if self._is_squared else float(separation)
            unit = self._arc_unit
            return length if unit is None else 2 * unit * math.asin(min(length / 2, 1))
        lengths = np.sqrt(separation) if self._is_squared else separation
        if self._arc_unit is None:
            return lengths
        return 2 * self._arc_unit * np.arcsin(np.minimum(lengths / 2, 1))

    def raise_failure(self) -> None:
        """Raise if a kernel's results are worthless: it was stopped, or a user's metric failed."""
        if self._callback is not None:
            self._callback.raise_failure()
        self.interruption.raise_if_requested()

    def __enter__(self) -> int:
        return self.code

    def __exit__(self, *_: object) -> None:
        self.raise_failure()

    def assign(self, centers: Floats, points: Floats) -> tuple[Ints, Floats]:
        """For each point, the position of its nearest centre and the distance to it."""
        return self.nearest(self.vectors(centers), self.vectors(points))

    def nearest(self, centers: Floats, vectors: Floats) -> tuple[Ints, Floats]:
        """`assign` for vectors."""
        rows = np.arange(len(vectors), dtype=np.int32)
        gaps = np.empty(len(vectors))
        labels = np.empty_like(rows)
        with self as code:
            assign_rows(code, centers, vectors, rows, new_tile(len(rows)), labels, gaps)
        return labels.astype(np.int64), self.distance(gaps)


class Float32Metric(Metric):
    """`euclidean` or `cosine`, with vectors that are the points' own float32 coordinates.

    The distances are those of the plain metric. `_distance/float32.py` has the layout. It packs
    two coordinates into an entry, so a vector does not show whether `dimension` is odd or even.
    """

    def __init__(self, plain: Metric, dimension: int) -> None:
        super().__init__(plain.choice)
        self.code = SQUARED_FLOAT32
        self.interruption = plain.interruption
        self._plain = plain
        self.dimension = dimension

    def __reduce__(self) -> tuple[Any, ...]:
        return Float32Metric, (self.plain, self.dimension)

    @staticmethod
    def suits(name: str | None, dimension: int) -> bool:
        """Whether points of this metric and dimension may be held as float32."""
        return name in ("euclidean", "cosine") and dimension >= LEAST_EMBEDDING_DIMENSION

    @property
    def loses_coords(self) -> bool:
        return False

    @property
    def plain(self) -> Metric:
        return self._plain

    def for_another_thread(self) -> Float32Metric:
        return Float32Metric(self.plain.for_another_thread(), self.dimension)

    def axis_count(self, dimension: int) -> int:
        return float32.axis_count(dimension)

    def vectors(self, points: Coords) -> Floats:
        """The points must be exact as float32, and neither too long nor too short for it."""
        vectors = np.empty((len(points), self.axis_count(self.dimension)))
        self.write_vectors(points, vectors)
        return vectors

    def write_vectors(self, points: Coords, target: Floats) -> None:
        float32.fill_vectors(for_kernels(points, np.float32), self.spherical, target)

    def coords(self, vectors: Floats) -> Floats:
        return float32.coordinates(vectors, self.dimension).astype(np.float64)
