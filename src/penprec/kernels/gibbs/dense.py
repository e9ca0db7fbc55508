"""Dense algebra on square matrices that are padded with zeros to a multiple of `LANES` above p."""

import math

from penprec.kernels.compile import helper, kernel
from penprec.kernels.simd.vector import LANES, load, store, total, zero
from penprec.typing import Floats


@helper
def dot(matrix: Floats, row: int, vector: Floats, start: int) -> float:
    """Multiply a row by a vector that is 0 before `start`."""
    width, sums = len(vector), zero(matrix)
    for column in range(start - start % LANES, width, LANES):
        sums = sums + load(matrix, row * width + column) * load(vector, column)
    return total(sums)


@kernel
def factorise(work: Floats, p: int) -> bool:
    """Overwrite the upper triangle with U, where UᵀU is the matrix, and column p with U⁻ᵀ of it.

    Four rows at a time stay in registers while all earlier rows are taken from them.
    """
    width = len(work)
    for top in range(0, p, 4):
        first = top - top % LANES
        for column in range(first, width, LANES):
            at = top * width + column
            a, b = load(work, at), load(work, at + width)
            c, d = load(work, at + 2 * width), load(work, at + 3 * width)
            for k in range(top):
                earlier = load(work, k * width + column)
                a = a - earlier * work[k, top]
                b = b - earlier * work[k, top + 1]
                c = c - earlier * work[k, top + 2]
                d = d - earlier * work[k, top + 3]
            store(work, at, a)
            store(work, at + width, b)
            store(work, at + 2 * width, c)
            store(work, at + 3 * width, d)
        for row in range(top, min(top + 4, p)):
            pivot = work[row, row]
            for k in range(top, row):
                pivot -= work[k, row] ** 2
            if not 0 < pivot < math.inf:
                return False
            inverse_root = 1 / math.sqrt(pivot)
            for column in range(first, width, LANES):
                a = load(work, row * width + column)
                for k in range(top, row):
                    a = a - load(work, k * width + column) * work[k, row]
                store(work, row * width + column, a * inverse_root)
    return True


@kernel
def back_substitute(factor: Floats, p: int, right: Floats, solution: Floats) -> None:
    for i in range(len(solution)):
        solution[i] = 0.0
    for i in range(p - 1, -1, -1):
        solution[i] = (right[i] - dot(factor, i, solution, i + 1)) * (1 / factor[i, i])


@helper
def add_outer(matrix: Floats, p: int, vector: Floats, weight: float) -> None:
    width = len(vector)
    for i in range(p):
        amount = weight * vector[i]
        for column in range(0, width, LANES):
            at = i * width + column
            store(matrix, at, load(matrix, at) + load(vector, column) * amount)


@helper
def copy_scaled(source: Floats, p: int, scale: float, target: Floats) -> None:
    for at in range(0, p * len(source), LANES):
        store(target, at, load(source, at) * scale)
