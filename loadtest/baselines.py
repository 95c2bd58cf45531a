"""What a user would otherwise do: keep the live points and recompute for every answer."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import fpsample
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from kcenter.arrays import Floats, Ints
from kcenter.metrics import Metric
from loadtest.workloads import Workload

Solver = Callable[[Floats, int], Ints]


def scipy_farthest_first(vectors: Floats, k: int) -> Ints:
    centers, gaps = [0], np.full(len(vectors), np.inf)
    while len(centers) < k:
        np.minimum(gaps, cdist(vectors[centers[-1:]], vectors, "sqeuclidean")[0], out=gaps)
        centers.append(int(gaps.argmax()))
    return np.array(centers)


def fpsample_bucket(vectors: Floats, k: int, height: int) -> Ints:
    height = min(height, len(vectors).bit_length() - 1)
    return fpsample.bucket_fps_kdline_sampling(vectors, min(k, len(vectors)), height, start_idx=0)


def live_sets(workload: Workload) -> Iterator[tuple[Floats, Ints]]:
    """After each batch, the live vectors and their ids."""
    vectors = Metric(workload.metric).vectors(workload.points)
    live, ids, expiries = vectors[:0], np.empty(0, np.int64), np.empty(0)
    for batch in workload.batches():
        expiries = np.concatenate((expiries, workload.expires_at[batch]))
        keep = np.flatnonzero(expiries > batch.stop - 1)
        live = np.concatenate((live, vectors[batch])).take(keep, axis=0)
        ids = np.concatenate((ids, np.arange(batch.start, batch.stop))).take(keep)
        expiries = expiries.take(keep)
        yield live, ids


def recompute(workload: Workload, k: int, solver: Solver) -> None:
    for live, ids in live_sets(workload):
        ids[solver(live, k)]


def rate(job: Callable[[], object], count: int, repeats: int = 3) -> float:
    """Items per CPU-second, in the best of several runs."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        job()
        seconds.append(time.process_time() - started)
    return count / min(seconds)


def recompute_rates(workload: Workload, k: int) -> tuple[float, float]:
    """Points per CPU-second with SciPy, and with fpsample at its best tree height."""
    count = len(workload.points)
    with_scipy = rate(partial(recompute, workload, k, scipy_farthest_first), count)
    if workload.points.shape[1] > 8:  # fpsample's bucket method stops there
        return with_scipy, 0.0
    solvers = [partial(fpsample_bucket, height=height) for height in (1, 3, 5, 7)]
    return with_scipy, max(rate(partial(recompute, workload, k, s), count, 2) for s in solvers)


def true_radius(vectors: Floats, centers: Floats, outliers: int = 0) -> float:
    return float(np.partition(KDTree(centers).query(vectors)[0], -1 - outliers)[-1 - outliers])
