"""Time penprec beside other solvers. Run `python -m benchmarks --help` from a clone."""
