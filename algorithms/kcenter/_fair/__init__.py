"""Fair k-center. `kcenter.fair` exports it."""
