"""Loads the kernels before the first request, compiling them if this is the first start."""

import logging

from kcenter import DynamicKCenter
from kcenter.compiled import on_first_compilation

logger = logging.getLogger(__name__)


def warm_up() -> None:
    notice = "compiling the clustering kernels; this happens once and takes some seconds"
    with on_first_compilation(lambda: logger.info(notice)):
        model = DynamicKCenter(k=2, metric="haversine")
        for now in range(8):
            model.insert(
                [[lon, now] for lon in range(100)], now + 5, [f"{now}:{n}" for n in range(100)]
            )
            model.advance(now)
            model.assign([[0, 0]])
        model.get(0)
