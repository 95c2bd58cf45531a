"""Kernel clustering: accuracy beside its baselines, then time and memory.

    python -m loadtest.kernel [PART ...]

Without a part it measures time and memory; the parts on accuracy take far longer.
Run it with OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1, so that every method has one core.
The part `wide` needs KCENTER_WIDE_DATA, a folder with scikit-feature's .mat files.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from sklearn import datasets
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import normalized_mutual_info_score

from kcenter._mkkm.scaling import fit_scaling
from kcenter.arrays import Floats, Ints
from kcenter.kernel import PRESETS, GranularBallMKKM, KernelClusteringWarning, Preset
from loadtest.report import row, table
from loadtest.workloads import DATA
from tests.library.labelled import (
    Labelled,
    accuracy,
    mean_recall,
    rare_blobs,
    read_labelled,
    unequal_blobs,
)

Clusterer = Callable[[Floats, int, int], Ints]  # rows, clusters and random state to labels

STATES = range(5)
TOLERANCE = 0.03
# ACC and NMI of an independent prototype, with dense graph kernels and a uniform sample.
REFERENCE = {
    "isolet": {"default": (0.638, 0.763), "paper": (0.654, 0.742)},
    "mfeat": {"default": (0.967, 0.929), "paper": (0.892, 0.819)},
    "pendigits": {"default": (0.879, 0.840), "paper": (0.743, 0.727)},
    "letter": {"default": (0.372, 0.486), "paper": (0.361, 0.449)},
}
HELD_OUT = {
    "digits": datasets.load_digits,
    "wine": datasets.load_wine,
    "breast cancer": datasets.load_breast_cancer,
}
WIDE_DATA = os.environ.get("KCENTER_WIDE_DATA")
# The sets of scikit-feature with at most 400 rows, dealt in turn in alphabetical order.
WIDE_DEVELOPMENT = (
    "ALLAML", "colon", "leukemia", "lymphoma", "ORL", "pixraw10P", "TOX-171", "warpPIE10P",
)  # fmt: skip
WIDE_HELD_OUT = (
    "arcene", "GLIOMA", "lung_small", "nci9", "orlraws10P", "Prostate-GE", "warpAR10P", "Yale",
)  # fmt: skip
WIDE_DRAWN = ("BASEHOCK", "COIL20", "madelon", "PCMAC", "RELATHE")  # wide once rows are drawn
DRAWN_ROWS = 300


def ours(preset: Preset, points: Floats, clusters: int, state: int) -> Ints:
    model = GranularBallMKKM(clusters, preset=preset, random_state=state)
    if preset.singleton_balls:
        model.set_params(memory_budget_mb=4000)
    with warnings.catch_warnings(action="ignore", category=KernelClusteringWarning):
        return model.fit_predict(points)


def scaled(points: Floats) -> Floats:
    """As the default preset sees them."""
    unit_rows = points.shape[1] >= PRESETS["default"].unit_rows_from
    return fit_scaling(points, None, True, unit_rows).vectors(points, slice(None))


def k_means(points: Floats, clusters: int, state: int) -> Ints:
    return KMeans(clusters, n_init=10, random_state=state).fit_predict(scaled(points))


def spectral(points: Floats, clusters: int, state: int) -> Ints:
    model = SpectralClustering(clusters, affinity="nearest_neighbors", random_state=state)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a disconnected graph
        return model.fit_predict(scaled(points))


METHODS: dict[str, Clusterer] = {
    "default": partial(ours, PRESETS["default"]),
    "paper": partial(ours, PRESETS["paper"]),
    "KMeans": k_means,
    "Spectral": spectral,
    "MKKM": partial(ours, replace(PRESETS["paper"], singleton_balls=True)),
    "without whitening": partial(ours, replace(PRESETS["default"], whitening=False)),
    "without top-up and mixture": partial(
        ours, replace(PRESETS["default"], top_up=False, mixture_labelling=False)
    ),
}


@cache
def load(name: str) -> Labelled:
    if name in HELD_OUT:
        return Labelled(*HELD_OUT[name](return_X_y=True))
    if name in REFERENCE:
        return read_labelled(DATA / "kernel" / f"{name}.csv.gz")
    stored = loadmat(Path(WIDE_DATA or "") / f"{name}.mat")
    points = stored["X"].astype(float)
    rows = np.arange(len(points))
    if name in WIDE_DRAWN:
        rows = np.random.default_rng(0).choice(rows, DRAWN_ROWS, replace=False)
    return Labelled(points[rows], stored["Y"].ravel().astype(np.int64)[rows])


def noisy_pendigits(count: int) -> Labelled:
    """Rows drawn with replacement, with Gaussian noise of 2 on coordinates from 0 to 100."""
    (points, classes), rng = load("pendigits"), np.random.default_rng(0)
    rows = rng.integers(len(points), size=count)
    return Labelled(points[rows] + rng.normal(0, 2, (count, points.shape[1])), classes[rows])


def run(method: str, data: Labelled, state: int = 0) -> Ints:
    return METHODS[method](data.points, data.clusters, state)


def quality(classes: Ints, labels: Ints) -> tuple[float, float]:
    return accuracy(classes, labels), normalized_mutual_info_score(classes, labels)


@cache
def scores(method: str, name: str) -> Floats:
    """ACC and NMI, as means over the random states."""
    data = load(name)
    return np.mean([quality(data.classes, run(method, data, state)) for state in STATES], axis=0)


def cell(pair: Iterable[float]) -> str:
    return " / ".join(f"{value:.3f}" for value in pair)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def compare(title: str, names: Iterable[str], methods: list[str]) -> dict[str, Floats]:
    """Print a table of scores, and return its last row: each method's means."""
    table(f"{title}: ACC / NMI, mean of {len(STATES)} random states", "Data", *methods)
    for name in names:
        row(name, *(cell(scores(method, name)) for method in methods))
    means = {method: np.mean([scores(method, name) for name in names], 0) for method in methods}
    row("mean", *map(cell, means.values()))
    return means


