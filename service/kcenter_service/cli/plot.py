"""Draws a replay, or clusters. Needs matplotlib."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from sklearn.decomposition import PCA
lazy from sklearn.preprocessing import StandardScaler

from kcenter.arrays import Floats
from kcenter_service.cli.errors import CommandError
from kcenter_service.cli.tables import AMONG
from kcenter_service.config.stream import StreamSettings
from kcenter_service.streams.answers import Answer

_MOST_DRAWN = 20_000
_SCALES = {"haversine": (1e-3, "km"), "cosine": (1.0, "radians")}


def _draw_radii(axes: Axes, times: Any, answers: list[Answer], metric: str) -> None:
    scale, unit = _SCALES.get(metric, (1.0, f"{metric} distance"))
    bounds, radii = scale * np.array([answer.bounds for answer in answers]).T
    among = AMONG[answers[-1].settings.placement]
    axes.plot(times, radii, ".-", label="radius", linewidth=1, markersize=2)
    axes.plot(times, bounds, ".-", label="lower bound", linewidth=1, markersize=2)
    axes.fill_between(times, bounds, radii, alpha=0.15, label=f"the best {among} is in here")
    axes.set(ylabel=unit, ylim=(0, None))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)


def _scatter(axes: Axes, positions: list[Floats], **style: Any) -> None:
    if not (positions := [some[:, :2] for some in positions if len(some)]):
        return
    centers = np.concatenate(positions)
    x, y, *_ = *centers.T, np.zeros(len(centers))  # points on a line have no y of their own
    axes.scatter(x, y, **style)


def _draw_centers(axes: Axes, answers: list[Answer], settings: StreamSettings) -> None:
    centers = [answer.solution.centers for answer in answers]
    _scatter(axes, centers, label="centres at any time", color="gray", alpha=0.3, marker=".")
    _scatter(axes, [answers[-1].solution.fixed.centers], label="fixed", color="C0", marker="s")
    _scatter(axes, centers[-1:], label="at the end", color="C3", marker="x")
    if settings.metric == "haversine":
        axes.set(xlabel="longitude", ylabel="latitude")
    else:
        second = "" if settings.dimension == 1 else f"coordinate 2 of {settings.dimension}"
        axes.set(xlabel=f"coordinate 1 of {settings.dimension}", ylabel=second)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)


def _figure(answers: list[Answer], settings: StreamSettings, dated: bool) -> Figure:
    figure = Figure(figsize=(13, 5.5), layout="constrained")
    figure.suptitle(f"k = {settings.k}")
    counted = settings.mode == "full"
    grid = [["radii", "centers"], ["radii", "centers"], ["live" if counted else "radii", "centers"]]
    axes = figure.subplot_mosaic(grid, width_ratios=[3, 2])  # type: ignore[arg-type]
    seconds = np.array([answer.as_of for answer in answers])
    times = (1e3 * seconds).astype("datetime64[ms]") if dated else seconds
    _draw_radii(axes["radii"], times, answers, settings.metric or "")
    _draw_centers(axes["centers"], answers, settings)
    if counted:
        axes["live"].sharex(axes["radii"])
        axes["live"].plot(times, [a.live_points or 0 for a in answers], color="C2", linewidth=1)
        axes["live"].set(ylabel="live points", ylim=(0, None))
    axes["live" if counted else "radii"].set_xlabel("time (UTC)" if dated else "time")
    return figure


def _save(figure: Figure, path: Path) -> None:
    try:
        figure.savefig(path, dpi=110)
    except (OSError, ValueError) as error:
        raise CommandError(f"cannot write the plot to {path}: {error}") from None


def draw(answers: list[Answer], settings: StreamSettings, dated: bool, path: Path) -> None:
    with mpl.rc_context({"date.converter": "concise"}):
        _save(_figure(answers, settings, dated), path)


def draw_clusters(points: Floats, labels: list[int], metric: str | None, path: Path) -> None:
    shown = np.random.default_rng(0).permutation(len(points))[:_MOST_DRAWN]
    places = np.nan_to_num(points[shown])
    colors = np.array(labels)[shown]
    names = ("longitude", "latitude") if metric == "haversine" else ("coordinate 1", "coordinate 2")
    if min(places.shape) > 2:
        places = PCA(2).fit_transform(places if metric else StandardScaler().fit_transform(places))
        names = "first principal component", "second principal component"
    x, y, *_ = *places.T, np.zeros(len(places))
    axes = (figure := Figure(figsize=(8, 6.5), layout="constrained")).subplots()
    for label in np.unique(colors):
        style: dict[str, Any] = {
            "color": mpl.colormaps["tab20"](label * 2 % 20 + label // 10 % 2),
            "s": 8,
        }
        axes.scatter(x[colors == label], y[colors == label], label=str(label), **style)
    axes.set(xlabel=names[0], ylabel=names[1], title=f"{len(shown):,} of {len(points):,} points")
    if colors.max() < 20:
        figure.legend(title="cluster", loc="outside right upper", markerscale=2)
    _save(figure, path)
