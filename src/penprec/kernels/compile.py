"""The one set of compiler options that every kernel uses."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])

# Full fastmath would assume away infinite weights; these flags vectorise as well.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    compiled = njit(**_OPTIONS)(function)
    with suppress(OSError, RuntimeError):  # With no source or no cache folder, compile each time.
        function.__qualname__ += "_" + _digest_of_imports(function.__code__.co_filename)
        compiled.enable_caching()
    return cast(Function, compiled)


@cache
def _digest_of_imports(filename: str) -> str:
    """Fingerprint the kernel modules that a file imports, since numba watches only the file."""
    path = Path(filename)
    imported = re.findall(rb"from penprec\.kernels\.(\w+)", path.read_bytes())
    sources = (path.with_name(f"{name.decode()}.py").read_bytes() for name in imported)
    return f"{zlib.crc32(b''.join(sources)):08x}"


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and counts no references."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False, "forceinline": True}
    return cast(Function, njit(**options)(function))
