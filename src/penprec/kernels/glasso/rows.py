"""What the sweeps, their certificate and the sparse inverse do with whole rows of W."""

from typing import Any

from penprec.kernels.compile import helper, subroutine
from penprec.kernels.simd.span import span
from penprec.kernels.simd.tiles import QUAD, transpose_tile
from penprec.kernels.simd.vector import LANES, load, maximum, spread, store, zero
from penprec.typing import Floats, Indices

#: The processor fetches ahead along about this many rows at once. With more it waits for memory.
_STREAMS = 8


@helper
def rounding_error(W: Floats) -> float:
    """Return the machine epsilon of W's type."""
    return 2.0**-23 if W.itemsize == 4 else 2.0**-52


@helper
def bound_violation(entries: Any, S: Floats, bounds: Floats, scale: Floats, j: int, at: int) -> Any:
    """Return how far 16 entries of row j, from `at` on, lie outside the dual bounds."""
    stride = S.shape[1]
    above = j * stride + at if bounds.shape[1] > 1 else at
    below = above + (bounds.shape[0] - 1) * bounds.shape[1] * stride
    offset, unit = entries - load(S, j * stride + at), load(scale, at) * scale[j]
    return maximum(offset - load(bounds, above) * unit, offset * -1 - load(bounds, below) * unit)


@subroutine
def combine_rows(
    W: Floats,
    rows: Indices,
    factors: Floats,
    first: int,
    end: int,
    limit: int,
    out: Floats,
) -> None:
    """Sum `rows[first:end]` of W, times their `factors`, into `out[:limit]`."""
    stride = W.shape[1]
    for batch in span(first, max(end, first + 1), _STREAMS):
        stop = min(batch + _STREAMS, end)
        for at in span(0, limit, 2 * LANES):
            other = LANES if at + LANES < limit else 0
            a = b = zero(out)
            if batch > first:
                a, b = load(out, at), load(out, at + other)
            for n in span(batch, stop, 1):
                offset, factor = rows[n] * stride + at, spread(factors[n])
                a = a + factor * load(W, offset)
                b = b + factor * load(W, offset + other)
            store(out, at, a)
            store(out, at + other, b)


@helper
def mirror_row(W: Floats, j: int, p: int, limit: int) -> None:
    """Copy the first `limit` entries of row j to its column, now or with the rest of its tile."""
    stride, panel = W.shape[1], j & -LANES
    for i in span(panel, min(panel + LANES, limit), 1):
        W[i, j] = W[j, i]
    # Writing columns is slow, so the others wait until a whole tile can be mirrored.
    if j == panel + LANES - 1 or j == p - 1:
        for left in span(0, limit, LANES):
            if left != panel:
                transpose_tile(W, panel * stride + left, W, left * stride + panel)


@helper
def complete_rows(W: Floats, rows: Indices, first: int, end: int, j: int) -> None:
    """Give `rows[first:end]` the columns before j that `mirror_row` has yet to write."""
    for late in span(j & -LANES, j, QUAD):
        for a in span(first, end, 1):
            for step in range(QUAD):
                W[rows[a], late + step] = W[late + step, rows[a]]
