"""Joint fits and resampling, on tables with the faults that real ones have."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from penprec import JointPrecision, JointPrecisionCV, JointPrecisionIC, PenalisedPrecision
from penprec.datasets import load_khan, make_chain
from penprec.inference import bootstrap, case_dropping, compare
from penprec.penalties import L1

X = pd.DataFrame(make_chain(200, 5, random_state=0).X, columns=list("abcde"))
y = pd.Series(np.repeat(["one", "two"], 100))
MODEL = PenalisedPrecision(L1(0.1))


def test_duplicate_columns_are_joined_and_leave_the_other_edges():
    khan = load_khan(as_frame=True)
    rows = khan.y.isin([2, 4])
    genes, types = khan.X[khan.X.var().nlargest(30).index][rows], khan.y[rows]
    copies = genes.assign(**{f"copy{k}": genes.iloc[:, 0] for k in range(3)})
    plain, found = (JointPrecisionIC().fit(each, types).adjacency_ for each in (genes, copies))
    assert found[0, 30:].all()
    assert (found[1:30, 1:30] & plain[1:, 1:]).sum() >= 0.7 * plain[1:, 1:].sum() > 0


@pytest.mark.parametrize(
    "call", [JointPrecision().fit, JointPrecisionCV().fit, lambda X, y: compare(MODEL, X, y)]
)
def test_labels_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="index of y differs"):
        call(X.sample(frac=1, random_state=0), y)


@pytest.mark.parametrize(
    "resample",
    [
        lambda model, **options: bootstrap(model, X, 3, **options),
        lambda model, **options: case_dropping(model, X, 20, **options),
        lambda model, **options: compare(model, X, y, **options),
    ],
)
def test_an_adjusted_model_is_not_resampled_without_its_covariates(resample):
    model = clone(MODEL).fit(X, covariates=["a"])
    with pytest.raises(ValueError, match="fitted with covariates"):
        resample(model)
    assert resample(model, covariates=["a"]) is not None


def test_the_strongest_edges_come_first():
    sizes = JointPrecision().fit(X, y).edges().partial_correlation.abs()
    assert len(sizes) >= 8 and sizes.is_monotonic_decreasing
