"""Reads the positions of events, and lets a stream's first points decide its metric."""

import numpy as np
from pydantic import ValidationError

from kcenter.arrays import Coords, Floats, Ints, Mask
from kcenter.metrics import MetricName, position_faults
from kcenter_service.config.limits import MAX_DIMENSION
from kcenter_service.config.stream import StreamSettings, explain
from kcenter_service.events.schema import Faults
from kcenter_service.events.table import EventTable

_SLICE_NUMBERS = 1 << 21
_FLOAT32_RANGE = 1e12
_LON_LAT = -1  # the `coords_length` of an event that has no coords


def rows_at_a_time(dimension: int | None) -> int:
    """Even a short event takes a whole row of coordinates, so only so many are laid out at once."""
    return _SLICE_NUMBERS // (dimension or 1)


def _copy_coords(numbers: Coords, starts: Ints, rows: Mask, points: Floats) -> None:
    """Into some rows of the points, from where each event's numbers start."""
    count = np.count_nonzero(rows)
    if not count:
        return
    dimension = points.shape[1]
    shape = len(numbers) - dimension + 1, dimension
    # Row i of this view is the numbers from i on. `sliding_window_view` is slow to make it.
    windows = np.ndarray(shape, numbers.dtype, numbers, strides=2 * numbers.strides)
    if count == len(points):
        points[:] = windows[starts]
    else:
        points[rows] = windows[starts[rows]]


def read_positions(
    events: EventTable, inserts: Mask, metric: MetricName, dimension: int, faults: Faults
) -> Floats:
    """Events that are not inserts get a position that is valid, and means nothing."""
    points = np.ones((len(events), dimension))
    listed = mapped = np.zeros(len(events), bool)
    if "coords_length" in events:
        lengths = events["coords_length"]
        listed = inserts & (lengths >= 0)
        fitting = inserts & (lengths == dimension)
        for length in sorted(set(lengths[listed & ~fitting].tolist())):
            reason = f"has {length} numbers; the stream has {dimension}"
            faults.add_where(listed & (lengths == length), "coords", reason)
        _copy_coords(events.coords, events["coords_start"], fitting, points)
    if "lon" in events or "lat" in events:
        has_lon = inserts & ~np.isnan(events["lon"])
        has_lat = inserts & ~np.isnan(events["lat"])
        faults.add_where(has_lon & ~has_lat, "lat", "is missing, but lon is given")
        faults.add_where(has_lat & ~has_lon, "lon", "is missing, but lat is given")
        mapped = has_lon & has_lat
        faults.add_where(mapped & listed, "coords", "give either coords, or lon and lat")
        if dimension == 2:
            np.copyto(points[:, 0], events["lon"], where=mapped)
            np.copyto(points[:, 1], events["lat"], where=mapped)
        else:
            faults.add_where(mapped, "lon", f"the stream has {dimension} coordinates; send coords")
    faults.add_where(
        inserts & ~listed & ~mapped, "coords", "give coords or embedding, or lon and lat"
    )
    for rows, rule in position_faults(metric, points):
        faults.add_where(rows & listed, "coords", rule)
        if metric == "haversine" and dimension == 2 and not rule.startswith("longitude"):
            faults.add_where(rows & (np.abs(points[:, 1]) > 90), "lat", rule)
        faults.add_where(rows, "lon", rule)
    return points


def check_float32_range(points: Floats, faults: Faults) -> None:
    """One point beyond it would make the model hold all the others as float64."""
    largest = np.abs(points).max(axis=1)
    faults.add_where(
        (largest > _FLOAT32_RANGE) | ((largest > 0) & (largest < 1 / _FLOAT32_RANGE)),
        "coords",
        "its largest number must be from 1e-12 to 1e12 in size; scale it, or use precision float64",
    )


def infer_shape(
    events: EventTable, inserts: Mask, settings: StreamSettings, faults: Faults
) -> StreamSettings:
    """Fill in the metric and dimension that most valid inserts of one record of the log have.

    That is the first record with any, so the result does not depend on how the log is batched. A
    stray event among good ones thus decides nothing, even if it comes first.
    """
    candidates = inserts.copy()
    candidates[list(faults)] = False
    for log_offset in np.unique(events["log_offset"][candidates]).tolist():
        voters = np.flatnonzero(candidates & (events["log_offset"] == log_offset))
        lengths = events["coords_length"][voters]
        votes: dict[tuple[MetricName, int], int] = {}
        alone = Faults()  # the faults that events have by their own shape
        for length in dict.fromkeys(lengths.tolist()):
            metric = settings.metric or ("haversine" if length == _LON_LAT else "euclidean")
            dimension = settings.dimension or (2 if length == _LON_LAT else length)
            rows = voters[lengths == length]
            own = _faults_under(events.take(rows), metric, dimension, settings)
            alone.update({int(rows[index]): fault for index, fault in own.items()})
            votes[metric, dimension] = votes.get((metric, dimension), 0) + len(rows) - len(own)
        metric, dimension = max(votes, key=votes.__getitem__)
        if votes[metric, dimension]:
            return settings.updated({"metric": metric, "dimension": dimension})
        faults.update(alone)
    return settings


def _faults_under(
    events: EventTable, metric: MetricName, dimension: int, settings: StreamSettings
) -> Faults:
    faults = Faults()
    everything = np.ones(len(events), bool)
    if 1 <= dimension <= MAX_DIMENSION:
        read_positions(events, everything, metric, dimension, faults)
        try:
            settings.updated({"metric": metric, "dimension": dimension})
        except ValidationError as error:
            faults.add_where(everything, "coords", f"does not suit the stream's {explain(error)}")
    else:
        faults.add_where(everything, "coords", f"must have from 1 to {MAX_DIMENSION} numbers")
    return faults
