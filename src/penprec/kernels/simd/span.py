"""A `range` for short loops, which the compiler leaves as they are written.

LLVM would unroll and vectorise each loop, with a prologue and a remainder that cost more than
a few turns do, both to run and to compile.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from penprec.kernels.simd.vector import intrinsic


class _Span(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Span", types.intp)


@register_model(_Span)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Span) -> None:
        counter = ("counter", types.EphemeralPointer(types.intp))
        super().__init__(manager, kind, [counter, ("stop", types.intp), ("step", types.intp)])


@intrinsic
def span(_: Any, start: Any, stop: Any, step: Any) -> Any:
    """Count upwards from `start`, which must not be negative."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = cgutils.alloca_once(builder, values[0].type)
        builder.store(values[0], counter)
        return cgutils.make_anonymous_struct(builder, [counter, *values[1:]])

    return _Span()(types.intp, types.intp, types.intp), generate


@lower_builtin("getiter", _Span)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return values[0]


@lower_builtin("iternext", _Span)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    counter, stop, step = (builder.extract_value(values[0], field) for field in range(3))
    now = builder.load(counter)
    builder.assume(builder.icmp_signed(">=", now, now.type(0)))
    result.set_valid(builder.icmp_signed("<", now, stop))
    result.yield_(now)
    # An empty instruction hides the count of turns from the optimiser.
    unchanged = ir.InlineAsm(ir.FunctionType(now.type, [now.type]), "", "=r,0")
    following = builder.call(unchanged, [builder.add(now, step)], attrs=("readnone", "nounwind"))
    builder.store(following, counter)
