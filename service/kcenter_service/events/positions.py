"""Reads the positions of events, and lets a stream's first point decide its metric."""

from itertools import chain

import numpy as np

from kcenter.arrays import Floats, Mask
from kcenter.metrics import MetricName, position_faults
from kcenter_service.events.faults import Faults
from kcenter_service.events.schema import MAX_DIMENSION, Event
from kcenter_service.events.settings import StreamSettings
from kcenter_service.events.times import floats


def read_positions(
    events: list[Event], inserts: Mask, metric: MetricName, dimension: int, faults: Faults
) -> Floats:
    """Events that are not inserts get a position that is valid, and means nothing."""
    points = np.ones((len(events), dimension))
    coords = [event.coords for event in events]
    lon, lat = [event.lon for event in events], [event.lat for event in events]
    listed = mapped = np.zeros(len(events), bool)
    if coords.count(None) < len(events):
        lengths = np.array([-1 if values is None else len(values) for values in coords])
        listed, fitting = inserts & (lengths >= 0), inserts & (lengths == dimension)
        for index in np.flatnonzero(listed & ~fitting).tolist():
            faults.add(index, "coords", f"has {lengths[index]} numbers; the stream has {dimension}")
        chosen = coords if fitting.all() else [coords[i] for i in np.flatnonzero(fitting).tolist()]
        numbers = np.fromiter(chain.from_iterable(filter(None, chosen)), np.float64)
        points[fitting] = numbers.reshape(-1, dimension)
    if lon[0] is not None or lon.count(None) + lat.count(None) < 2 * len(events):
        pairs = np.column_stack((floats(lon), floats(lat)))
        has_lon, has_lat = inserts & ~np.isnan(pairs.T)
        faults.add_where(has_lon & ~has_lat, "lat", "is missing, but lon is given")
        faults.add_where(has_lat & ~has_lon, "lon", "is missing, but lat is given")
        mapped = has_lon & has_lat
        faults.add_where(mapped & listed, "coords", "give either coords, or lon and lat")
        if dimension == 2:
            np.copyto(points, pairs, where=mapped[:, None])
        else:
            faults.add_where(mapped, "lon", f"the stream has {dimension} coordinates; send coords")
    faults.add_where(inserts & ~listed & ~mapped, "coords", "give coords, or lon and lat")
    for rows, rule in position_faults(metric, points):
        faults.add_where(rows & listed, "coords", rule)
        faults.add_where(rows, "lat" if "latitude" in rule else "lon", rule)
    return points


def infer_shape(
    events: list[Event], inserts: Mask, settings: StreamSettings, faults: Faults
) -> StreamSettings:
    """Fill in metric and dimension from the first insert that is valid by its own.

    The inserts before it keep the faults that they have alone, so that the result is the same
    however the log is cut into batches.
    """
    for index in np.flatnonzero(inserts).tolist():
        if index in faults:
            continue
        coords, alone = events[index].coords, Faults()
        metric = settings.metric or ("haversine" if coords is None else "euclidean")
        dimension = settings.dimension or (2 if coords is None else len(coords))
        if 1 <= dimension <= MAX_DIMENSION:
            read_positions([events[index]], np.ones(1, bool), metric, dimension, alone)
        else:
            alone.add(0, "coords", f"must have from 1 to {MAX_DIMENSION} numbers")
        if not alone:
            return settings.updated({"metric": metric, "dimension": dimension})
        faults[index] = alone[0]
    return settings
