"""Fair k-center. `kcenter.fair` exports it.

*Anchors* are chosen farthest-first, ignoring groups; the first j of them have radius r_j. λ_j is
the least distance within which those j can each be moved to a group, so that the quotas can still
be completed. A maximum flow tests a distance. The moved anchors reach every point within λ_j + r_j,
and each algorithm looks for a good j.

These modules follow Gadekar, Gionis, Thejaswi and Tu (arXiv:2512.24934), and the cheap traversal
follows Burkhardt et al. (arXiv:2402.04035). Both were reconstructed from a summary of the papers.

- `anchors`: the exact traversal, and the cheap one with 2k queries.
- `placement`: the test and λ_j. Upper quotas are ours.
- `medians`: λ_j by weighted medians.
- `ordinal`: factor 3, the predicate search of factor 5, and building the centres. The tie rules
  and lower bounds are ours.

The others are ours.

- `first_answer` takes the same steps from coordinates, and fills the other seats farthest-first.
- `polish` runs the streams' packing bound and swap search, held to the quotas. The packing bound
  finds balls that share no point. If there are more than k, or the groups inside them cannot give
  each one a centre, their radius is too small. The last fifth of the polish looks for weighted
  witnesses, with the quotas as side constraints. They prove more where k is small enough for their
  linear program to finish.
- `margins`, `first_panel` and `reseating` do the same for several attributes. The points that agree
  in all attributes form a *cell*, and the test is an integer program that deals the seats to the
  cells. It may give up, after 1,000 nodes or among more than 1,000 cells. If no test gives up, the
  factor 3 holds here too.
"""
