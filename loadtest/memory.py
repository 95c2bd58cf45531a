"""The process's memory in both modes, beside that of the bare live set."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil

from kcenter import CompactKCenter, DynamicKCenter
from loadtest.paper.internals import fullest_level
from loadtest.report import row, table
from loadtest.workloads import DATA

LIVE = 100_000
GROWTH = (100_000, 1_000_000, 10_000_000)
MARKS = (1_000_000, 10_000_000)
LIVE_PLACES = 1_000_000
LIVE_EMBEDDINGS = 50_000


class LiveSet:
    """The least that recomputing must keep."""

    def __init__(self) -> None:
        self._rows = np.empty((0, 4))

    def insert(self, points, expires_at, ids) -> None:
        self._rows = np.concatenate((self._rows, np.column_stack((expires_at, ids, points))))

    def advance(self, now: float) -> None:
        self._rows = self._rows.compress(self._rows[:, 0] > now, axis=0)

    def solution(self) -> None:
        pass


def resident_megabytes(ours: bool, text_ids: bool) -> list[str]:
    rng, process, sizes = np.random.default_rng(0), psutil.Process(), []
    model = DynamicKCenter(k=100) if ours else LiveSet()
    for start in range(0, MARKS[-1], 1000):
        ids = np.arange(start, start + 1000)
        expires_at = ids + rng.integers(1, 2 * LIVE, 1000)
        model.insert(rng.random((1000, 2)), expires_at, [f"p{i}" for i in ids] if text_ids else ids)
        model.advance(start + 999)
        model.solution()
        if start == 0 or start + 1000 in MARKS:
            sizes.append(f"{process.memory_info().rss / 1e6:.0f}")
    return sizes


def growing_window(ours: bool) -> list[str]:
    """Nothing expires, and expiries are in arrival order: H = 0."""
    rng, process, cells, fullest = np.random.default_rng(0), psutil.Process(), [], 0
    model = CompactKCenter(k=100) if ours else LiveSet()
    size = 1000 if ours else GROWTH[0]
    for start in range(0, GROWTH[-1], size):
        ids = np.arange(start, start + size)
        model.insert(rng.normal(size=(size, 2)), ids + GROWTH[-1], ids)
        model.advance(start)
        model.solution()
        fullest = max(fullest, fullest_level(model)) if ours else 0
        if start + size in GROWTH:
            cells.append(f"{process.memory_info().rss / 1e6:.0f}")
    return [*cells, f"{fullest} of {4 * 101} allowed" if ours else ""]


def bytes_per_point(embeddings: bool) -> list[str]:
    """Resident above the warmed-up idle process, over two mean lifetimes of the steady state."""
    rng, process = np.random.default_rng(0), psutil.Process()
    texts = np.load(DATA / "embeddings" / "banking77.npy").astype(np.float32)
    texts /= np.linalg.norm(texts, axis=1, keepdims=True)

    def draw(count: int) -> np.ndarray:
        if not embeddings:
            return rng.random((count, 2))
        noise = rng.standard_normal((count, texts.shape[1]), np.float32)
        return rng.choice(texts, count) + 0.01 * noise

    def run(live: int, batch: int) -> list[tuple[int, int]]:
        model = DynamicKCenter(k=100, metric="cosine" if embeddings else "euclidean")
        samples = []
        for start in range(0, 4 * live, batch):
            ids = np.arange(start, start + batch)
            model.insert(draw(batch), ids + rng.integers(1, 2 * live, batch), ids)
            model.advance(start + batch - 1)
            model.solution()
            if start >= 2 * live:
                samples.append((process.memory_info().rss, len(model)))
        return samples

    run(live=300, batch=100)  # loads the kernels, and leaves little freed memory to reuse
    idle = process.memory_info().rss
    live = LIVE_EMBEDDINGS if embeddings else LIVE_PLACES
    each = [(resident - idle) / count for resident, count in run(live, batch=1000)]
    return [f"{live:,}", f"{np.median(each):,.0f}", f"{max(each):,.0f}"]


def in_a_fresh_process(job: Callable[..., list[str]], *arguments: bool) -> list[str]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(job, *arguments).result()


def main() -> None:
    table("Full mode: resident bytes per live point", "Points", "Live", "Median", "Most")
    for name, embeddings in {"2-d": False, "384-d float32, `cosine`": True}.items():
        row(name, *in_a_fresh_process(bytes_per_point, embeddings))
    table(
        "Full mode, 100,000 live: resident megabytes after so many points",
        "",
        *(f"{n:,}" for n in (1000, *MARKS)),
    )
    cases = {
        "Arrays of the live set alone": (False, False),
        "kcenter, integer ids": (True, False),
        "kcenter, text ids": (True, True),
    }
    for name, case in cases.items():
        row(name, *in_a_fresh_process(resident_megabytes, *case))
    title = "Compact mode, H = 0: resident megabytes with so many live"
    table(title, "", *(f"{n:,}" for n in GROWTH), "Fullest level")
    for name, ours in {"Arrays of the live set alone": False, "kcenter": True}.items():
        row(name, *in_a_fresh_process(growing_window, ours))


if __name__ == "__main__":
    main()
