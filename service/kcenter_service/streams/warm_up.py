"""Loads the kernels before the first request, compiling them if this is the first start."""

import logging

from kcenter import CompactKCenter, DynamicKCenter
from kcenter.compiled import on_first_compilation

logger = logging.getLogger(__name__)


def warm_up() -> None:
    notice = "compiling the clustering kernels; this happens once and takes up to a minute"
    with on_first_compilation(lambda: logger.info(notice)):
        full = DynamicKCenter(k=2, metric="haversine")
        for model in (full, CompactKCenter(k=2, metric="manhattan")):
            for now in range(8):
                points = [[lon, now] for lon in range(150)]
                model.insert(points, now + 5, [f"{now}:{lon}" for lon, _ in points])
                model.advance(now)
                model.assign([[0, 0]])
        full.get(0)
        full.members(0)
        full.solution(effort=0.002)
        full.reconfigure(k=1, epsilon=1, outliers=1)
