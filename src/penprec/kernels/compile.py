"""The one set of compiler options that every kernel uses."""

import gc
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from numba import njit
from numba.core import event
from numba.extending import register_jitable

from penprec.kernels.compiler.pipeline import Compiler

# Full fastmath would assume away infinite weights; these flags vectorise as well.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}
# numba would compile a callee again for each literal that it is passed, unless so wrapped.
integer: Callable[[Any], int] = cast(Any, np.int64)
_NOTICE = (
    "penprec is compiling its kernels, which takes some seconds. They are then cached. "
    "`python -m penprec.precompile` compiles them all ahead."
)


class _Compiling(event.Listener):
    """Explains the wait when a kernel is first compiled, rather than read from the cache.

    It also pauses the garbage collector, whose passes over the compiler's many objects would take
    an eighth of the time. numba compiles under one lock, so the events nest.
    """

    has_explained, depth, was_collecting = False, 0, False

    def on_start(self, started: event.Event) -> None:
        if self.depth:
            self.depth += 1
        elif (started.data["dispatcher"].py_func.__module__ or "").startswith("penprec."):
            if not self.has_explained and sys.stderr is not None:
                print(_NOTICE, file=sys.stderr, flush=True)
            self.has_explained, self.depth, self.was_collecting = True, 1, gc.isenabled()
            gc.disable()

    def on_end(self, ended: event.Event) -> None:
        if self.depth == 1 and self.was_collecting:
            gc.enable()
        self.depth = max(self.depth - 1, 0)


event.register("numba:compile", _Compiling())


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    compiled = njit(**_OPTIONS)(function)
    if compiled is function:  # NUMBA_DISABLE_JIT is set.
        return function
    with suppress(OSError, RuntimeError):  # With no source or no cache folder, compile each time.
        function.__qualname__ += "_" + _digest()
        compiled.enable_caching()
    return cast(Function, compiled)


@cache
def _digest() -> str:
    """Fingerprint all the kernels, since numba watches only the file of the one that it caches."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"{zlib.crc32(b''.join(sources)):08x}"


def helper[Function: Callable[..., object]](function: Function, *, inline: bool = True) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and counts no references."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False, "forceinline": inline}
    return cast(Function, njit(**options)(function))


def subroutine[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a `helper` that is too long to repeat wherever it is called."""
    return helper(function, inline=False)


def shared[Function: Callable[..., object]](function: Function) -> Function:
    """Let kernels call a function, which stays plain Python for everyone else."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
