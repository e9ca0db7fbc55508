"""Compiled loops. They see only arrays, and no other layer imports numba."""
