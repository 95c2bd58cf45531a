"""Compact mode's stored points against k+H."""

import numpy as np

from kcenter import CompactKCenter
from loadtest.paper import plots
from loadtest.paper.internals import flushing_every, fullest_level
from loadtest.report import row, table
from loadtest.workloads import blobs
from tests.oracle import disorder

COUNT, LIVE, KS = 30_000, 8_000, (5, 20, 80)


def expiries(order: str, k: int) -> np.ndarray:
    noise = np.random.default_rng(0).random(COUNT)
    spread = {"0": 0, "k": k, "10k": 10 * k, "random": 2 * LIVE}[order]
    return np.arange(COUNT) + LIVE + spread * (noise - 0.5)


def main() -> None:
    columns = (
        "True H",
        "Reported H",
        "Levels",
        "Stored",
        "Fullest level",
        "Stored ÷ (levels × (k+H))",
    )
    table("The most stored at any time, of 8,000 live, one arrival at a time", "H", "k", *columns)
    points, fullest = blobs(COUNT, LIVE).points, {}
    for order in ("0", "k", "10k", "random"):
        for k in KS:
            model, expires_at, peaks = CompactKCenter(k), expiries(order, k), []
            with flushing_every(1):  # the paper's own terms: no batch thins the arrivals out
                for now in range(COUNT):
                    model.advance(now)
                    model.insert(points[now : now + 1], expires_at[now])
                    peaks.append((model.stored_points, model.stats().levels, fullest_level(model)))
            (stored, levels, _), most = max(peaks), max(peak[2] for peak in peaks)
            true = disorder(expires_at, COUNT - 1)
            ratio = f"{stored / (levels * (k + true)):.2g}"
            row(order, k, f"{true:,}", f"{model.disorder:,}", levels, f"{stored:,}", most, ratio)
            fullest.setdefault(order, []).append((k + true, most))
    drawing = plots.figure(6, 4)
    axes = drawing.subplots()
    axes.loglog([5, 500], [24, 2004], "k:", label="4(k+H+1)")
    for order, pairs in fullest.items():
        x, y = zip(*pairs, strict=True)
        plots.draw(axes, x, {f"H: {order}": y}, ("k+H", "points in the fullest level"))
    plots.save(drawing, "storage")
