"""The scikit-learn face of the method: it checks the input, samples it and reports the result."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from kcenter._core.progress import Progress, by_percent
from kcenter._mkkm.memory import needed_mb
from kcenter._mkkm.method import Clustering, Method
from kcenter._mkkm.neighbors import NeighborIndex
from kcenter._mkkm.presets import KernelFamily, Preset, PresetName, checked_preset
from kcenter._mkkm.sampling import Sampler
from kcenter._mkkm.scaling import Scaling, Table, fit_scaling
from kcenter._mkkm.vote import Vote
from kcenter.arrays import AnyArray, Floats, Ints
from kcenter.inputs import checked_count
from kcenter.metrics import Metric, MetricName

_VOTES_PER_SAMPLED_ROW = 100  # about as slow as clustering it; this only paces the progress


class KernelClusteringWarning(UserWarning):
    """The fit gave labels, but read this before trusting them. `warnings_` keeps the text."""


class GranularBallMKKM(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Granular-ball multiple kernel k-means (DK-GBMKKM; Lian et al., arXiv:2609.00647).

    Finds clusters of any shape without a choice of kernel. Many kernels are fused with learned
    weights, rows are packed into small balls in the fused space, and the balls are clustered. A
    large input is sampled, and its other rows take a vote of their nearest sampled ones.

    `X` is an array or a SciPy sparse matrix. It is read in chunks and not copied, so beyond a few
    integers per row, memory depends only on the sample. It is linear in `sample_size` with graph
    kernels, and quadratic with the others. Bad input raises `ValueError`.

    Parameters
    ----------
    n_clusters : default 8
        How many clusters: at most the number of rows that are distinct once scaled.
    preset : default "default"
        Or `"paper"` for the published method, or your own `Preset`. `help(Preset)` compares them.
    metric : default None
        `None` for a table of features: columns are z-scored, and a missing value is its column's
        mean (under `"paper"` or in sparse input, 0). With the name of a metric the rows are
        positions, and all columns get one shift and one factor, which keeps their shape.
        `"haversine"` and `"cosine"` work on unit vectors, and refuse `scale_columns=True`. Under
        `"manhattan"`, neighbours are found by that distance and Gaussian kernels become Laplacian.
        A function is not accepted: precompute a kernel instead.
    kernels : default None, for the preset's
        `"graph"`, `"classic"`, or `"precomputed"` to pass your own. In that case `X` is one (n, n)
        kernel or a (P, n, n) stack. Each is symmetrised, centred and given a unit diagonal. There
        is then no scaling, sampling, `predict` or `transform`, and only the paper's labelling.
    scale_columns, scale_rows : default None
        Whether to z-score the columns, and then to give the rows unit length. `None` leaves it to
        `metric` and the preset. For sparse text, scale only the rows.
    sample_size : default 3000
        The most rows that kernels are built on. Each other row takes a vote of its five nearest
        sampled rows. It must be at least `n_clusters`.
    memory_budget_mb : default 2000
        A fit whose sample would need more is refused before it starts.
    random_state : default None
        Drives all randomness.

    Attributes
    ----------
    labels_, ball_membership_
        Each row's cluster and ball. An unsampled row joins the ball of its nearest winning voter.
    ball_sizes_, ball_labels_
        Each ball's number of rows, sampled or not, and its cluster.
    sample_indices_
        The distinct rows that kernels were built on.
    kernel_names_, kernel_weights_
        The kernels that told rows apart, and their weights, which sum to 1. Both are empty if
        `labelling_` is `"direct"`: one cluster, or one per distinct row.
    objective_history_, n_iter_, converged_
        The objective after each iteration, their number, and whether it settled within 30. The
        objective may rise.
    labelling_
        The one used: `"embedding"`, `"second"`, `"components"`, `"mixture"` or `"direct"`.
    warnings_
        The text of each `KernelClusteringWarning` that the fit issued: a weight above 0.9, fewer
        clusters than asked for, or no convergence.

    Limits
    ------
    - Touching clusters of very unequal size are split wrongly if they are curved, or if the sample
      is too small for the Gaussian mixture that the default preset fits to them. For c clusters in
      d columns, it needs 2(c+1)(d+1)(d+2) rows, and at least 50(c+1).
    - A rare cluster is found only if it stands apart and has more than about ten distinct rows.
      Repeated rows count once.
    - Whitening, which the default preset applies to wide tables, helps most when clusters have
      over 20 rows. `predict` and `transform` do not whiten, so new rows gain less.
    - A kernel's weight does not measure its usefulness: the loss ignores variation within a ball.
    - `"paper"` does not suit two-dimensional data: its scaling leaves only an angle, and one
      kernel takes all the weight.
    - Sparse rows are made dense, a chunk at a time, and the sample stays dense. Reduce very wide
      data first.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(400, noise=0.04, factor=0.5, random_state=0)
    >>> labels = GranularBallMKKM(n_clusters=2, random_state=0).fit_predict(X)
    >>> len(set(zip(labels, ring)))  # each ring is one cluster
    2

    With a metric, the rows are positions. The first three ports lie on both sides of the date line:

    >>> ports = [[179.9, -16.8], [-179.9, -16.9], [179.8, -17]]
    >>> ports += [[4.4, 51.9], [4.3, 51.2], [4.9, 52.4]]
    >>> labels = GranularBallMKKM(2, metric="haversine", random_state=0).fit_predict(ports)
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False, False]

    With your own kernels:

    >>> from sklearn.metrics.pairwise import rbf_kernel
    >>> kernels = [rbf_kernel(X[:200], gamma=gamma) for gamma in (1, 10)]
    >>> GranularBallMKKM(2, kernels="precomputed", random_state=0).fit(kernels).kernel_names_
    ['precomputed(0)', 'precomputed(1)']
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        preset: PresetName | Preset = "default",
        metric: MetricName | None = None,
        kernels: KernelFamily | None = None,
        scale_columns: bool | None = None,
        scale_rows: bool | None = None,
        sample_size: int = 3000,
        memory_budget_mb: int = 2000,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.preset = preset
        self.metric = metric
        self.kernels = kernels
        self.scale_columns = scale_columns
        self.scale_rows = scale_rows
        self.sample_size = sample_size
        self.memory_budget_mb = memory_budget_mb
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: object = None, *, progress: Callable[[float], object] | None = None
    ) -> Self:
        """Cluster the rows of `X`. A fit that fails changes nothing.

        `progress` is called with the fraction done, from 0 to 1. It can cancel the fit by raising.
        """
        preset = self._checked_parameters()
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        steps = by_percent(progress)
        vote = None
        steps.report(0)
        if preset.kernels == "precomputed":
            matrices = self._checked_kernels(X, preset)
            clustering = Method(preset, self.n_clusters, rng).cluster_kernels(matrices, steps)
            sampled = representatives = np.arange(matrices.shape[1])
        else:
            table = _checked_table(X, self.metric)
            share = 1 / (1 + table.shape[0] / (_VOTES_PER_SAMPLED_ROW * self.sample_size))
            scanned = (1 - share) / 4
            sampled, clustering, vote = self._fit_sample(
                table, preset, rng, steps.part(0, scanned), steps.part(scanned, scanned + share)
            )
            representatives = vote.representatives(table, steps.part(scanned + share, 1))
        steps.report(1)
        for message in clustering.warnings(self.n_clusters):
            warnings.warn(message, KernelClusteringWarning, stacklevel=2)
        validate_data(self, matrices[0] if vote is None else X, skip_check_array=True)
        self._vote = vote
        self.sample_indices_ = np.sort(sampled)
        self._publish(clustering, clustering.balls[representatives])
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """Label rows by a vote of their five nearest sampled rows. Fitted rows keep their label."""
        vote, table = self._checked_query(X, "predict")
        return vote.labels[vote.representatives(table)]

    def transform(self, X: ArrayLike) -> Floats:
        """Each row's distance to each cluster, once scaled. The predicted cluster is the nearest.

        A cluster of any shape has no centre, so this is the distance to its nearest sampled row.
        Where several of its rows vote in `predict`, it is 1 / √(Σ 1/d²) over them: the distance
        from which one row would cast as strong a vote. A sampled row is at 0 from its own cluster,
        so fitted rows look nearer than new ones. `fit_transform`, `set_output` and
        `get_feature_names_out` work as for KMeans.
        """
        vote, table = self._checked_query(X, "transform")
        return vote.cluster_distances(table)

    @property
    def _n_features_out(self) -> int:
        """How many names scikit-learn's `get_feature_names_out` gives."""
        return int(self.ball_labels_.max()) + 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        precomputed = self.kernels == "precomputed"
        tags.input_tags.pairwise = precomputed
        tags.input_tags.sparse = not precomputed
        tags.input_tags.allow_nan = not precomputed and self.metric is None
        return tags

    def _fit_sample(
        self,
        table: Table,
        preset: Preset,
        rng: np.random.Generator,
        sampling: Progress,
        learning: Progress,
    ) -> tuple[Ints, Clustering, Vote]:
        rows, columns = table.shape
        clusters = self.n_clusters
        self._check_memory(preset, min(rows, self.sample_size), columns=columns)
        scaling = self._fit_scaling(table, preset)
        sampler = Sampler(table, scaling, rng)
        sample = sampler.draw(self.sample_size, clusters, preset.top_up, sampling)
        self._check_enough(len(sample.rows), "distinct rows once scaled")
        index = NeighborIndex(sample.vectors, scaling.norm)
        # These are many small products. NumPy's and SciPy's pools of threads would spin against
        # each other between them, and take several times as long.
        with threadpool_limits(1):
            clustering = Method(preset, clusters, rng).cluster_vectors(index, learning)
        return sample.rows, clustering, Vote(scaling, index, clustering.labels)

    def _fit_scaling(self, table: Table, preset: Preset) -> Scaling:
        features = self.metric is None
        wide = table.shape[1] >= preset.unit_rows_from
        z_score = features if self.scale_columns is None else self.scale_columns
        unit_rows = features and wide if self.scale_rows is None else self.scale_rows
        return fit_scaling(table, self.metric, z_score, unit_rows, preset.fill_with_mean)

    def _publish(self, clustering: Clustering, balls: Ints) -> None:
        self.labelling_, self.ball_labels_ = clustering.labelling
        self.labels_ = self.ball_labels_[balls]
        self.ball_membership_ = balls
        self.ball_sizes_ = np.bincount(balls)
        self.kernel_names_ = clustering.kernel_names
        self.kernel_weights_ = clustering.weights
        self.objective_history_ = np.array(clustering.objective_history)
        self.n_iter_ = len(self.objective_history_)
        self.converged_ = clustering.converged
        self.warnings_ = clustering.warnings(self.n_clusters)

    def _checked_parameters(self) -> Preset:
        checked_count("n_clusters", self.n_clusters, 1)
        checked_count("memory_budget_mb", self.memory_budget_mb, 1)
        preset = checked_preset(self.preset)
        if self.kernels is not None:
            preset = replace(preset, kernels=self.kernels)
        if self.metric is not None:  # the caller has said which rows are near
            preset = replace(preset, whitening=False)
        if preset.kernels != "precomputed":
            checked_count("sample_size", self.sample_size, self.n_clusters)
        for name in ("scale_columns", "scale_rows"):
            if (switch := getattr(self, name)) not in (None, True, False):
                raise ValueError(f"{name} must be True, False or None; got {switch!r}")
        if self.metric not in (None, *get_args(MetricName)):
            names = ", ".join(get_args(MetricName))
            raise ValueError(f"metric must be one of {names}, or None; got {self.metric!r}")
        if self.scale_columns and self.metric is not None and Metric(self.metric).spherical:
            raise ValueError(f"scale_columns would distort {self.metric} distances")
        return preset

    def _checked_query(self, X: ArrayLike, action: str) -> tuple[Vote, Table]:
        check_is_fitted(self)
        if self._vote is None:
            raise ValueError(f"a fit on precomputed kernels cannot {action}; use its labels_")
        table = _checked_table(X, self.metric)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._vote, table

    def _checked_kernels(self, X: Any, preset: Preset) -> AnyArray:
        given: AnyArray = check_array(X, allow_nd=True, input_name="X")
        if given.ndim > 3 or not 0 < given.shape[-1] == given.shape[-2]:
            raise ValueError(f"kernels must have shape (n, n) or (P, n, n); got {given.shape}")
        matrices = given.reshape(-1, *given.shape[-2:])
        self._check_enough(matrices.shape[1], "rows")
        self._check_memory(preset, matrices.shape[1], kernels=len(matrices))
        return matrices

    def _check_enough(self, count: int, what: str) -> None:
        if count < self.n_clusters:
            raise ValueError(f"n_clusters is {self.n_clusters}, but X has only {count} {what}")

    def _check_memory(self, preset: Preset, rows: int, **sizes: int) -> None:
        needed = needed_mb(preset, int(self.n_clusters), int(rows), **sizes)
        if needed > self.memory_budget_mb:
            remedy = "pass fewer" if preset.kernels == "precomputed" else "lower sample_size"
            raise ValueError(
                f"kernels on {rows:,} rows need about {needed:,.0f} MB, but memory_budget_mb is "
                f"{self.memory_budget_mb:,}: {remedy} or raise the budget"
            )


def _checked_table(X: Any, metric: MetricName | None) -> Table:
    """A numeric array is not copied or converted: it is read a chunk at a time."""
    finite = "allow-nan" if metric is None else True
    table: Table = check_array(X, accept_sparse="csr", ensure_all_finite=finite, input_name="X")
    if table.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers; got {table.dtype}")
    return table
