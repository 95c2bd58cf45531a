"""The published answer: steady centres above the ladder, tightened by local search."""
