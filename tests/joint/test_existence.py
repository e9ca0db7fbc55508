import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from joint_oracles import conic_problem

from penprec import ExistenceError, solve_joint
from penprec.penalties import L1, MCP, Fused, Group, Horseshoe, Log

EYE, J, MINUS = np.eye(2), np.ones((2, 2)), np.array([[1.0, -1], [-1, 1]])
N, E1, E2 = np.array([[1.0, 4], [4, 16]]), np.diag([1.0, 0]), np.diag([0.0, 1])
INDEFINITE, FREE = np.array([[1.0, 2], [2, 1]]), Fused(L1(0.1), diagonal=False)


def report_on(*problem, **options):
    try:
        return solve_joint(*problem, **options).existence
    except ExistenceError as error:
        return error.report


def log_with_rate(rate):
    return Log(rate / Log(1.0).tails.log_rate)


@pytest.mark.parametrize(
    ("S", "penalty", "coupling", "exists"),
    [
        ([J, J], None, Group(L1(0.1)), True),
        ([EYE, E1], L1(0.1), Group(L1(0.1)), False),
        ([EYE, E1], L1(0.1), FREE, False),
        ([E1, E2], L1(0.1), Fused(L1(0.1)), True),
        ([E1, E1], L1(0.1), Fused(L1(0.1)), False),
        ([J, N], None, Fused(L1(0.1)), True),
        ([J, J], None, Fused(L1(0.1)), False),
        ([J, N], None, FREE, False),
        ([J, MINUS], None, FREE, True),
        ([INDEFINITE, EYE], L1(0.1), Fused(L1(0.5), diagonal=False), False),
        ([INDEFINITE, EYE], L1(0.1), Fused(L1(1.0), diagonal=False), True),
        ([J, EYE], None, Group(MCP(0.1)), False),
        ([J, J], None, Group(log_with_rate(0.75)), False),
        ([J, J], None, Group(log_with_rate(1.25)), True),
        ([J, MINUS], None, Group(log_with_rate(0.75)), False),
        ([J, MINUS], MCP(0.1), Fused(L1(0.1)), True),
        ([J, MINUS], MCP(0.1), Fused(MCP(0.1)), False),
        ([J, MINUS, J], None, Fused(L1(0.1), [(0, 1)]), False),
        ([EYE, EYE], L1(0.1), Fused(Horseshoe(1.0, shift=0)), False),
    ],
)
def test_known_cases(S, penalty, coupling, exists):
    report = report_on(S, penalty, coupling, n_samples=10)
    assert report.verdict == ("exists" if exists else "does_not_exist") and report.verify()


def least_cost_of_a_direction(S, w, penalty, coupling):
    """The maximum exists exactly if every semidefinite direction has a positive cost."""
    directions, cost = conic_problem(S, w, penalty, coupling, is_homogeneous=True)
    return cp.Problem(cp.Minimize(cost), [sum(map(cp.trace, directions)) == 1]).solve("CLARABEL")


def check_against_a_conic_solver(seed):
    rng = np.random.default_rng(seed)
    K, p = rng.integers(2, 4), rng.integers(2, 5)
    rows = [
        rng.integers(-2, 3, (rng.integers(1, p + 2), p)) * (rng.random(p) > 0.1) for _ in range(K)
    ]
    S = [X.T @ X / len(X) for X in rows]
    if rng.random() < 0.2:
        S[0] = S[0] + 0.5 * np.outer(S[0].diagonal(), S[0].diagonal()) ** 0.5 * (1 - np.eye(p))
    weights = np.triu(rng.random((p, p)) < 0.6, 1) if rng.random() < 0.3 else np.ones((p, p))
    penalty, coupled = L1(rng.choice([0, 0, 0.2]), weights=weights + weights.T), L1(0.3)
    coupling = rng.choice([Group(coupled), Fused(coupled), Fused(coupled, "chain", diagonal=False)])
    sizes = np.array(list(map(len, rows)))
    report = report_on(S, penalty, coupling, n_samples=sizes)
    cost = least_cost_of_a_direction(S, sizes / sizes.mean(), penalty, coupling)
    if report.verdict != "undetermined":
        assert report.verify() and (report.verdict == "exists") == (cost > 1e-7), (seed, cost)
    return report.verdict


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_no_verdict_differs_from_a_conic_solver():
    verdicts = [check_against_a_conic_solver(seed) for seed in range(80)]
    assert (
        min(map(verdicts.count, ("exists", "does_not_exist")))
        > 15
        >= 3 * verdicts.count("undetermined")
    )


def test_a_refusal_names_the_group_the_variable_and_remedies_that_work():
    S = {
        label: pd.DataFrame(each, list("ab"), list("ab"))
        for label, each in (("ill", EYE), ("well", E1))
    }
    with pytest.raises(
        ExistenceError, match=r"(?s)group 'well'.*'b' is constant.*Drop.*Fused"
    ) as caught:
        solve_joint(S, L1(0.1), Group(L1(0.1)))
    report = pickle.loads(pickle.dumps(caught.value)).report
    assert report.groups == ("well",) and report.variable_names == ("b",)
    assert solve_joint(S, L1(0.1), Fused(L1(0.1))).converged
    with pytest.raises(ExistenceError, match='diagonal="auto"'):
        solve_joint([J, EYE], MCP(0.1), Group(MCP(0.1)))
    assert solve_joint([J, EYE], MCP(0.1), Group(MCP(0.1)), diagonal="auto").converged


def test_evidence_fails_its_check_once_the_data_change():
    for S, coupling in (
        ([J.copy(), MINUS], FREE),
        ([J.copy(), N], FREE),
        ([J.copy(), J], Group(L1(0.1))),
    ):
        report = report_on(S, None, coupling)
        assert report.verify()
        S[0][0, 1] = S[0][1, 0] = 3.0 if report.verdict == "exists" else 0.0
        assert not report.verify()
