"""Multiple kernel k-means on balls: embedding, weights and membership are updated in turn."""

from typing import NamedTuple

import numpy as np

from kcenter._core.progress import SILENT, Progress
from kcenter._mkkm.balls import membership_matrix, update_membership
from kcenter._mkkm.bank import NEGLIGIBLE, Bank, equal_weights, fuse
from kcenter._mkkm.presets import Preset
from kcenter._mkkm.spectrum import Eigenpairs, leading_eigenpairs
from kcenter.arrays import Floats, Ints

MOST_ITERATIONS = 30


class Alternation(NamedTuple):
    """The result of the alternating updates. Its parts all belong to the last iteration."""

    balls: Ints
    weights: Floats
    fused_ball_kernel: Floats
    embedding: Eigenpairs
    objective_history: list[float]
    converged: bool


def ball_kernels(bank: Bank, balls: Ints) -> Floats:
    """The size-weighted ball kernels B_p = QᵀK_pQ, where Q = G D^−½ has orthonormal columns."""
    return bank.projected(membership_matrix(balls, np.bincount(balls) ** -0.5))


def update_embedding(kernels: Floats, weights: Floats, clusters: int) -> Eigenpairs:
    """Z: the leading eigenvectors of the fused ball kernel."""
    return leading_eigenpairs(fuse(kernels, weights), clusters)


def kernel_losses(kernels: Floats, embedding: Floats, damping: float) -> Floats:
    """What the embedding leaves unexplained of each kernel, plus `damping` times the mean."""
    explained = (kernels @ embedding * embedding).sum(axis=(1, 2))
    losses: Floats = np.maximum(np.trace(kernels, axis1=1, axis2=2) - explained, NEGLIGIBLE)
    return losses + damping * float(losses.mean())


def update_weights(losses: Floats) -> Floats:
    """The weights that sum to 1 and minimise Σ w_p² L_p."""
    return 1 / losses / float(np.sum(1 / losses))


def alternate(
    bank: Bank, balls: Ints, clusters: int, preset: Preset, progress: Progress = SILENT
) -> Alternation:
    """Iterate until the objective settles. It may rise on the way, as rows change balls."""
    weights = equal_weights(bank)
    damping = preset.damping
    stale = True
    history: list[float] = []
    while True:
        if stale:
            kernels = ball_kernels(bank, balls)
            embedding = update_embedding(kernels, weights, clusters)
        weights = update_weights(kernel_losses(kernels, embedding.vectors, damping))
        embedding = update_embedding(kernels, weights, clusters)
        history.append(float(weights**2 @ kernel_losses(kernels, embedding.vectors, damping)))
        converged = _has_converged(history, preset.tolerance)
        if converged or len(history) == MOST_ITERATIONS:
            fused = fuse(kernels, weights)
            return Alternation(balls, weights, fused, embedding, history, converged)
        previous = balls
        balls = update_membership(bank.fused(weights), balls)
        stale = not np.array_equal(previous, balls)
        progress.report(1 - 0.8 ** len(history))  # most fits end long before the limit


def _has_converged(history: list[float], tolerance: float) -> bool:
    return len(history) > 1 and abs(history[-1] - history[-2]) <= tolerance * history[-2]
