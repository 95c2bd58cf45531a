"""Loads the kernels before the first request, compiling them if this is the first start."""

import logging

import numpy as np

from kcenter.compiled import on_first_compilation
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.schema import Event
from kcenter_service.events.table import EventTable
from kcenter_service.streams.stream import Present, Stream

logger = logging.getLogger(__name__)


def warm_up() -> None:
    notice = "compiling the clustering kernels; this happens once and takes up to a minute"
    with on_first_compilation(lambda: logger.info(notice)):
        full = Stream("full", StreamSettings(k=2))
        for stream in (full, Stream("compact", StreamSettings(k=2, mode="compact"))):
            for now in range(8):
                events = [Event(id=f"{now}:{lon}", lon=lon, lat=now, ttl=5) for lon in range(150)]
                table = EventTable.from_events([*events, Event("renew", id="0:0", ttl=9)])
                table["record_time"] = table["written_at"] = now
                stream.apply(table, now)
                stream.advance(Present(now, now, {}))
                stream.answer()
            Stream.restored("copy", stream.freeze()())
        model = full.full_model("warm up")
        assert model is not None
        model.assign(np.zeros((1, 2)))
        model.get(0)
        model.members(0)
        model.solution(effort=0.002)
        model.reconfigure(k=1, epsilon=1, outliers=1)
        model.solution()
