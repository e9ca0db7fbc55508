import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import statsmodels.api as sm
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import penprec
from penprec import (
    BayesianPrecision,
    ExistenceError,
    GraphicalLasso,
    GraphicalLassoCV,
    JointPrecision,
    JointPrecisionCV,
    PenalisedPrecision,
    PenalisedPrecisionCV,
    PenalisedPrecisionIC,
    PenalisedPrecisionStARS,
    datasets,
)
from penprec.inference import bootstrap, compare, debias
from penprec.penalties import L1

RNG, N = np.random.default_rng(0), 200
Z = pd.DataFrame({"age": RNG.normal(40, 10, N), "site": RNG.choice(list("xyz"), N)})
DESIGN = np.column_stack([np.ones(N), Z.age, Z.site == "y", Z.site == "z"]).astype(float)
X = pd.DataFrame(datasets.make_chain(N, 6, random_state=0).X, columns=list("abcdef"))
X += DESIGN @ (RNG.normal(size=(4, 6)) * [[1], [0.1], [1], [1]])
MODEL = PenalisedPrecision(L1(0.1), tol=1e-9)


def residuals(train=slice(None), test=slice(None)):
    return (
        X.to_numpy()[test]
        - DESIGN[test] @ np.linalg.lstsq(DESIGN[train], X.to_numpy()[train], rcond=None)[0]
    )


def test_every_form_of_covariates_gives_the_fit_of_the_residuals():
    expected, joined = clone(MODEL).fit(residuals()), X.join(Z)
    forms = [
        (X, Z),
        (X, DESIGN),
        (X, Z.to_numpy()),
        (X, Z.astype({"site": "category"})),
        (joined, ["age", "site"]),
        (X, Z.assign(twice=2e9 * Z.age + 1, one=0.1)),
        (pl.from_pandas(joined), ("site", "age")),
        (X, pl.from_pandas(Z)),
    ]
    for rows, covariates in forms:
        model = clone(MODEL).fit(rows, covariates=covariates)
        np.testing.assert_allclose(model.precision_, expected.precision_, atol=1e-7)
        assert model.score(rows, covariates=covariates) == pytest.approx(
            expected.score(residuals())
        )
        assert model._data.degrees_of_freedom == N - 4 and list(model.feature_names_in_) == list(X)


