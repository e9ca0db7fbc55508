from collections import Counter

import stress


def test_a_precision_too_large_to_check_is_not_called_converged():
    assert stress.outcome(12149) == "not converged"


def test_a_slice_of_the_stress_problems():
    outcomes = Counter(map(stress.outcome, range(200)))
    assert outcomes["not converged"] <= 1
    assert min(outcomes["optimum"], outcomes["stationary"], outcomes["refused"]) > 5
