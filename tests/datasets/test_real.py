import dataclasses
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from penprec.datasets import load_khan, load_sachs


def test_sachs_matches_its_source():
    data = load_sachs()
    assert data.X.shape == (7466, 11)
    assert data.X[0].tolist() == [26.4, 13.2, 8.82, 18.3, 58.8, 6.61, 17, 414, 17, 44.9, 40]
    assert_array_equal(data.adjacency, data.adjacency.T)
    assert data.adjacency.sum() == 2 * 18


def test_khan_matches_its_source():
    data = load_khan()
    assert data.X.shape == (83, 2308)
    assert data.X.dtype == np.float64
    assert_allclose(data.X[0, :3], [0.7733437, -2.438405, -0.4825622], rtol=1e-7)
    assert np.bincount(data.y).tolist() == [0, 11, 29, 18, 25]


@pytest.mark.parametrize("load", [load_khan, load_sachs])
def test_frames_hold_the_same_data(load):
    plain, labelled = load(), load(as_frame=True)
    assert tuple(labelled.X.columns) == plain.names
    assert_array_equal(labelled.X, plain.X)


def test_the_reference_graph_is_labelled():
    adjacency = load_sachs(as_frame=True).adjacency
    assert adjacency.columns[adjacency["mek"]].tolist() == ["raf", "erk", "pka", "pkc"]


@pytest.mark.parametrize("load", [load_khan, load_sachs])
def test_one_caller_cannot_spoil_the_data_for_the_next(load):
    data = load()
    with pytest.raises(dataclasses.FrozenInstanceError):
        data.X = None
    data.X[:] = 0
    assert load().X.any()


def test_missing_pandas_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        load_sachs(as_frame=True)
