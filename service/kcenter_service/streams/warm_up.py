"""Loads the kernels before the first request, compiling them if this is the first start."""

import importlib
import logging
from typing import Any

import numpy as np

from kcenter.compiled import on_first_compilation
from kcenter.metrics import LEAST_EMBEDDING_DIMENSION
from kcenter.partitioned import PartitionedKCenter
from kcenter_service.config.stream import StreamSettings
from kcenter_service.events.places import PlaceList, StreamPlaces
from kcenter_service.events.schema import Event
from kcenter_service.events.table import EventTable
from kcenter_service.streams.clock import Present
from kcenter_service.streams.stream import Stream

logger = logging.getLogger(__name__)


def warm_up() -> None:
    notice = "compiling the clustering kernels; this happens once and takes a minute or two"
    with on_first_compilation(lambda: logger.info(notice)):
        importlib.import_module("scipy.optimize")  # for matching slots to new centres
        places = PlaceList.of("sites", [Event(lon=lon, lat=lon % 7) for lon in range(0, 150, 5)])
        depot = PlaceList.of("fixed", [Event(lon=0, lat=0)])
        _run({"mode": "compact"}, {})
        _question(_run({}, {}))
        _question(_run({"placement": "anywhere"}, {"fixed": depot}))
        _question(_run({}, {"sites": places}))
        _hold_embeddings()


def _run(settings: dict[str, Any], places: StreamPlaces) -> Stream:
    stream = Stream("warm-up", StreamSettings(k=2))
    stream.configure(settings, places)
    for now in range(8):
        lons = range(20 * now, 150 + 20 * now)
        events = [Event(id=f"{now}:{lon}", lon=lon, lat=now, ttl=5) for lon in lons]
        table = EventTable.from_events([*events, Event("renew", id="0:0", ttl=9)])
        table["record_time"] = table["written_at"] = now
        stream.apply(table, now)
        stream.advance(Present(now, now, {}))
        stream.answer()
    Stream.restored("copy", stream.freeze()())
    return stream


def _hold_embeddings() -> None:
    embeddings = np.eye(LEAST_EMBEDDING_DIMENSION, dtype=np.float32)
    model = PartitionedKCenter(k=2, metric="cosine")
    model.forget(watermark=np.inf, expired_by=np.inf)
    for now in range(8):  # enough for the store to be compacted in place
        model.insert(embeddings, now + 2)
        model.advance(now)
        model.solution()


def _question(stream: Stream) -> None:
    model = stream.full_model("warm up")
    assert model is not None
    model.assign(np.zeros((1, 2)))
    model.get(0)
    model.members(0)
    model.solution(effort=0.002)
    model.nearest(np.zeros((1, 2)))
    snapshot = model.snapshot()
    assert snapshot is not None
    model.keep_proof(snapshot, snapshot.prove(0.002))
    model.insert(np.zeros((1, 2)), np.inf, ["new"])
    model.solution()
    model.reconfigure(k=1, epsilon=1, outliers=1)
    model.solution()
