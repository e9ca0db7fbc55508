import pickle
from math import inf, nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from penprec.penalties import (
    L1,
    MCP,
    MTP2,
    AdaptiveL1,
    GammaDiagonal,
    Horseshoe,
    LinearDiagonal,
    Log1pDiagonal,
)

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ("a", "b", "c", "d")
WEIGHTS = np.array([[0, 1, 2, inf], [1, 0, 0, 4], [2, 0, 0, 5], [inf, 4, 5, 0]])
TABLE = pd.DataFrame(WEIGHTS, index=NAMES, columns=NAMES)
orders = st.permutations(range(4))


def bound(weights, names=NAMES):
    return L1(weights=weights).bind(4, None, names).weights


def changed(i, j, value):
    weights = WEIGHTS.copy()
    weights[i, j] = value
    return pd.DataFrame(weights, index=NAMES, columns=NAMES)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(orders, orders, orders)
def test_tables_are_aligned_on_both_axes(rows, columns, data):
    weights = bound(TABLE.iloc[rows, columns], tuple(NAMES[i] for i in data))
    assert type(weights) is np.ndarray
    assert weights.flags.c_contiguous
    assert_array_equal(weights, WEIGHTS[np.ix_(data, data)])
    assert_array_equal(bound(pd.DataFrame(WEIGHTS).iloc[rows, columns], None), WEIGHTS)


def test_one_labelled_axis_is_enough():
    backwards = WEIGHTS[::-1, ::-1]
    assert_array_equal(bound(pd.DataFrame(backwards, columns=NAMES[::-1])), WEIGHTS)
    assert_array_equal(bound(pd.DataFrame(backwards, index=NAMES[::-1])), WEIGHTS)


def test_position_decides_where_either_side_has_no_names():
    assert_array_equal(bound(TABLE, None), WEIGHTS)
    assert_array_equal(bound(WEIGHTS.tolist()), WEIGHTS)
    assert_array_equal(bound(np.asfortranarray(WEIGHTS, dtype=np.float32)), WEIGHTS)
    assert_array_equal(bound(WEIGHTS > 1), WEIGHTS > 1)


def test_labels_survive_pickling_and_count_in_equality():
    penalty = pickle.loads(pickle.dumps(MCP(weights=TABLE)))
    assert penalty == MCP(weights=TABLE) != MCP(weights=WEIGHTS)
    assert_array_equal(penalty.bind(4, None, NAMES[::-1]).weights, WEIGHTS[::-1, ::-1])


