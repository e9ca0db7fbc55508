import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.model_selection import KFold, ShuffleSplit

from penprec import (
    ExistenceError,
    JointPrecision,
    PenalisedPrecision,
    PenalisedPrecisionCV,
    PenalisedPrecisionIC,
    PenalisedPrecisionStARS,
    datasets,
)
from penprec.inference import bootstrap
from penprec.penalties import MCP

X = pd.DataFrame(datasets.make_chain(503, 8, random_state=0).X * 10 + 1e6, columns=list("abcdefgh"))


@pytest.mark.parametrize(
    "model",
    [
        PenalisedPrecision(standardise=True),
        PenalisedPrecisionIC(),
        PenalisedPrecisionCV(),
        PenalisedPrecisionCV(MCP(), cv=KFold(4)),
    ],
    ids=["fit", "EBIC", "runs", "blocks"],
)
def test_chunks_give_the_result_of_the_table(model):
    expected, array = clone(model).fit(X), da.from_array(X.to_numpy(), (100, 3))
    for chunked in array, array[array[:, 0] > 0], dd.from_pandas(X, npartitions=11):
        np.testing.assert_allclose(model.fit(chunked).precision_, expected.precision_, atol=1e-9)
        assert model.score(chunked) == pytest.approx(expected.score(X))
        if hasattr(model, "selection_"):
            np.testing.assert_allclose(
                model.selection_.scores, expected.selection_.scores, rtol=1e-8
            )
    assert list(model.feature_names_in_) == list(X)


def test_parquet_on_a_cluster_with_covariates(tmp_path):
    dd.from_pandas(X, npartitions=4).to_parquet(tmp_path)
    with (
        LocalCluster(n_workers=2, processes=False, dashboard_address=None) as cluster,
        Client(cluster),
    ):
        model = PenalisedPrecisionCV().fit(dd.read_parquet(tmp_path), covariates=["a", "h"])
    expected = PenalisedPrecisionCV().fit(X, covariates=["a", "h"])
    np.testing.assert_allclose(model.precision_, expected.precision_, atol=1e-9)


def test_a_sample_of_the_rows_does_not_decide_the_global_test(monkeypatch):
    monkeypatch.setattr("penprec.moments.chunked._SAMPLED_VALUES", 200)
    rows = np.random.default_rng(0).normal(size=(50_000, 3)) @ [[1, 0.04, 0], [0, 1, 0], [0, 0, 1]]
    assert PenalisedPrecisionIC().fit(da.from_array(rows, 10_000)).n_edges_ == 1


def test_constant_and_repeated_columns_are_seen():
    for table, penalty, message in (
        (X.assign(c=0.1), MCP(), "'c' is constant"),
        (X.assign(c=X.a), MCP(), "'a' and 'c'"),
    ):
        with pytest.raises(ExistenceError, match=message):
            PenalisedPrecision(penalty).fit(dd.from_pandas(table, npartitions=3))


@pytest.mark.parametrize(
    "call",
    [
        PenalisedPrecisionStARS().fit,
        PenalisedPrecision(covariance="kendall").fit,
        PenalisedPrecisionCV(cv=ShuffleSplit()).fit,
        lambda rows: JointPrecision().fit(rows, np.arange(503) % 2),
        lambda rows: bootstrap(PenalisedPrecision(), rows),
    ],
)
def test_methods_that_need_all_the_rows_say_so(call):
    with pytest.raises(ValueError, match="all the rows at once"):
        call(dd.from_pandas(X, npartitions=2))
