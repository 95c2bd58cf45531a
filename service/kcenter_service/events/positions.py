"""Reads the positions of events, and lets a stream's first point decide its metric."""

import numpy as np

from kcenter.arrays import Floats, Mask
from kcenter.metrics import MetricName, position_faults
from kcenter_service.config.limits import MAX_DIMENSION
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.columns import Events
from kcenter_service.events.faults import Faults


def read_positions(
    events: Events, inserts: Mask, metric: MetricName, dimension: int, faults: Faults
) -> Floats:
    """Events that are not inserts get a position that is valid, and means nothing."""
    points = np.ones((len(events), dimension))
    listed = mapped = np.zeros(len(events), bool)
    if (coords := events.coords()) is not None:
        lengths, numbers = coords
        listed, fitting = inserts & (lengths >= 0), inserts & (lengths == dimension)
        for index in np.flatnonzero(listed & ~fitting).tolist():
            faults.add(index, "coords", f"has {lengths[index]} numbers; the stream has {dimension}")
        if fitting.all():
            points[:] = numbers.reshape(-1, dimension)
        else:
            points[fitting] = numbers[fitting.repeat(lengths.clip(0))].reshape(-1, dimension)
    pair = events.numbers("lon"), events.numbers("lat")
    if pair[0] is not None or pair[1] is not None:
        has_lon, has_lat = (inserts & (False if x is None else ~np.isnan(x)) for x in pair)
        faults.add_where(has_lon & ~has_lat, "lat", "is missing, but lon is given")
        faults.add_where(has_lat & ~has_lon, "lon", "is missing, but lat is given")
        mapped = has_lon & has_lat
        faults.add_where(mapped & listed, "coords", "give either coords, or lon and lat")
        if dimension != 2:
            faults.add_where(mapped, "lon", f"the stream has {dimension} coordinates; send coords")
        for axis, values in enumerate(pair):
            if dimension == 2 and values is not None:
                np.copyto(points[:, axis], values, where=mapped)
    faults.add_where(inserts & ~listed & ~mapped, "coords", "give coords, or lon and lat")
    for rows, rule in position_faults(metric, points):
        faults.add_where(rows & listed, "coords", rule)
        faults.add_where(rows, "lat" if "latitude" in rule else "lon", rule)
    return points


def infer_shape(
    events: Events, inserts: Mask, settings: StreamSettings, faults: Faults
) -> StreamSettings:
    """Fill in metric and dimension from the first insert that is valid by its own.

    The inserts before it keep the faults that they have alone, so that the result is the same
    however the log is cut into batches.
    """
    for index in np.flatnonzero(inserts).tolist():
        if index in faults:
            continue
        event, alone = events.take(range(index, index + 1)), Faults()
        coords = event.coords()
        length = -1 if coords is None else int(coords.lengths[0])
        metric = settings.metric or ("haversine" if length < 0 else "euclidean")
        dimension = settings.dimension or (2 if length < 0 else length)
        if 1 <= dimension <= MAX_DIMENSION:
            read_positions(event, np.ones(1, bool), metric, dimension, alone)
        else:
            alone.add(0, "coords", f"must have from 1 to {MAX_DIMENSION} numbers")
        if not alone:
            return settings.updated({"metric": metric, "dimension": dimension})
        faults[index] = alone[0]
    return settings
