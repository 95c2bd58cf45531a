"""A stream as a checkpoint stores it."""

from typing import Any

import msgspec
import numpy as np

from kcenter_service.events.places import StreamPlaces
from kcenter_service.events.validate import Clocks
from kcenter_service.packing import Arrays
from kcenter_service.streams.feed import SlotCenters


class StreamSnapshot(msgspec.Struct):
    """What a checkpoint holds of a stream. These names are the stored format."""

    settings: dict[str, Any]
    inferred: list[str] = []
    has_had_points: bool = False
    events: int = 0
    generation: str | None = None
    clocks: Clocks = {}
    slot_centers: SlotCenters | None = None
    arrays: Arrays | None = None  # the model's
    places: StreamPlaces = {}

    def has_dimension(self, dimension: int) -> bool:
        """Whether all the saved points do. A sketch has a `…/coords` array for each source."""
        return all(
            array.shape[1:] == (dimension,)
            for key, array in (self.arrays or {}).items()
            if key.rpartition("/")[2] == "coords"
        )

    @property
    def last_insert(self) -> float:
        """The record time of the newest saved point, or 0."""
        inserted_at = (self.arrays or {}).get("inserted_at", np.zeros(0))
        return float(inserted_at.max(initial=0))
