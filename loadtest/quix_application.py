"""What a user would otherwise write: Quix Streams keeps the live points, and recomputes.

It runs in an environment of its own, since Quix pins other versions than ours. Its arguments are
the broker, the topic, k and the number of events; it prints the CPU seconds that it took. It keeps
its points in memory only, which flatters it.
"""

import sys
import tempfile
import time

import fpsample
import numpy as np
from quixstreams import Application

EVENTS_PER_ANSWER = 50_000  # about as often as the service is asked

servers, topic, k, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
live: dict[object, tuple[float, float, float]] = {}
seen, started = 0, 0.0


def recompute(now: float) -> list[object]:
    for id in [id for id, point in live.items() if point[2] <= now]:
        del live[id]
    lon, lat, _ = np.radians(np.array(list(live.values()))).T
    vectors = np.column_stack((np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)))
    ids = list(live)
    return [ids[i] for i in fpsample.bucket_fps_kdline_sampling(vectors, min(k, len(ids)), 3)]


def take(event: dict) -> None:
    global seen, started
    if "id" in event:  # the others are kcenter's own settings
        seen, started = seen + 1, started or time.process_time()
        live[event["id"]] = event["lon"], event["lat"], event["expires_at"]
        if seen % EVENTS_PER_ANSWER == 0:
            recompute(event["timestamp"])
        if seen == count:
            print(time.process_time() - started)
            application.stop()


with tempfile.TemporaryDirectory() as folder:
    application = Application(
        servers,
        consumer_group=f"quix-{topic}",
        auto_offset_reset="earliest",
        state_dir=folder,
        loglevel=None,
    )
    application.dataframe(application.topic(topic)).update(take)
    application.run()
