"""Full mode: a (2+ε) answer from all live points."""
