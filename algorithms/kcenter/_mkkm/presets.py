"""The choices in which our default departs from the paper."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from kcenter.inputs import checked_count

PresetName = Literal["default", "paper"]
KernelFamily = Literal["graph", "classic", "precomputed"]


@dataclass(frozen=True)
class Preset:
    """One variant of the method. `dataclasses.replace` derives another from those in `PRESETS`.

    Attributes
    ----------
    kernels
        `"classic"` in the paper: 7 Gaussian, 4 polynomial and 1 linear. `"graph"` by default:
        random walks of 8, 32, 128 and 512 steps among 5, 10 and 20 neighbours.
    unit_rows_from
        Rows get unit length if they have at least this many columns: 1 in the paper, 32 by default.
    damping
        Evens out the kernels' weights: 0 in the paper, 1 by default. At 1 no weight exceeds 13
        times another, or 25 times with whitened graphs. At 0 a low-rank kernel can take all the
        weight, which with graph kernels can leave a single cluster.
    tolerance
        The fit stops at this relative change of the objective: 1e-6 in the paper, 1e-3 by default.
    ball_cap
        The most balls, raised to four per cluster if that is more: none in the paper, else 400.
    top_up, second_labelling, mixture_labelling, whitening, fill_with_mean
        Our additions, which only the default has. `kcenter._mkkm` describes the first four. With
        the last, a missing value is its column's mean instead of 0.
    singleton_balls
        Makes every row its own ball, which is plain multiple kernel k-means (MKKM).

    Examples
    --------
    >>> from dataclasses import replace
    >>> from kcenter.kernel import GranularBallMKKM
    >>> mkkm = replace(PRESETS["default"], singleton_balls=True)
    >>> rows = [[x, x % 3] for x in range(40)]
    >>> int(GranularBallMKKM(2, preset=mkkm, random_state=0).fit(rows).ball_sizes_.max())
    1
    """

    kernels: KernelFamily
    unit_rows_from: int  # the number of columns from which rows are scaled to unit length
    damping: float  # λ; no weight can exceed another by more than a factor 1 + P/λ
    tolerance: float  # the relative change of the objective at which the alternation stops
    ball_cap: int | None  # raised to four balls per cluster
    top_up: bool  # whether small clusters that the sample misses are added to it
    second_labelling: bool
    mixture_labelling: bool
    fill_with_mean: bool  # or else a missing value counts as 0
    singleton_balls: bool = False  # every row its own ball, which is plain MKKM
    whitening: bool = False  # whether a wide sample also gets graphs of its whitened rows

    def __post_init__(self) -> None:
        if self.kernels not in get_args(KernelFamily):
            names = ", ".join(get_args(KernelFamily))
            raise ValueError(f"kernels must be one of {names}; got {self.kernels!r}")
        for name, value in (("damping", self.damping), ("tolerance", self.tolerance)):
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be finite and at least 0; got {value!r}")
        if self.ball_cap is not None:
            checked_count("ball_cap", self.ball_cap, 1)

    def whitens(self, rows: int, columns: int) -> bool:
        return self.whitening and rows <= columns

    def most_balls(self, rows: int, clusters: int) -> int:
        if self.singleton_balls or self.ball_cap is None:
            return rows
        return min(rows, max(self.ball_cap, 4 * clusters))


PRESETS: dict[PresetName, Preset] = {
    "default": Preset(
        kernels="graph",
        unit_rows_from=32,
        damping=1.0,
        tolerance=1e-3,
        ball_cap=400,
        top_up=True,
        second_labelling=True,
        mixture_labelling=True,
        fill_with_mean=True,
        whitening=True,
    ),
    "paper": Preset(
        kernels="classic",
        unit_rows_from=1,
        damping=0.0,
        tolerance=1e-6,
        ball_cap=None,
        top_up=False,
        second_labelling=False,
        mixture_labelling=False,
        fill_with_mean=False,
    ),
}


def checked_preset(preset: PresetName | Preset) -> Preset:
    if isinstance(preset, Preset):
        return preset
    if not isinstance(preset, str) or preset not in PRESETS:
        raise ValueError(f"preset must be one of {', '.join(PRESETS)}, or a Preset; got {preset!r}")
    return PRESETS[preset]
