"""`min`, `max`, `np.empty` and `np.zeros` as a few instructions.

numba compiles a function of its own for each of them, with each set of argument types.
In a kernel, every new array also starts on a cache line.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.extending import lower_builtin, type_callable
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype, from_dtype

CACHE_LINE = 64


def _define(typer: Callable[..., Any], generate: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that only kernels can call."""

    def function() -> None:
        raise NotImplementedError

    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(generate)
    return function


def _extreme(beats: str) -> Callable[..., Any]:
    def typer(first: Any, second: Any, third: Any = None, fourth: Any = None) -> Any:
        kinds = (
            types.unliteral(kind) for kind in (first, second, third, fourth) if kind is not None
        )
        return from_dtype(np.result_type(*map(as_dtype, kinds)))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        compare = builder.fcmp_ordered
        if not isinstance(kind, types.Float):
            compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
        given = zip(values, signature.args, strict=True)
        return reduce(
            lambda best, other: builder.select(compare(beats, other, best), other, best),
            [context.cast(builder, value, source, kind) for value, source in given],
        )

    return _define(typer, generate)


def _allocation(*, clears: bool) -> Callable[..., Any]:
    def typer(shape: Any, dtype: Any = None) -> Any:
        ndim = len(shape) if isinstance(shape, types.BaseTuple) else 1
        return types.Array(types.float64 if dtype is None else dtype.dtype, ndim, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, given = signature.return_type, [(values[0], signature.args[0])]
        if hasattr(signature.args[0], "types"):
            given = [
                *zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0].types, strict=True)
            ]
        shape = [context.cast(builder, value, source, types.intp) for value, source in given]
        steps = [cgutils.intp_t(kind.dtype.bitwidth // 8)]
        for length in reversed(shape):
            steps.insert(0, builder.mul(steps[0], length))
        memory = context.nrt.meminfo_alloc_aligned(builder, steps[0], CACHE_LINE)
        data, array = context.nrt.meminfo_data(builder, memory), context.make_array(kind)
        if clears:
            cgutils.memset(builder, data, steps[0], 0)
        array = array(context, builder)
        data = builder.bitcast(data, array.data.type)
        populate_array(array, data, shape, steps[1:], steps[-1], memory)
        return array._getvalue()

    return _define(typer, generate)


_SUBSTITUTES = {
    min: _extreme("<"),
    max: _extreme(">"),
    np.empty: _allocation(clears=False),
    np.zeros: _allocation(clears=True),
}


@register_pass(mutates_CFG=False, analysis_only=False)
class SubstituteBuiltins(FunctionPass):
    _name = "penprec_substitute_builtins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            modules = {}
            for statement in block.find_insts(ir.Assign):
                source, value = statement.value, None
                if isinstance(source, ir.Global):
                    value = modules[statement.target.name] = source.value
                elif isinstance(source, ir.Expr) and source.op == "getattr":
                    value = getattr(modules.get(source.value.name), source.attr, None)
                if callable(value) and value in _SUBSTITUTES:
                    statement.value = ir.Global(value.__name__, _SUBSTITUTES[value], source.loc)
        return True
