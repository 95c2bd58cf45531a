"""The library against recomputing, with an answer per 1,000 arrivals, on one core."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from kcenter import CompactKCenter, DynamicKCenter, Solution
from kcenter._models.streaming import StreamingKCenter
from loadtest.baselines import rate, recompute_rates
from loadtest.report import row, table, thousands
from loadtest.workloads import Workload, blobs, from_file, storm_sites

MODELS = {
    "refined": DynamicKCenter,
    "ladder": partial(DynamicKCenter, refine=False),
    "compact": CompactKCenter,
}


def answers(model: StreamingKCenter, workload: Workload, size: int = 1000) -> Iterator[Solution]:
    ids = np.arange(len(workload.points))
    for batch in workload.batches(size):
        model.insert(workload.points[batch], workload.expires_at[batch], ids[batch])
        model.advance(batch.stop - 1)
        yield model.solution()


def stream(make: Callable[..., StreamingKCenter], workload: Workload, k: int) -> None:
    deque(answers(make(k=k, metric=workload.metric), workload), maxlen=0)


def main() -> None:
    workloads = [
        storm_sites(),
        storm_sites("haversine"),
        blobs(200_000, 50_000, lifetimes="equal"),
        blobs(200_000, 50_000, lifetimes="heavy-tailed"),
        blobs(100_000, 30_000, dimension=16),
        from_file("nyc_flights_2013", "haversine"),
    ]
    title = "Thousands of points per CPU-second, and the ratio to the faster baseline"
    table(title, "Stream", "k", "SciPy", "fpsample", *MODELS)
    for workload in workloads:
        for k in (10, 100):
            baselines, count = recompute_rates(workload, k), len(workload.points)
            ours = [rate(partial(stream, make, workload, k), count) for make in MODELS.values()]
            cells = [f"{thousands(speed)} ({speed / max(baselines):.1f}x)" for speed in ours]
            row(workload.name, k, *map(thousands, baselines), *cells)


if __name__ == "__main__":
    main()
