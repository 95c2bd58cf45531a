"""Plots on logarithmic axes."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

FOLDER = Path(__file__).parents[2] / "docs" / "plots"


def draw(axes: Axes, x: Sequence[float], series: dict[str, list], labels: tuple[str, str]) -> None:
    for name, values in series.items():
        axes.loglog(x, values, marker="o", markersize=4, label=name)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)


def figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def save(drawing: Figure, name: str) -> None:
    drawing.savefig(FOLDER / f"{name}.png", dpi=80)
