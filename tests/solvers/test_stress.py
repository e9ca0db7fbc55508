from collections import Counter

import pytest
import stress
from sklearn.exceptions import ConvergenceWarning

from penprec import solve
from penprec.penalties import L1


def test_a_precision_too_large_to_check_is_not_called_converged():
    S = [[1, 1 - 1e-13], [1 - 1e-13, 1]]
    with pytest.warns(ConvergenceWarning, match="ill-conditioned"):
        assert not solve(S, L1(1e-13)).converged


@pytest.mark.parametrize("seed", [10754, 11435])
def test_slow_valleys_are_finished_with_the_exact_hessian(seed):
    assert stress.outcome(seed) == "stationary"


def test_a_slice_of_the_stress_problems():
    outcomes = Counter(map(stress.outcome, range(200)))
    assert outcomes["not converged"] <= 1
    assert min(outcomes["optimum"], outcomes["stationary"], outcomes["refused"]) > 5
