"""Changes to numba's compiler that halve the wait for a first fit. Users' code is not affected.

They extend classes that numba does not promise to keep, so `pyproject.toml` fixes its version.
"""
