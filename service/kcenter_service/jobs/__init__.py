"""Batch jobs: fair k-center and kernel clustering, in worker processes."""
