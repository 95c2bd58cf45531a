"""The library against its rivals, with an answer per 1,000 arrivals, on one core."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from kcenter import CompactKCenter, DynamicKCenter, Solution
from kcenter._models.streaming import StreamingKCenter
from kcenter.metrics import Metric
from loadtest.baselines import rate
from loadtest.report import row, table, thousands
from loadtest.rivals import Centers, LazyRecomputing, Recomputing, Rival, solvers
from loadtest.workloads import Workload, city_orders, from_file, storm_sites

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


def rival_answers(rival: Rival, workload: Workload) -> Iterator[Centers]:
    metric = Metric(workload.metric)
    for batch in workload.batches():
        rival.insert(metric.vectors(workload.points[batch]), workload.expires_at[batch])
        yield rival.solution(batch.stop - 1)


def rival_rates(workload: Workload, k: int) -> tuple[float, float]:
    """Recomputing for every answer and lazily, each in its fastest way."""

    def rate_of(make: Callable[[], Rival]) -> float:
        return rate(lambda: deque(rival_answers(make(), workload), maxlen=0), len(workload.points))

    ways = [partial(Recomputing, k, solver) for solver in solvers(workload.points.shape[1])]
    rates = {make: rate_of(make) for make in ways}
    fastest = max(ways, key=rates.get)
    return rates[fastest], rate_of(lambda: LazyRecomputing(fastest()))


def main() -> None:
    workloads = [
        storm_sites(),
        storm_sites("haversine"),
        city_orders(),
        from_file("nyc_flights_2013", "haversine"),
    ]
    title = "Thousands of points per CPU-second, and the ratio to the faster rival"
    table(title, "Stream", "k", "Recomputing", "Lazily", *MODELS)
    for workload in workloads:
        for k in (10, 100):
            rivals, count = rival_rates(workload, k), len(workload.points)
            ours = [rate(partial(stream, make, workload, k), count) for make in MODELS.values()]
            cells = [f"{thousands(speed)} ({speed / max(rivals):.1f}x)" for speed in ours]
            row(workload.name, k, *map(thousands, rivals), *cells)


if __name__ == "__main__":
    main()
