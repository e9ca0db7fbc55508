"""The one set of compiler options that every kernel uses."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])

# Full fastmath would assume away infinite weights; these flags vectorise as well.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk.

    The cache watches only the function's own file, so its helpers must live there too.
    """
    compiled = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # A read-only install without a cache folder compiles each time.
        compiled.enable_caching()
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and counts no references."""
    return cast(
        Function, njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)
    )
