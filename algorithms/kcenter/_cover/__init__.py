"""k-center as a covering problem: linear programs prove bounds, integer programs close gaps.

Describe a problem with a class from `problem.py` or `anywhere.py`, and pass it to `tighten` or
`fewest`. This package has no clock and imports no search: both are passed in.

Three methods take turns until the gap is proven:

- The swap search gives centres. It needs coordinates, so a matrix of costs goes without it.
- A linear program covers each witness once with the least total of fractional centres. Its dual
  gives the weights. Overloaded centres and uncovered points join it a few at a time.
- An integer program does the same with whole centres, on the witnesses so far, and without the
  centres that others outdo. It gives both centres and bounds.
"""
