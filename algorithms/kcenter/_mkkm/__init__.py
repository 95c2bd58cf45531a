"""Granular-ball multiple kernel k-means. `kcenter.kernel` exports it.

The method is DK-GBMKKM, by Lian et al. (arXiv:2609.00647). We worked from a summary of that paper,
which fills its gaps partly from GB-MKKM (arXiv:2506.18637). The steps, by module:

1. `scaling`, `classic`: z-scores, unit rows, and twelve kernels, centred and normalised.
   Reconstructed: the Gaussian widths, as shares of the largest distance.
2. `generation`, `balls`: rows are packed into balls by their distances in the fused space. Balls
   of low centre consistency are split by kernel 2-means. Reconstructed: the start from about √rows
   balls, the threshold of twice the median, the seeds of a split, and when to stop.
3. `alternation`: on size-weighted ball kernels, the embedding, weights and membership are updated
   in turn, and empty balls are refilled. Reconstructed: the stopping rule, that a tied row stays in
   its ball, and that a ball keeps its last row.
4. `labelling`: k-means on the embedding's unit rows. Reconstructed: ten restarts, and dropping null
   eigenvectors.

The rest is ours. Sampling, voting and metrics serve both presets. The default preset also damps the
weights, caps the number of balls, and adds these:

- Graph kernels (`graph`) are powers of a lazy random walk. Each is kept as a low-rank factor, from
  its graph's 128 leading eigenvectors, or two per cluster if that is more. That smooths the
  shortest walks.
- Whitened graphs (`whitening`) add twelve such kernels when `metric` is None and the sample has no
  more rows than columns. Neighbours are found again after each principal direction's eigenvalue v
  is flattened to v / (v + mean).
- The top-up (`sampling`) covers all rows with 64 farthest-first centres (fewer for a small sample,
  and at least two per cluster), and draws 30 more rows from each thinly sampled cell. They are kept
  where they form an island: a group that is its own neighbourhood, and reaches farther from the
  rest than the cover's radius. Islands take at most a third of the sample.
- The labelling "second" divides by each ball's degree first, which suits clusters of unequal size.
  It is used if it separates under half as many rows from their ten nearest neighbours.
- The labelling "components" applies when the neighbour graph has more components than there are
  clusters. No walk can tell which to join, so k-means on their centres decides.
- The labelling "mixture" fits one Gaussian per cluster, which finds where touching clusters meet.
  It is used if over twice as many Gaussians fit hardly better, unless the labelling so far
  separates under half as many neighbours.
"""
