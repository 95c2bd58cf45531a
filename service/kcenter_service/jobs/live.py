"""A stream's live points, as the input of a job or a plan."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcenter.partitioned import LivePoints
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.places import PlaceChanges, StreamPlaces, changed
from kcenter_service.jobs.data import Data
from kcenter_service.jobs.solve import Solve
from kcenter_service.streams.stream import Stream


class FrozenStream(NamedTuple):
    """A stream as it was at one moment. It is quick to take, and any thread may read it."""

    settings: StreamSettings
    places: StreamPlaces
    as_of: float | None  # None until it has had points
    offsets: dict[int, int]
    live_points: int
    gather: Callable[[], LivePoints] | None

    @classmethod
    def of(cls, stream: Stream, purpose: str) -> FrozenStream:
        model = stream.full_model(purpose)
        if model is None or not stream.has_had_points:
            return cls(stream.settings, stream.places, None, stream.offsets, 0, None)
        points = len(model), model.freeze_live()
        return cls(stream.settings, stream.places, model.now, stream.offsets, *points)

    def data(self, at: float = -math.inf) -> Data:
        """The points that will still be live at that time."""
        if self.gather is None:
            return Data()
        live = self.gather()
        rows = np.flatnonzero(live.expires_at > at)
        groups = [live.groups[row] for row in rows.tolist()]
        payloads = [live.payloads[row] for row in rows.tolist()] if any(live.payloads) else None
        ids = live.ids[rows].tolist()
        data = Data(live.coords[rows], ids=ids, groups=groups, payloads=payloads)
        data.angle_error = self.settings.rounding_error or None
        return data

    def fill_in(self, task: Solve, given: PlaceChanges) -> StreamPlaces:
        """Give the task the stream's settings where it has none, and return its places."""
        own = dict(self.places)
        if task.placement in ("points", "anywhere"):
            own.pop("sites", None)
        places = changed(own, given)
        if task.placement is None and "sites" not in places:
            task.placement = self.settings.placement
        if task.outliers is None:
            task.outliers = self.settings.outliers
        task.metric = task.metric or self.settings.metric
        return places
