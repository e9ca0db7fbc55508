import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

from penprec import Gaussian, PenalisedPrecision, PenalisedPrecisionStARS, datasets, plotting
from penprec.inference import bootstrap, case_dropping
from penprec.inference.refitting import spawn_seeds
from penprec.penalties import L1

X = pd.DataFrame(datasets.make_random(300, 8, random_state=1).X, columns=list("abcdefgh"))
GROUPS, MODEL = list("xxxyyyzz"), PenalisedPrecision(L1(0.1), standardise=True).fit(X)


@pytest.fixture(scope="module")
def resampled():
    return bootstrap(MODEL, X, 60, random_state=0)


def test_a_small_graph_has_qgraphs_centralities():
    weights = np.zeros((6, 6))
    weights[[0, 1, 3], [1, 2, 4]] = 0.5, -0.2, 0.3
    table = Gaussian(np.eye(6) - weights - weights.T).nodes([1, 1, 2, 2, 2, 2])
    # From centrality_auto in qgraph 1.9.8, which has NA for the last three closenesses.
    np.testing.assert_allclose(table.closeness, [0.11111111, 0.14285714, 0.08333333, 0, 0, 0])
    assert table.betweenness.tolist() == [0, 1, 0, 0, 0, 0]
    assert (
        table.bridge_strength.tolist()
        == [0, 0.2, 0.2, 0, 0, 0]
        == (-table.bridge_expected_influence).tolist()
    )


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from([2, 9, 30, 300]), st.floats(0.5, 4), st.booleans())
def test_betweenness_is_that_of_networkx_even_with_ties(p, degree, has_ties):
    rng = np.random.default_rng(p)
    weights = (
        np.triu(rng.random((p, p)) < min(degree, 500 / p) / p, 1) * rng.choice([-1, 1], (p, p)) / 16
    )
    weights *= rng.choice([0.5, 1], (p, p)) if has_ties else rng.uniform(0.1, 1, (p, p))
    law = Gaussian(np.eye(p) + weights + weights.T)
    expected = nx.betweenness_centrality(law.to_networkx(), normalized=False, weight="distance")
    np.testing.assert_allclose(law.nodes().betweenness, list(expected.values()), atol=1e-9)


def test_predictability_is_the_r_squared_of_a_regression():
    from sklearn.linear_model import LinearRegression

    expected = [
        LinearRegression().fit(X.drop(columns=c), X[c]).score(X.drop(columns=c), X[c]) for c in X
    ]
    np.testing.assert_allclose(
        PenalisedPrecision(None, tol=1e-9).fit(X).nodes().predictability, expected, atol=1e-7
    )


def test_communities_find_the_hubs_and_reach_the_export(tmp_path):
    law = Gaussian(datasets.make_hub(2, 60, random_state=0).precision)
    assert law.communities().tolist() == list(np.repeat(range(3), 20))
    model = PenalisedPrecisionStARS(random_state=0).fit(X)
    nx.write_graphml(model.to_networkx(found := model.communities()), tmp_path / "graph")
    graph, first = nx.read_graphml(tmp_path / "graph"), model.edges().iloc[0]
    assert graph.nodes["a"] == model.nodes(found).loc["a"].to_dict()
    frequency = model.edge_frequencies_[tuple(X.columns.get_indexer([first.source, first.target]))]
    assert (
        graph.edges[first.source, first.target]["inclusion_frequency"]
        == first.inclusion_frequency
        == frequency
    )


def test_a_notebook_shows_the_summary_with_names_as_text():
    bundle = PenalisedPrecision(standardise=True).fit(X.add_prefix("<b>"))._repr_mimebundle_()
    assert "&lt;b&gt;a" in bundle["text/html"] and "Strongest" in bundle["text/plain"]
    assert "<pre>PenalisedPrecision\n" not in PenalisedPrecision()._repr_html_()


