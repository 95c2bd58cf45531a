"""From the embedding of the balls to their labels.

The paper's labelling favours clusters of equal size: it would rather halve a large cluster than
set a small one apart. The default therefore has others, each used only on evidence.
"""

import warnings
from typing import Literal, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from kcenter._mkkm.alternation import Alternation
from kcenter._mkkm.balls import averaging_matrix
from kcenter._mkkm.bank import NEGLIGIBLE, unit_rows
from kcenter._mkkm.neighbors import components
from kcenter._mkkm.spectrum import Eigenpairs, leading_eigenpairs
from kcenter.arrays import Floats, Ints

LabellingName = Literal["embedding", "second", "components", "mixture", "direct"]

_RESTARTS = 10
_LEAST_EIGENVALUE = 1e-10  # as a share of the largest
_CUT_NEIGHBORS = 10
_LEAST_COMPONENT_ROWS = 25
_MIXTURE_STARTS = 5
_MIXTURE_COMPONENTS = 60  # over all starts, which bounds their cost
_MOST_MISFIT = 0.1  # log-likelihood per row; even very noisy moons or rings lose twice as much


class Labelling(NamedTuple):
    """A cluster for each ball, and the name of the rule that chose them."""

    name: LabellingName
    ball_labels: Ints


def embedding_labelling(result: Alternation, clusters: int, seed: int) -> Labelling:
    """The paper's: k-means on the unit rows of QZ, which are those of Z, once per member."""
    return Labelling("embedding", _label_embedding(result.embedding, result.balls, clusters, seed))


def second_labelling(result: Alternation, clusters: int, seed: int) -> Labelling:
    """The same after dividing by each ball's degree, so that a small cluster weighs as much."""
    roots = np.sqrt(np.bincount(result.balls))
    factors = np.sqrt(roots / np.maximum(result.fused_ball_kernel @ roots, NEGLIGIBLE))
    embedding = leading_eigenpairs(result.fused_ball_kernel * np.outer(factors, factors), clusters)
    return Labelling("second", _label_embedding(embedding, result.balls, clusters, seed))


def join_nearest_components(
    labelling: Labelling, vectors: Floats, balls: Ints, neighbors: Ints, seed: int
) -> Labelling:
    """Regroup by k-means a labelling that only shares out whole components of the graph.

    With more components than clusters some must be joined, and no walk can tell which are near.
    """
    labels = labelling.ball_labels
    links = balls[neighbors[:, :_CUT_NEIGHBORS]]
    parts = components(balls.repeat(links.shape[1]), links.ravel(), len(labels))
    if parts.max() <= labels.max() or _cut(labelling, balls, neighbors):
        return labelling
    centers = averaging_matrix(parts[balls]) @ vectors
    joined = _k_means(centers, parts[balls], int(labels.max()) + 1, seed)
    return Labelling("components", joined[parts]) if joined.max() == labels.max() else labelling


def mixture_labelling(vectors: Floats, balls: Ints, clusters: int, seed: int) -> Labelling | None:
    """Each ball's likeliest Gaussian, if the rows are close to one Gaussian per cluster.

    A graph cannot tell where such clusters meet once they touch, and a mixture can. The test is
    that more than twice as many Gaussians fit hardly better, by Akaike's criterion. Curved or
    lumpy clusters fail it, and it is not tried without two rows per parameter.
    """
    rows, columns = vectors.shape
    more = 2 * clusters + 2
    if rows < more * max((columns + 1) * (columns + 2), _LEAST_COMPONENT_ROWS):
        return None
    starts = min(max(_MIXTURE_COMPONENTS // clusters, 1), _MIXTURE_STARTS)
    options = {"tol": 1e-4, "reg_covar": 1e-4 * vectors.var(axis=0).mean(), "random_state": seed}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture = GaussianMixture(clusters, n_init=starts, init_params="k-means++", **options)
        mixture.fit(vectors)
        finer = GaussianMixture(more, max_iter=20, **options).fit(vectors)
    labels = (averaging_matrix(balls) @ mixture.predict_proba(vectors)).argmax(axis=1)
    misfit = (mixture.aic(vectors) - finer.aic(vectors)) / (2 * rows)
    if misfit > _MOST_MISFIT or len(np.unique(labels)) < clusters:
        return None
    return Labelling("mixture", labels)


def preferred(favorite: Labelling, rival: Labelling, balls: Ints, neighbors: Ints) -> Labelling:
    """The favourite, unless the rival parts under half as many rows from their neighbours."""
    halved = 2 * _cut(rival, balls, neighbors) < _cut(favorite, balls, neighbors)
    return rival if halved else favorite


def _cut(labelling: Labelling, balls: Ints, neighbors: Ints) -> int:
    labels = labelling.ball_labels[balls]
    return int(np.count_nonzero(labels[neighbors[:, :_CUT_NEIGHBORS]] != labels[:, None]))


def _label_embedding(embedding: Eigenpairs, balls: Ints, clusters: int, seed: int) -> Ints:
    values, vectors = embedding
    points = unit_rows(vectors[:, values >= min(_LEAST_EIGENVALUE * values[-1], values[-1])])
    return _k_means(points, balls, clusters, seed)


def _k_means(points: Floats, owners: Ints, clusters: int, seed: int) -> Ints:
    """Each point weighs as many rows as it owns. Labels have no gaps; too few points give fewer."""
    model = KMeans(min(clusters, len(points)), n_init=_RESTARTS, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        labels = model.fit_predict(points, sample_weight=np.bincount(owners))
    return np.unique(labels, return_inverse=True)[1]
