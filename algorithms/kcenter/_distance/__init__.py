"""Compiled distances: between two points, and from many points to many centres."""
