import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

from penprec import JointPrecision, PenalisedPrecision, PenalisedPrecisionIC, datasets, plotting
from penprec.inference import compare
from penprec.penalties import L1, Fused

MODEL = PenalisedPrecision(L1(0.1), standardise=True)


def sample(sizes, seed=0, p=5):
    return datasets.make_chain(sum(sizes), p, random_state=seed).X, np.repeat(
        range(len(sizes)), sizes
    )


def test_two_variables_give_fishers_test_of_two_correlations():
    X, y = sample((50, 120), p=2)
    z = [np.arctanh(np.corrcoef(X[y == k].T)[0, 1]) for k in (0, 1)]
    expected = 2 * stats.norm.sf(abs(z[0] - z[1]) / np.sqrt(1 / 47 + 1 / 117))
    result = compare(MODEL, X, y)
    assert result.method == "debiased" and result.p_value == pytest.approx(expected, rel=0.05)
    assert result.edges().difference[0] == pytest.approx(np.tanh(z[0]) - np.tanh(z[1]))
    assert result.strengths[1] == pytest.approx(
        abs(MODEL.fit(X[y == 1]).partial_correlation_[0, 1])
    )


@pytest.mark.parametrize(
    ("sizes", "options"), [((60, 200, 100), {}), ((80, 80), {"paired": True, "n_permutations": 19})]
)
def test_null_p_values_are_uniform_whatever_the_means_and_variances(sizes, options):
    found = []
    for seed in range(60):
        X, y = sample(sizes, seed)
        if options:
            X[y == 1] += X[y == 0]
        found.append(
            compare(
                MODEL, (X + 3 * y[:, None]) * (1 + y[:, None]), y, random_state=0, **options
            ).p_value
        )
    assert 0.4 < np.mean(found) < 0.65 and np.mean(np.less_equal(found, 0.05)) <= 0.12


@pytest.mark.parametrize(
    "model",
    [PenalisedPrecisionIC(covariance="polychoric"), JointPrecision(covariance="polychoric")],
)
def test_permutations_find_the_edge_that_differs(model):
    X, y = sample((300, 500, 200))
    X = np.digitize(X, [-1, 0, 1])
    X[y == 2, 0] = 3 - X[y == 2, 0]
    result = compare(model, X, y, n_permutations=39, random_state=0)
    assert (
        result.method == "permutation"
        and result.p_value == result.largest_difference_p_value == 1 / 40
    )
    (first,) = result.edges(fdr=0.001).itertuples()
    assert (
        (first.source, first.target) == (0, 1)
        and 2 in (first.group_a, first.group_b)
        and first.lower > 0.5
    )
    assert not len(result.edges(fdr=0.01, between=(0, 1)))


def test_workers_do_not_change_the_result():
    from joblib import parallel_config

    X, y = sample((40, 60))
    with parallel_config(backend="threading"):
        one, two = (
            compare(MODEL, X, y, method="permutation", n_permutations=20, random_state=1, n_jobs=n)
            for n in (1, 2)
        )
    assert one.edges().equals(two.edges()) and one.strength_p_value == two.strength_p_value


def test_a_resample_chooses_the_alpha_of_the_whole_path():
    for seed in range(20):
        X, quick = datasets.make_random(300, 12, random_state=seed).X, PenalisedPrecisionIC()
        quick._is_resample = True
        assert (
            quick.fit(X).alpha_ == PenalisedPrecisionIC().fit(X).alpha_ and len(quick.alphas_) < 50
        )


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0] * 100, {}, "only 1 class"),
        ([0, 1] * 49, {}, "each of the 100 rows"),
        ([np.nan] + [0.0] * 49 + [1.0] * 50, {}, "missing label"),
        ([0] * 97 + [1] * 3, {}, "In group 1: "),
        ([0] * 40 + [1] * 60, {"paired": True}, "groups of one size"),
        ([0, 1] * 50, {"paired": True, "method": "debiased"}, "independent groups"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        compare(MODEL, sample((100,))[0], y, **options)


def test_plots_share_a_layout_and_a_scale():
    X, y = sample((200, 200))
    X[y == 1] = X[y == 1] + 1.5 * np.random.default_rng(0).normal(size=(200, 5))
    model = JointPrecision(L1(0.02), Fused(L1(0.01))).fit(X, np.array(["$a", "b"])[y])
    strong, weak = plotting.plot_groups(model)
    np.testing.assert_array_equal(
        strong.collections[-1].get_offsets(), weak.collections[-1].get_offsets()
    )
    assert max(weak.collections[0].get_linewidths()) < 0.7 * max(
        strong.collections[0].get_linewidths()
    )
    assert (
        len(plotting.plot_difference(model, "$a", "b").collections[0].get_segments())
        == model.n_edges_
    )
    result = compare(MODEL, X, y)
    assert len(plotting.plot_difference(result, 0, 1).collections[0].get_segments()) == len(
        result.edges(fdr=0.05)
    )
    line = plotting.plot_edges_over_time(model).lines[1].get_ydata()
    assert np.ptp(line) == pytest.approx(np.ptp(model.partial_correlations_, axis=0).max())
    strong.figure.canvas.draw()
    pyplot.close("all")