def test_folds_redo_the_regression_and_replay_it():
    chosen = PenalisedPrecisionCV(alphas=[0.1], cv=KFold(4), standardise=False, tol=1e-9).fit(
        X, covariates=Z
    )
    expected = [
        clone(MODEL).fit(residuals(a, a)).score(residuals(a, b)) for a, b in KFold(4).split(X)
    ]
    assert chosen.selection_.scores[0] == pytest.approx(np.mean(expected))
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(MODEL).set_fit_request(covariates=True).set_score_request(covariates=True)
        np.testing.assert_allclose(
            cross_val_score(model, X, cv=KFold(4), params={"covariates": Z}), expected
        )
        pipeline = make_pipeline(clone(model).set_transform_request(covariates=True))
        assert abs(DESIGN.T @ pipeline.fit_transform(X, covariates=Z)).max() < 1e-6
    scored = clone(chosen).set_params(scoring=lambda model, rows, **more: model.score(rows, **more))
    assert scored.fit(X, covariates=Z).selection_.scores[0] == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(
    "model",
    [
        PenalisedPrecisionStARS(random_state=0),
        GraphicalLasso(0.1),
        GraphicalLassoCV(),
        JointPrecision(),
        JointPrecisionCV(alphas=4),
        BayesianPrecision(n_draws=400, random_state=0, progress=False),
        penprec.structured.UndirectedGraphModel([("a", "b")]),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_no_estimator_sees_the_covariates_effect(model, tmp_path):
    y, moved = np.arange(N) % 2, X + 50 * DESIGN[:, 1:2]
    first = clone(model).fit(X, y, covariates=Z).score(X, y, covariates=Z)
    model.fit(moved, y, covariates=Z).save(tmp_path / "model")
    assert penprec.load(tmp_path / "model").score(
        moved, y, covariates=Z.iloc[:, ::-1]
    ) == pytest.approx(first, abs=0.02)


@pytest.mark.parametrize("covariance", ["pairwise", "em", "kendall", "normal_scores", "polychoric"])
def test_gaps_and_ordinal_items_lose_the_confounding(covariance):
    rng = np.random.default_rng(1)
    z = pd.DataFrame({"t": rng.normal(size=6000), "g": rng.choice(list("ab"), 6000)})
    rows = rng.normal(size=(6000, 3)) + (z.t + (z.g == "a") - 0.5).to_numpy()[:, None]
    rows[:, 2] = rows[:, 2] + 0.75 * (shared := rng.normal(size=6000))
    rows[:, 1] += 0.75 * shared
    rows = np.digitize(rows, [-1.5, -0.5, 0.5, 1.5]) * 1.0 if covariance == "polychoric" else rows
    rows[rng.random(rows.shape) < 0.1] = np.nan
    model = PenalisedPrecisionIC(covariance=covariance).fit(rows, covariates=z)
    assert abs(model.partial_correlation_[0, 1:]).max() < 0.05
    assert model.partial_correlation_[1, 2] == pytest.approx(0.36, abs=0.06)
    assert np.isfinite(model.score(rows[:9], covariates=z[:9]))


def test_the_covariates_cost_their_degrees_of_freedom():
    rng = np.random.default_rng(0)
    rows, z = rng.normal(size=(40, 2)), rng.normal(size=(40, 15))
    expected = (
        sm.OLS(rows[:, 0], sm.add_constant(np.column_stack([rows[:, 1], z]))).fit().pvalues[1]
    )
    assert debias(clone(MODEL).fit(rows, covariates=z), variance="gaussian").p_values[
        0, 1
    ] == pytest.approx(expected)
    noise = rng.normal(size=(30, 60, 8))
    p_values = [
        debias(clone(MODEL).fit(each, covariates=rng.normal(size=(60, 25)))).p_values[
            np.triu_indices(8, 1)
        ]
        for each in noise
    ]
    assert np.mean(np.less(p_values, 0.05)) < 0.07
    with pytest.warns(penprec.SuspiciousFitWarning):
        assert (
            sum(
                PenalisedPrecisionIC().fit(each, covariates=rng.normal(size=(60, 40))).n_edges_ > 0
                for each in noise
            )
            <= 4
        )
    with pytest.raises(ExistenceError):
        PenalisedPrecision(None).fit(noise[0], covariates=rng.normal(size=(60, 55)))


def test_resampling_redoes_the_regression():
    y, moved = np.arange(N) % 2, X + 50 * DESIGN[:, 1:2]
    one, two = (bootstrap(MODEL, rows, 5, covariates=Z, random_state=0) for rows in (X, moved))
    np.testing.assert_allclose(one.diagonals, two.diagonals, rtol=1e-6)
    assert compare(MODEL, X, y, covariates=Z).p_value == pytest.approx(
        compare(MODEL, moved, y, covariates=Z).p_value
    )


def test_lagged_rows_give_the_contemporaneous_network():
    shocks = datasets.make_chain(1000, 5, random_state=0)
    rows = shocks.X.copy()
    for t in range(1, 1000):
        rows[t] += 0.8 * np.roll(rows[t - 1], 2)
    model = PenalisedPrecisionIC().fit(rows[1:], covariates=rows[:-1])
    assert (
        (abs(model.partial_correlation_ - np.eye(5)) > 0.1) == shocks.adjacency
    ).all() and stats.pearsonr(*model.transform(rows[1:], rows[:-1])[:, :2].T).pvalue > 0.01


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (Z[1:], "199 rows, but X has 200"),
        (Z[::-1], "index of covariates differs"),
        (Z.assign(age=Z.age.where(Z.index != 3)), "missing.*'age'.*position 3"),
        (Z.assign(site=Z.site.where(Z.index != 5)), "missing.*'site'.*position 5"),
        (["agee"], "'agee', which is no column"),
        (Z.assign(leak=2 * X.c), "determine column 'c'"),
        (Z.assign(id=Z.index.astype(str)), "leaves none of the 200 rows"),
        (Z.assign(day=pd.date_range("2020", periods=N)), "'day'. Convert"),
    ],
)
def test_bad_covariates_are_named(covariates, message):
    with pytest.raises(ValueError, match=message):
        clone(MODEL).fit(X, covariates=covariates)


def test_new_rows_need_the_same_covariates():
    model = clone(MODEL).fit(X, covariates=Z)
    for covariates, message in (
        (None, "need theirs too"),
        (Z.assign(site="w"), "category 'w'"),
        (Z.age, "'site'"),
    ):
        with pytest.raises(ValueError, match=message):
            model.score(X, covariates=covariates)
    with pytest.raises(ValueError, match="without covariates"):
        clone(MODEL).fit(X).score(X, covariates=Z)