def reference() -> None:
    means = compare("Development sets", REFERENCE, ["default", "paper", "KMeans", "Spectral"])
    ahead = means["default"][0] > max(means["KMeans"][0], means["Spectral"][0])
    print(f"\nThe default's mean ACC is above both baselines': {verdict(ahead)}")
    title = f"At most {TOLERANCE} below the prototype"
    table(title, "Data", "Preset", "Prototype", "Difference", "Target")
    for name, presets in REFERENCE.items():
        for preset, expected in presets.items():
            lead = scores(preset, name) - expected
            row(name, preset, cell(expected), cell(lead), verdict(lead.min() >= -TOLERANCE))


def held_out() -> None:
    compare("Held-out sets", HELD_OUT, ["default", "paper", "MKKM", "KMeans", "Spectral"])


def mkkm() -> None:
    compare("With balls and without", REFERENCE, ["paper", "MKKM"])


def wide() -> None:
    methods = ["default", "without whitening", "MKKM", "KMeans", "Spectral"]
    compare("Wide development sets", WIDE_DEVELOPMENT, methods)
    compare("Wide held-out sets", WIDE_HELD_OUT, methods)
    compare(f"{DRAWN_ROWS} rows of larger held-out sets", WIDE_DRAWN, methods)
    small = WIDE_DEVELOPMENT + WIDE_HELD_OUT
    own, plain = (np.mean([scores(m, name)[0] for name in small]) for m in ("default", "MKKM"))
    print(f"\nOn the small sets, ACC {own:.3f} is at least MKKM's {plain:.3f}:", end=" ")
    print(verdict(own >= plain))


def weak_spots() -> None:
    methods = ["default", "without top-up and mixture", "KMeans"]
    table(f"Unequal clusters, mean of {len(STATES)} draws", "Blobs", "Score", *methods)
    cases = [
        *((f"850/100/50, {gap} apart", accuracy, partial(unequal_blobs, gap)) for gap in (4, 5)),
        *(
            (f"50,000/50,000/50/50 in {axes}-d", mean_recall, partial(rare_blobs, 50_000, axes))
            for axes in (2, 16)
        ),
    ]
    for name, score, make in cases:
        draws = [(make(seed=state), state) for state in STATES]
        means = [
            np.mean([score(data.classes, run(method, data, state)) for data, state in draws])
            for method in methods
        ]
        row(name, score.__name__.replace("_", " "), *(f"{mean:.3f}" for mean in means))


def cpu_seconds(method: str, data: Labelled) -> float:
    """The median of three fits, so that compiling on first use does not count."""
    seconds = []
    for state in range(3):
        start = time.process_time()
        run(method, data, state)
        seconds.append(time.process_time() - start)
    return float(np.median(seconds))


def speed() -> None:
    title = "CPU seconds; the targets are 3 for 2,000 rows, and half of Spectral's for 20,000"
    table(title, "Data", "Rows", "default", "Spectral", "Target")
    small = {
        "mfeat": load("mfeat"),
        "noisy pendigits": noisy_pendigits(2000),
        "20 blobs in 2-d": Labelled(*datasets.make_blobs(2000, centers=20, random_state=0)),
    }
    for name, data in small.items():
        seconds = cpu_seconds("default", data)
        row(name, "2,000", f"{seconds:.2f}", "", verdict(seconds <= 3))
    large = {"letter": load("letter"), "noisy pendigits": noisy_pendigits(20_000)}
    for name, data in large.items():
        own, theirs = cpu_seconds("default", data), cpu_seconds("Spectral", data)
        row(name, "20,000", f"{own:.2f}", f"{theirs:.2f}", verdict(theirs >= 2 * own))


def fit_a_million() -> tuple[float, float, str]:
    data = noisy_pendigits(1_000_000)
    start = time.perf_counter()
    labels = run("default", data)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_gb = peak / 1e9 if sys.platform == "darwin" else peak * 1024 / 1e9
    return seconds, peak_gb, cell(quality(data.classes, labels))


def million() -> None:
    """In a process of its own, whose peak includes the input and the interpreter."""
    title = "A million 16-d rows in 20 s and 2 GB"
    table(title, "Data", "Seconds", "Peak GB", "ACC / NMI", "Target")
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        seconds, peak_gb, score = pool.submit(fit_a_million).result()
    met = seconds <= 20 and peak_gb <= 2
    row("noisy pendigits", f"{seconds:.1f}", f"{peak_gb:.2f}", score, verdict(met))


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (reference, mkkm, held_out, wide, weak_spots, speed, million)
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure kernel clustering.")
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: speed, million)"
    )
    chosen = parser.parse_args().parts or ["speed", "million"]
    if "wide" in chosen and not WIDE_DATA:
        parser.error("wide needs KCENTER_WIDE_DATA, a folder with scikit-feature's .mat files")
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"no part {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    for name in chosen:
        PARTS[name]()


if __name__ == "__main__":
    main()
