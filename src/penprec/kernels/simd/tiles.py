"""Move small squares of a matrix through the vector registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from penprec.kernels.simd.vector import LANES, element, intrinsic, shuffle

QUAD = 4  # The side of a gathered square.
_INT = ir.IntType(32)


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    width, half = len(rows), len(rows) // 2
    weaves = [[start + i // 2 + width * (i % 2) for i in range(width)] for start in (0, half)]
    for _ in range(half.bit_length()):  # Perfect shuffles swap the row and column bits.
        rows = [shuffle(builder, rows[i], rows[i + half], w) for i in range(half) for w in weaves]
    return rows


def _row_length(context: Any, builder: Any, kind: Any, matrix: Any) -> Any:
    return builder.extract_value(context.make_array(kind)(context, builder, matrix).shape, 1)


@intrinsic
def transpose_tile(_: Any, source: Any, corner: Any, target: Any, target_corner: Any) -> Any:
    """Copy the 16 × 16 tile at an offset of one matrix, transposed, to an offset of another."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # A whole tile would not fit in the registers, so it goes in squares with 32-byte rows.
        side = 256 // source.dtype.bitwidth
        row = ir.VectorType(context.get_value_type(source.dtype), side).as_pointer()

        def rows(kind: Any, matrix: Any, start: Any, top: Any, left: Any) -> list[Any]:
            stride = _row_length(context, builder, kind, matrix)
            start = builder.add(start, builder.add(builder.mul(top, stride), left))
            offsets = (builder.add(start, builder.mul(stride, top.type(i))) for i in range(side))
            places = (element(context, builder, kind, matrix, at, side) for at in offsets)
            return [builder.bitcast(place, row) for place in places]

        steps = [cgutils.intp_t(each) for each in (0, LANES, side)]
        with (
            cgutils.for_range_slice(builder, *steps) as (left, _),
            cgutils.for_range_slice(builder, *steps) as (top, _),
        ):
            square = [
                builder.load(at, align=4) for at in rows(source, values[0], values[1], top, left)
            ]
            places = rows(target, values[2], values[3], left, top)
            for vector, place in zip(_transposed(builder, square), places, strict=True):
                builder.store(vector, place, align=4)

    return types.void(source, types.intp, target, types.intp), generate


@intrinsic
def gather_rows(_: Any, source: Any, indices: Any, top: Any, strips: Any) -> Any:
    """Copy four rows of a principal submatrix, from `top` on, as far as the diagonal.

    They also become columns. Entry (a, b) goes to `strips[b // 16, a, b % 16]`.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        top, number = values[2], cgutils.intp_t
        stride, height = (
            _row_length(context, builder, signature.args[k], values[k]) for k in (0, 3)
        )

        def four(first: Any) -> list[Any]:
            start = element(context, builder, indices, values[1], first, QUAD)
            loaded = (builder.load(builder.gep(start, [_INT(i)])) for i in range(QUAD))
            return [builder.zext(index, number) for index in loaded]

        def put(square: list[Any], a: Any, b: Any) -> None:
            strip = builder.mul(builder.and_(b, number(-LANES)), height)
            within = builder.add(builder.mul(a, number(LANES)), builder.and_(b, number(LANES - 1)))
            corner = builder.add(strip, within)
            start = element(context, builder, strips, values[3], corner, 3 * LANES + QUAD)
            for i, row in enumerate(square):
                place = builder.gep(start, [_INT(i * LANES)])
                builder.store(row, builder.bitcast(place, row.type.as_pointer()), align=4)

        starts = [builder.mul(i, stride) for i in four(top)]
        quad = ir.VectorType(context.get_value_type(source.dtype), QUAD)
        steps = number(0), builder.add(top, number(1)), number(QUAD)
        with cgutils.for_range_slice(builder, *steps) as (left, _):
            columns, rows = four(left), []
            for start in starts:
                row = ir.Constant(quad, None)
                for lane, j in enumerate(columns):
                    place = element(context, builder, source, values[0], builder.add(start, j))
                    row = builder.insert_element(row, builder.load(place), _INT(lane))
                rows.append(row)
            put(rows, top, left)
            put(_transposed(builder, rows), left, top)

    return types.void(source, indices, types.intp, strips), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at an offset, which need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        line = element(context, builder, array, values[0], values[1], 0)
        line = builder.bitcast(line, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [line, _INT(0), _INT(2), _INT(1)])  # To read, into level 2, data.

    return types.void(array, types.intp), generate
