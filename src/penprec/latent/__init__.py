"""Sparse minus low-rank precision matrices, for data with hidden factors."""