def test_node_ranges_and_differences_come_from_the_refits(resampled):
    edges, values = resampled.edges(), resampled.partial_correlations.toarray()
    strengths = {
        c: abs(values[:, (edges.source == c) | (edges.target == c)]).sum(axis=1) for c in X
    }
    table = resampled.nodes(0.9, communities=GROUPS)
    pd.testing.assert_series_equal(table.predictability, MODEL.nodes().predictability)
    assert table.strength_upper["c"] == pytest.approx(np.quantile(strengths["c"], 0.95))
    assert (table.predictability_lower < table.predictability_upper).all()
    (nodes,) = resampled.differences("strength", ["a", "b"]).itertuples()
    assert nodes.lower == pytest.approx(np.quantile(strengths["a"] - strengths["b"], 0.025))
    pairs = edges.loc[[0, 5], ["target", "source"]].to_numpy().tolist()
    (found,) = resampled.differences("edge", pairs).itertuples()
    assert found.upper == pytest.approx(np.quantile(values[:, 0] - values[:, 5], 0.975))
    assert len(resampled.differences()) == MODEL.n_edges_ * (MODEL.n_edges_ - 1) // 2
    assert (
        resampled.to_networkx().edges[pairs[1]]["inclusion_frequency"]
        == edges.inclusion_frequency[5]
    )


def test_equal_edges_are_seldom_called_different():
    rows = [datasets.make_chain(300, 6, random_state=seed).X for seed in range(6)]
    inner = [(1, 2), (2, 3), (3, 4)]
    assert (
        np.mean(
            [
                bootstrap(MODEL, each, 40, random_state=0).differences(among=inner).significant
                for each in rows
            ]
        )
        < 0.2
    )


def test_the_cs_coefficient_is_that_of_a_plain_loop():
    result, found = case_dropping(MODEL, X, 100, communities=GROUPS, random_state=0), []
    pairs, whole = np.triu_indices(8, 1), MODEL.nodes(GROUPS)
    for seed, share in zip(spawn_seeds(0, 101)[1:], result.proportions, strict=True):
        kept = np.random.default_rng(seed).multivariate_hypergeometric(
            [1] * 300, round(300 * (1 - share))
        )
        part = PenalisedPrecision(L1(0.1), standardise=True).fit(X[kept == 1])
        edge = np.corrcoef(part.partial_correlation_[pairs], MODEL.partial_correlation_[pairs])[
            0, 1
        ]
        found.append([edge, part.nodes().strength.corr(whole.strength)])
    table = result.to_frame()
    np.testing.assert_allclose(table[["edge", "strength"]], found)
    chances = (table.strength > 0.7).groupby(table.dropped).mean()
    assert 0 < result.cs_coefficient["strength"] == chances.index[chances > 0.95].max() < 0.75


def test_noise_has_no_stable_centrality():
    noise = np.random.default_rng(0).normal(size=(200, 8))
    assert case_dropping(PenalisedPrecision(L1(0.5)), noise, 10).cs_coefficient["strength"] == 0


def test_figures_show_the_values(resampled):
    strength = MODEL.nodes().strength.sort_values(ascending=False)
    ax = plotting.plot_centrality(resampled, ["strength", "bridge_strength"], communities=GROUPS)[0]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), strength)
    assert [each.get_text() for each in ax.get_yticklabels()] == list(strength.index)
    cells = plotting.plot_difference_tests(resampled, "strength").images[0].get_array()
    assert (cells[..., 0][np.triu_indices(8, 1)] < 0.5).tolist() == resampled.differences(
        "strength"
    ).significant.tolist()
    dropping = case_dropping(MODEL, X, 10, statistics="edge", random_state=0)
    np.testing.assert_allclose(
        plotting.plot_case_dropping(dropping).lines[0].get_ydata(), dropping.correlations["edge"]
    )
    ax = plotting.plot_network(MODEL, sizes="strength", rings="predictability")
    assert np.argmax(ax.collections[-1].get_sizes()) == MODEL.nodes().strength.argmax()
    assert len(plotting.plot_network(X.corr(), as_weights=True).collections[0].get_segments()) == 28
    assert [each.get_width() for each in plotting.plot_heatmap(MODEL, groups=GROUPS).patches] == [
        3,
        3,
        2,
    ]
    pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: MODEL.nodes(GROUPS[1:]), "each of the 8 variables"),
        (lambda _: MODEL.nodes([None, *GROUPS[1:]]), "missing label"),
        (lambda result: result.differences("bridge_strength"), "need communities"),
        (lambda result: result.differences("edge", ["a", "b"]), "pairs of variables"),
        (lambda _: case_dropping(MODEL, X, proportions=[1.0]), "proportions"),
        (lambda _: plotting.plot_network(MODEL, rings="strenght"), "unknown statistic"),
    ],
)
def test_bad_requests_are_named(call, message, resampled):
    with pytest.raises(ValueError, match=message):
        call(resampled)
