"""Numerical solvers. They assume valid input, and say nothing about existence."""
