"""Granular-ball multiple kernel k-means. `kcenter.kernel` exports it."""
