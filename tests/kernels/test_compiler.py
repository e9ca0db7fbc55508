"""The kernels' own indexing, allocation and extremes, against the same functions in Python."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from penprec.kernels.compile import helper, kernel
from penprec.kernels.compiler.builtins import CACHE_LINE


@kernel
def extremes(a, b, count):
    return min(a, b), max(a, b), max(a, count, b), min(count, 3), min(1.0, a, b, count)


@pytest.mark.parametrize("a", [-2.5, 0.5, np.inf, np.nan])
@pytest.mark.parametrize("b", [-np.inf, 2.0, np.nan])
@pytest.mark.parametrize("count", [-7, 5, np.uint32(2**31 + 5)])
def test_min_and_max_are_pythons_even_with_nan_and_mixed_types(a, b, count):
    assert_array_equal(extremes(a, b, count), extremes.py_func(a, b, count))


@helper
def add_row(target, row):
    for k in range(len(row)):
        target[k] += row[k]


@kernel
def rearranged(cube, order):
    out, totals = np.zeros((len(order), 2, cube.shape[2]), cube.dtype), np.empty(len(order))
    for a in range(len(order)):
        add_row(out[a, 1], cube[order[a]][a % 2])
        out[a, 0, 0] = totals[a] = cube[order[a], 1, 2]
    return out, totals, out[1]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_entries_and_rows_are_numpys(layout):
    cube = layout(np.arange(60, dtype=np.float32).reshape(4, 3, 5))
    order = np.array([3, 0, 2], np.uint32)
    out, totals, view = rearranged(cube, order)
    expected = np.zeros((3, 2, 5), np.float32)
    expected[:, 1], expected[:, 0, 0] = cube[order, [0, 1, 0]], cube[order, 1, 2]
    assert_array_equal(out, expected, strict=True)
    assert_array_equal(totals, cube[order, 1, 2].astype(float), strict=True)
    assert out.ctypes.data % CACHE_LINE == 0
    del out
    assert_array_equal(view, expected[1])


@kernel
def allocate(size):
    return np.empty(size)


def test_an_allocation_that_fails_is_a_memory_error():
    with pytest.raises(MemoryError):
        allocate(2**55)
