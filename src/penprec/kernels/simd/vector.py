"""Sixteen floats as one value, for kernels whose loops are too short to auto-vectorise.

LLVM maps the type onto whatever vector registers the processor has. Offsets count elements
from the start of a C-contiguous array. Rows are padded to `LANES`, since offsets are checked only
under NUMBA_BOUNDSCHECK=1.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 16  # A cache line of float32, and the widest register.
_INT = ir.IntType(32)
# An intrinsic's first parameter is not passed by its callers, which type checkers cannot know.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Vector) -> None:
        scalar = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, LANES))


def shuffle(builder: Any, first: Any, second: Any, positions: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(positions)), positions)
    return builder.shuffle_vector(first, second, mask)


def element(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int = 1
) -> Any:
    """Return the address at an offset, from which `count` elements will be read or written."""
    array = context.make_array(array_type)(context, builder, array)
    for step in (0, count - 1) if config.BOUNDSCHECK and count else ():  # type: ignore[attr-defined]
        place = builder.add(offset, offset.type(step))
        cgutils.do_boundscheck(context, builder, place, array.nitems)
    return builder.gep(array.data, [offset])


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    vector = context.get_value_type(Vector(array_type.dtype))
    start = element(context, builder, array_type, array, offset, LANES)
    return builder.bitcast(start, vector.as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    vector = context.get_value_type(target)
    if isinstance(source, Vector):
        convert = builder.fpext if target.dtype == types.float64 else builder.fptrunc
        return value if source == target else convert(value, vector)
    scalar = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(ir.Constant(vector, None), scalar, _INT(0))
    return shuffle(builder, first, first, [0] * LANES)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _is_positive(builder: Any, lanes: Any) -> Any:
    return builder.fcmp_ordered(">", lanes, ir.Constant(lanes.type, None))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _binary(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a code generator. The right operand is broadcast or converted to match the left."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        return emit(builder, values[0], _as_vector(context, builder, values[1], right, left))

    return generate


def _lanewise(emit: Callable[..., Any]) -> Any:
    def operation(_: Any, left: Any, right: Any) -> Any:
        return left(left, right), _binary(emit)

    return intrinsic(operation)


def _reduction(emit: Callable[..., Any]) -> Any:
    def operation(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector, width = values[0], LANES
            while width := width // 2:
                low = shuffle(builder, vector, vector, list(range(width)))
                high = shuffle(builder, vector, vector, list(range(width, 2 * width)))
                vector = emit(builder, low, high)
            return builder.extract_element(vector, _INT(0))

        return lanes.dtype(lanes), generate

    return intrinsic(operation)


def _operator_type(left: Any, right: Any) -> Any:
    return left if isinstance(left, Vector) else None


for _symbol, _name in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    extending.type_callable(_symbol)(lambda _: _operator_type)
    extending.lower_builtin(_symbol, Vector, types.Any)(_binary(_arithmetic(_name)))

maximum = _lanewise(_larger)
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
largest = _reduction(_larger)
total = _reduction(_arithmetic("fadd"))


@intrinsic
def zero(_: Any, like: Any) -> Any:
    """Return zeros of an array's dtype."""
    lanes = Vector(like.dtype)
    return lanes(like), lambda context, *_: ir.Constant(context.get_value_type(lanes), None)


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Return a number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], number, signature.return_type)

    return Vector(number)(number), generate


@intrinsic
def magnitude(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.fabs.v{LANES}f{lanes.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return lanes(lanes), generate


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, array, *values), align=4)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _as_vector(context, builder, values[2], lanes, Vector(array.dtype))
        builder.store(vector, address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def gather(_: Any, array: Any, offset: Any, indices: Any, first: Any) -> Any:
    """Load the elements at `offset` plus each of the 16 indices from `first` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        positions = element(context, builder, indices, values[2], values[3], LANES)
        lanes = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane in map(_INT, range(LANES)):
            position = builder.load(builder.gep(positions, [lane]))
            at = builder.add(values[1], context.cast(builder, position, indices.dtype, types.intp))
            entry = builder.load(element(context, builder, array, values[0], at))
            lanes = builder.insert_element(lanes, entry, lane)
        return lanes

    return Vector(array.dtype)(array, types.intp, indices, types.intp), generate


@intrinsic
def where_positive(_: Any, test: Any, chosen: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen_lanes = _as_vector(context, builder, values[1], chosen, test)
        other_lanes = _as_vector(context, builder, values[2], otherwise, test)
        return builder.select(_is_positive(builder, values[0]), chosen_lanes, other_lanes)

    return test(test, chosen, otherwise), generate


@intrinsic
def positive_bits(_: Any, lanes: Any) -> Any:
    """Return an integer whose bit i says whether lane i is positive."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        positive = _is_positive(builder, values[0])
        return builder.zext(builder.bitcast(positive, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(lanes), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])
