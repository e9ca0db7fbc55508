"""scikit-learn's own tests of the graphical lasso, from its installed package, on our names."""

import pytest
from sklearn.covariance.tests import test_graphical_lasso as theirs

import penprec

NAMES = ("GraphicalLasso", "GraphicalLassoCV", "graphical_lasso")

globals().update({name: test for name, test in vars(theirs).items() if name.startswith("test_")})
# It stops a fit early on purpose, and older releases leave the warning unfiltered.
pytest.mark.filterwarnings("ignore:.*Raise max_iter")(theirs.test_graphical_lasso_n_iter)


@pytest.fixture(autouse=True)
def our_names(monkeypatch):
    for name in NAMES:
        monkeypatch.setattr(theirs, name, getattr(penprec, name))


@pytest.fixture(params=[0, 1, 42])
def global_random_seed(request):
    return request.param
