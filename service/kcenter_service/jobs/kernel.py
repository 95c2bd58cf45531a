"""Granular-ball kernel clustering as a job."""

import warnings
from collections.abc import Callable
from typing import Annotated, Literal

import msgspec
import numpy as np

from kcenter.inputs import checked_points
from kcenter.metrics import Metric, MetricName
from kcenter_service.config.flags import Flag
from kcenter_service.jobs.data import Data
from kcenter_service.jobs.fair import SEED_FLAG, Seed
lazy from kcenter.kernel import GranularBallMKKM, KernelClusteringWarning

MAX_CLUSTERS = 1_000


class Ball(msgspec.Struct):
    """A group of nearby points that are clustered as one."""

    label: int
    size: int


class KernelResult(msgspec.Struct, tag_field="kind", tag="kernel"):
    """A kernel job's answer.

    The point `ids[i]` is in the cluster `labels[i]` and the ball `balls[ball_membership[i]]`.
    """

    sizes: list[int]
    kernel_weights: dict[str, float]
    converged: bool
    iterations: int
    objective: list[float]
    warnings: list[str]
    balls: list[Ball]
    ids: list[int | str]
    labels: list[int]
    ball_membership: list[int]


class Kernel(msgspec.Struct, tag_field="kind", tag="kernel", forbid_unknown_fields=True):
    """Asks for clusters of any shape. Without a metric, the columns are z-scored features."""

    n_clusters: Annotated[int, msgspec.Meta(ge=1, le=MAX_CLUSTERS), Flag("How many.", short="-k")]
    preset: Annotated[Literal["default", "paper"], Flag("The method's settings.")] = "default"
    metric: Annotated[
        MetricName | None, Flag("Default: haversine for lon and lat, else z-scored features.")
    ] = None
    scale_columns: Annotated[bool | None, Flag("Z-score the columns.")] = None
    scale_rows: Annotated[bool | None, Flag("Give rows unit length.")] = None
    sample_size: Annotated[int, msgspec.Meta(ge=1, le=100_000), Flag("Rows for kernels.")] = 3_000
    seed: Annotated[Seed, SEED_FLAG] = 0

    def check(self, data: Data) -> None:
        """What can be refused without doing the work."""
        if data.points is None:
            raise ValueError("kernel clustering needs points")
        if len(data) < self.n_clusters:
            raise ValueError(f"n_clusters is {self.n_clusters}, but there are {len(data)} points")
        if self.metric is not None:
            checked_points(data.points, Metric(self.metric), None)

    def run(self, data: Data, progress: Callable[[float], object]) -> KernelResult:
        options = msgspec.structs.asdict(self)
        model = GranularBallMKKM(random_state=options.pop("seed"), **options)
        with warnings.catch_warnings(action="ignore", category=KernelClusteringWarning):
            model.fit(points := np.asarray(data.points), progress=progress)
        missing = np.count_nonzero(np.isnan(points))
        return KernelResult(
            sizes=np.bincount(model.labels_).tolist(),
            kernel_weights=dict(
                zip(model.kernel_names_, model.kernel_weights_.tolist(), strict=True)
            ),
            converged=bool(model.converged_),
            iterations=model.n_iter_,
            objective=model.objective_history_.tolist(),
            warnings=[f"{missing:,} missing values were filled in"] * bool(missing)
            + list(model.warnings_),
            balls=list(
                map(Ball, model.ball_labels_.tolist(), model.ball_sizes_.tolist(), strict=True)
            ),
            ids=data.names,
            labels=model.labels_.tolist(),
            ball_membership=model.ball_membership_.tolist(),
        )
