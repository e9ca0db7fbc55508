"""The product A·D·A on the pattern of a sparse symmetric D, for Newton's method."""

from penprec.kernels.compile import kernel
from penprec.typing import Floats, Indices


@kernel
def add_sparse_product(pairs: Indices, values: Floats, A: Floats, out: Floats) -> None:
    """Add D·A to `out`, with D given by one triangle."""
    for e in range(len(values)):
        i, j, value = pairs[0, e], pairs[1, e], values[e]
        for source, target in ((A[j], out[i]), (A[i], out[j])):
            for at in range(len(target)):
                target[at] += value * source[at]
            if i == j:
                break


@kernel
def row_products(pairs: Indices, A: Floats, B: Floats, out: Floats) -> None:
    """Set each entry of `out` to the product of a row of A and a row of B."""
    for e in range(len(out)):
        first, second = A[pairs[0, e]], B[pairs[1, e]]
        product = 0.0
        for at in range(len(first)):
            product += first[at] * second[at]
        out[e] = product
