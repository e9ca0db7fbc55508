import numpy as np
import pytest

from penprec.datasets import make_chain


@pytest.fixture(scope="session")
def chain():
    """Eight variables in unlike units, read-only."""
    X = make_chain(150, 8, random_state=0).X * np.geomspace(0.01, 100, 8) + 3
    X.flags.writeable = False
    return X


@pytest.fixture(scope="session")
def wide():
    """A sample with more rows than columns, whose folds have fewer."""
    return make_chain(23, 20, weight=1.0, random_state=1).X
