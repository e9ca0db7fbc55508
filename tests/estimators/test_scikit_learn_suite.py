"""scikit-learn's own tests of the graphical lasso, from its installed package, on our names."""

import pytest
from sklearn.covariance.tests import test_graphical_lasso as theirs

import penprec

NAMES = ("GraphicalLasso", "GraphicalLassoCV", "graphical_lasso")

globals().update({name: test for name, test in vars(theirs).items() if name.startswith("test_")})


@pytest.fixture(autouse=True)
def our_names(monkeypatch):
    for name in NAMES:
        monkeypatch.setattr(theirs, name, getattr(penprec, name))


@pytest.fixture(params=[0, 1, 42])
def global_random_seed(request):
    return request.param