@pytest.mark.parametrize("entry", [nan, -1, inf, 3, None, pd.NA, "-"])
def test_the_diagonal_is_ignored(entry):
    table = TABLE.astype(object)
    table.loc["b", "b"] = entry
    assert_array_equal(bound(table.infer_objects().iloc[[1, 2, 3, 0]]), WEIGHTS)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (changed(2, 0, nan), "columns 'a' and 'c' is NaN"),
        (changed(1, 3, -2), "columns 'b' and 'd' is -2"),
        (changed(1, 3, -inf).to_numpy(), "columns 1 and 3 is -inf"),
        (changed(0, 1, 1.001), "not symmetric: for columns 'a' and 'b'"),
        (changed(3, 0, 1e300), "not symmetric: for columns 'a' and 'd'"),
        (np.triu(WEIGHTS), "not symmetric"),
        (np.ones((4, 3)), r"square.*\(4, 3\)"),
        (np.ones(4), "square"),
        (2.0, "square"),
        (np.ones((3, 3)), r"shape \(4, 4\).*\(3, 3\)"),
        (np.ones((4, 4)) * 1j, "complex"),
        (TABLE.assign(c="text"), "column 'c'"),
        (TABLE.iloc[:3, :3], "nothing is given for column 'd'"),
        (TABLE.rename(index={"b": "z"}, columns={"b": "z"}), "column 'b'.*no match for column 'z'"),
        (TABLE.rename(index={"b": "z"}), "rows of weights do not match its columns"),
        (TABLE.rename(index={"b": "a"}, columns={"b": "a"}), "repeated for column 'a'"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        bound(weights)


@pytest.mark.parametrize("weights", [changed(0, 2, 2 + 1e-7), changed(1, 2, 1e-16)])
def test_rounding_is_removed(weights):
    assert_array_equal(bound(weights), WEIGHTS)


def test_a_huge_weight_hides_no_asymmetry():
    weights = np.minimum(changed(0, 1, 2), 1e30)
    with pytest.raises(ValueError, match="not symmetric"):
        L1(weights=weights)


def test_weights_are_a_private_copy():
    mine = WEIGHTS + np.eye(4)
    view = mine.view()
    view.flags.writeable = False
    penalty = L1(weights=view)
    assert mine[0, 0] == 1
    mine[:] = -1
    assert_array_equal(penalty.weights, WEIGHTS)
    with pytest.raises(ValueError, match="read-only"):
        penalty.weights[0, 1] = 9
    with pytest.raises(ValueError, match="non-negative"):
        L1(weights=view)


@pytest.mark.parametrize("weights", [WEIGHTS, TABLE, TABLE.iloc[::-1, ::-1]])
@pytest.mark.parametrize("kind", [L1, Horseshoe])
def test_weights_are_copied_only_once(kind, weights):
    penalty = kind(weights=weights)
    assert penalty.with_alpha(2).weights is penalty.weights
    ready = penalty.bind(4, 10, NAMES)
    assert ready.with_alpha(2).bind(4, 10, NAMES).weights is ready.weights


def test_multipliers_combine_weights_and_signs():
    assert_array_equal(MTP2().multipliers(), [[[inf]], [[1]]])
    positive, negative = L1(weights=WEIGHTS, positive=inf, negative=3).multipliers()
    assert np.isinf(positive).all()
    assert_array_equal(negative, 3 * WEIGHTS)
    free, _ = L1(weights=WEIGHTS, positive=0).multipliers()
    assert_array_equal(free, np.where(np.isinf(WEIGHTS), inf, 0))


def test_adaptive_weights():
    pilot = np.array([[1, 0.5, 0, 2], [0.5, 1, 0, 2], [0, 0, 1, 1e-200], [2, 2, 1e-200, 1]])
    second = AdaptiveL1(0.3, 2, weights=WEIGHTS, negative=5).reweighted(pilot)
    expected = [[0, 4, inf, inf], [4, 0, 0, 1], [inf, 0, 0, inf], [inf, 1, inf, 0]]
    assert second == L1(0.3, weights=expected, negative=5)
    assert_array_equal(AdaptiveL1().reweighted(pilot).weights[0], [0, 2, inf, 0.5])
    with pytest.raises(TypeError, match="pilot must be a penalty"):
        AdaptiveL1(pilot="ridge")


@pytest.mark.parametrize(
    "rate",
    [
        [1, 2, 3, 4],
        np.arange(1, 5),
        pd.Series([1, 2, 3, 4]),
        pd.Series([4, 2, 1, 3], index=list("dbac")),
        {"d": 4, "b": 2, "a": 1, "c": 3},
    ],
)
def test_diagonal_parameters_by_variable(rate):
    penalty = Log1pDiagonal(rate, [1, 1, inf, 3]).bind(4, None, NAMES)
    assert_array_equal(penalty.tails.log_rate, [1, 2, 0, 4])
    assert_allclose(penalty.value(np.full(4, 3.0)), np.log([4, 16, 1, 16]))
    assert_allclose(penalty.derivative(np.full(4, 3.0)), [0.25, 0.5, 0, 2 / 3])
    assert penalty.take(np.array([3, 0])) == Log1pDiagonal([4, 1], [3, 1])


def test_tails_by_variable():
    assert_array_equal(LinearDiagonal([0, 2]).tails.log_rate, [0, inf])
    gamma = GammaDiagonal([0.5, 3], [1, 2]).bind(2, 4, None)
    assert_array_equal(gamma.tails.zero_rate, [0.25, -1])
    assert_array_equal(gamma.tails.linear_rate, [0.5, 1])
    assert not gamma.is_convex
    assert gamma.take(np.array([1])).is_convex


def test_vectors_are_private_copies():
    mine = np.ones(3)
    penalty = LinearDiagonal(mine)
    mine[0] = 5
    assert penalty == LinearDiagonal([1, 1, 1])


@pytest.mark.parametrize(
    ("alpha", "message"),
    [
        ([1, -1, 1, 1], "alpha for column 1 must lie in"),
        ([1, 1, inf, 1], "alpha for column 2 must lie in"),
        (pd.Series([1, 2, nan, 0], index=NAMES), "alpha for column 'c' must lie in"),
        ({"a": 1, "b": "x"}, "column 'b'"),
        ({"a": 1, "b": 1, "c": 1}, "nothing is given for column 'd'"),
        ([1, 1], r"shape \(4,\)"),
        ([], "a number or a vector"),
        (np.ones((4, 4)), "a number or a vector"),
    ],
)
def test_bad_vectors_are_named(alpha, message):
    with pytest.raises(ValueError, match=message):
        LinearDiagonal(alpha).bind(4, None, NAMES)
