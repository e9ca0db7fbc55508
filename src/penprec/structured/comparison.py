"""Likelihood-ratio tests of nested models."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from penprec.structured.base import StructuredModel
from penprec.structured.directed import Directed
from penprec.structured.family import Family
from penprec.structured.independence import warn_unless_wishart
from penprec.structured.spaces import Pattern
from penprec.structured.undirected import Undirected


class LikelihoodRatioTest(NamedTuple):
    """The outcome of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic : float
        Twice the difference in log-likelihood.
    df : int
        The difference in the number of parameters.
    p_value : float
        The chance of so large a statistic under the smaller model.
    method : {"exact", "asymptotic"}
        Whether that comes from a beta law, or from the chi-squared limit.
    """

    statistic: float
    df: int
    p_value: float
    method: Literal["exact", "asymptotic"]


def likelihood_ratio_test(
    smaller: StructuredModel, larger: StructuredModel | None = None
) -> LikelihoodRatioTest:
    """Test a fitted model against a larger one that contains it.

    The test is exact when the two differ by one edge of a chordal graph that stays chordal, or by
    one arrow of a DAG. Otherwise it is asymptotic, and rejects too often unless n is well above p.

    Parameters
    ----------
    smaller : fitted model from `penprec.structured`
        The null hypothesis.
    larger : fitted model from `penprec.structured`, optional
        The alternative, fitted to the same data. By default, the saturated model.

    Returns
    -------
    LikelihoodRatioTest

    Examples
    --------
    >>> from penprec.structured import UndirectedGraphModel
    >>> S = [[1.0, 0.5, 0.4], [0.5, 1.0, 0.5], [0.4, 0.5, 1.0]]
    >>> path = UndirectedGraphModel([(0, 1), (1, 2)], covariance="precomputed")
    >>> test = likelihood_ratio_test(path.fit(S, n_samples=100))
    >>> round(test.p_value, 4), test.method
    (0.0472, 'exact')
    """
    for model in (smaller, smaller if larger is None else larger):
        if not isinstance(model, StructuredModel):
            raise TypeError(
                f"A likelihood-ratio test needs maximum likelihood fits, not {type(model).__name__}"
                ". Refit a penalised estimator's graph with UndirectedGraphModel(estimator)."
            )
    inner, solution, sample = smaller._fitted
    n = sample.size("A likelihood-ratio test")
    outer, objective = _alternative(smaller, larger)
    if not is_nested(inner, outer) or (df := outer.n_parameters - inner.n_parameters) <= 0:
        raise ValueError(_why_not_nested(inner, outer))
    warn_unless_wishart(smaller.covariance)
    loss = objective - solution.objective
    if loss < -1e-7 * (1 + abs(objective)):
        raise ValueError("larger fits worse than smaller, so it is at a poor mode. Raise n_starts.")
    loss = max(loss, 0.0)
    if df == 1 and (count := _exact_family_size(inner, outer)):
        shape = (n + smaller.assume_centered - count) / 2
        if shape > 0:
            p_value = float(special.betainc(shape, 0.5, math.exp(-loss)))
            return LikelihoodRatioTest(n * loss, df, p_value, "exact")
    return LikelihoodRatioTest(n * loss, df, float(special.chdtrc(df, n * loss)), "asymptotic")


def _alternative(smaller: StructuredModel, larger: StructuredModel | None) -> tuple[Family, float]:
    """Return the larger family, and the greatest objective on it."""
    inner, solution, sample = smaller._fitted
    if larger is None:
        if sample.saturated == math.inf:
            raise ValueError(
                "S is not positive definite, so the saturated model has no estimate to test "
                "against. Pass a larger model that has one."
            )
        return Undirected(~np.eye(inner.size, dtype=bool)), sample.saturated
    outer, other, other_sample = larger._fitted
    is_alike = solution.names == other.names and smaller.assume_centered == larger.assume_centered
    if not (is_alike and sample.matches(other_sample)):
        raise ValueError(
            "The two models were not fitted to the same data. Fit both to the same rows and "
            "columns, in the same order, with the same covariance and assume_centered."
        )
    return outer, other.objective


def _why_not_nested(inner: Family, outer: Family) -> str:
    if not is_nested(outer, inner):
        return (
            "The structure of smaller does not show it to be a special case of larger. Compare "
            "models that are not nested by aic_ or bic_."
        )
    if inner.n_parameters == outer.n_parameters:
        return "The two models are the same, so there is nothing to test."
    return "smaller contains larger. Pass the model with fewer parameters first."


def is_nested(inner: Family, outer: Family) -> bool:
    """Tell whether the structures show that every member of one family is in another."""
    if outer.n_parameters == outer.size * (outer.size + 1) // 2:
        return True
    if isinstance(outer, Directed):
        return outer.contains(inner)
    if outer.precision_space is not None:
        own = inner.precision_space or _pattern(inner.precision_support())
        return outer.precision_space.contains(own)
    assert outer.covariance_space is not None
    own = inner.covariance_space or _pattern(inner.covariance_support())
    return outer.covariance_space.contains(own)


def _pattern(support: np.ndarray) -> Pattern:
    return Pattern(support & ~np.eye(len(support), dtype=bool))


def _exact_family_size(inner: Family, outer: Family) -> int | None:
    """Count the variables in the one partial correlation that is tested, if it comes to that."""
    if isinstance(inner, Directed) and isinstance(outer, Directed):
        removed = np.argwhere(inner.adjacency != outer.adjacency)
        if len(removed) == 1:
            return 1 + int(outer.adjacency[:, removed[0, 1]].sum())
    if not (_is_decomposable(inner) and _is_decomposable(outer)):
        return None
    before, after = outer.precision_support(), inner.precision_support()
    first, second = np.argwhere(before & ~after)[0]
    return 2 + int((before[first] & before[second]).sum())


def _is_decomposable(family: Family) -> bool:
    """Tell whether a model is that of a chordal graph, as a DAG without v-structures also is."""
    if isinstance(family, Directed):
        return np.array_equal(family.precision_support(), family.adjacency | family.adjacency.T)
    return isinstance(family, Undirected) and family.orientation is not None
