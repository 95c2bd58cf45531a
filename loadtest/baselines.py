"""Farthest-first as other libraries offer it, and ways to measure speed and radius."""

import time
from collections.abc import Callable, Iterator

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


def rate(job: Callable[[], object], count: int, repeats: int = 3) -> float:
    """Items per CPU-second, in the best of several runs."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        job()
        seconds.append(time.process_time() - started)
    return count / min(seconds)


def true_radius(vectors: Floats, centers: Floats, outliers: int = 0) -> float:
    return float(np.partition(KDTree(centers).query(vectors)[0], -1 - outliers)[-1 - outliers])
