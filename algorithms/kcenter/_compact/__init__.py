"""Compact mode: a (6+ε) answer from O(k+H) points per guess."""
