"""The rules that prove a posterior proper or improper, from S and the priors' tails.

With ν degrees of freedom, det(Θ)^(ν/2) is at most Π θ_ii^(ν/2), and the pairs of a positive
definite Θ fill a volume of order Π θ_ii^((p−1)/2). So a diagonal prior x^−a has two thresholds:
a = ν/2 + 1 where the pairs' prior is integrated out, and a = (ν + p + 1)/2 where it is bounded.
"""

import numpy as np

from penprec.bayes.model import Model
from penprec.bayes.report import Propriety, ProprietyReport
from penprec.existence import ExistenceReport, Verdict, decide
from penprec.existence.box import Box
from penprec.existence.geometry import EPSILON, geometry_of
from penprec.existence.obstructions import LinearRay
from penprec.existence.problem import Problem
from penprec.existence.procedure import FULL, find_evidence
from penprec.existence.rates import LOWER, MARGIN, UPPER, off_diagonal, per_pair
from penprec.existence.separation import separate
from penprec.lazy import lazy
from penprec.penalties import Log1pDiagonal
from penprec.penalties.priors import Prior
from penprec.typing import Floats, Indices

#: A power beyond a threshold by no more than this factor is taken to equal it.
_TIE = 4 * EPSILON
#: A rate that covers any dependence, since a variable adds at most 1 to a nullity.
_AMPLE_RATE = 2.0


class Rules:
    """Each rule returns a report, or None if it does not apply."""

    def __init__(self, model: Model) -> None:
        self.model, self.geometry = model, geometry_of(model.moments)
        self.problem = Problem(self.geometry, model.prior, model.diagonal, "precision")
        self.rates = self.problem.rates()
        self.low_threshold = model.dof / 2 + 1
        self.high_threshold = (model.dof + self.geometry.p + 1) / 2
        self.power_at_zero = model.in_log_density(self.rates.at_zero, diagonal=True)
        # A hyperprior ties the pairs together, and only some rules hold uniformly in its value.
        self.separable = not model.hyperprior or self.geometry.p == 1

    def decide(self) -> ProprietyReport:
        """Return the report of the first rule that applies."""
        if obstacle := self._obstacle():
            return ProprietyReport(Propriety.UNDETERMINED, "none", obstacle)
        return (
            self._constant_column()
            or self._collapse()
            or self._integrable_prior()
            or self._bounded_prior()
            or self._matroid()
            or self._linear_ray()
            or ProprietyReport(Propriety.UNDETERMINED, "none", self._difficulty())
        )

    def _obstacle(self) -> str | None:
        rates, diagonal = self.rates, self.rates.diagonal_tails
        if not rates.declared:
            return "A prior does not declare its `tails`."
        if not (diagonal.lower_semicontinuous and diagonal.finite and diagonal.bounded_below):
            return "The diagonal prior is not both positive everywhere and bounded at infinity."
        prior = rates.penalty
        if prior is not None and np.isinf(off_diagonal(np.minimum(*prior.multipliers()))).any():
            return "An infinite weight forces an entry to 0, so the prior is not a density."
        return None

    def _difficulty(self) -> str:
        if (self.power_at_zero >= self.low_threshold * (1 - MARGIN)).any():
            return "The diagonal prior rises too fast towards 0 for the known rules."
        if self.problem.indefinite:
            return "S is indefinite, and the priors' slopes are not proved to make up for that."
        if self.geometry.definite:
            return "The prior on the pairs is proved neither integrable nor bounded."
        return (
            "S is singular or nearly so, and the priors' tails are too heavy for the known rules "
            "to bound the posterior along its null space."
        )

    def _diagonal_power(self, side: int) -> Floats:
        return self.model.in_log_density(self.rates.diagonal_log(side), diagonal=True)

    @property
    def _is_bounded(self) -> bool:
        tails = self.rates.tails
        return not self.rates.acts or (tails.bounded_below and not tails.pole)

    @property
    def _is_positive(self) -> bool:
        """Whether the pairs' prior stays away from 0 near the origin."""
        return not self.rates.acts or self.rates.tails.finite or self.rates.tails.pole

    @lazy
    def is_integrable(self) -> bool:
        """Whether the prior on every pair has a finite integral."""
        prior = self.rates.penalty
        if prior is None:
            return self.geometry.p == 1
        power = self.model.in_log_density(self.rates.least_pair_log / per_pair(1.0), diagonal=False)
        # A density's pole is integrable, but a weight above 1 raises it to a power.
        largest = max(off_diagonal(each).max() for each in prior.multipliers())
        near_zero = self._is_bounded or (isinstance(prior, Prior) and largest <= 1)
        return bool(near_zero and power > 1 + MARGIN)

    def _improper(self, rule: str, reason: str, variables: Indices) -> ProprietyReport:
        return ProprietyReport(Propriety.IMPROPER, rule, reason, None, tuple(variables.tolist()))

    def _constant_column(self) -> ProprietyReport | None:
        is_exact = self.rates.diagonal_tails.form in ("log", "log1p")
        limit = self.low_threshold * (1 + _TIE if is_exact else 1 - MARGIN)
        constants = self.geometry.constants
        heavy = constants[self._diagonal_power(UPPER)[constants] <= limit]
        if not len(heavy):
            return None
        reason = (
            f"There is no variance in {self.problem.columns(heavy)}, so the likelihood grows with "
            f"θ_ii, and the diagonal prior falls no faster than θ_ii^−{self.low_threshold:g}."
        )
        return self._improper("constant_column", reason, heavy)

    def _collapse(self) -> ProprietyReport | None:
        steep = np.flatnonzero(self.power_at_zero >= self.high_threshold * (1 - _TIE))
        if not (len(steep) and self.rates.diagonal_tails.form == "log" and self._is_positive):
            return None
        reason = (
            f"The diagonal prior of {self.problem.columns(steep)} rises at least as fast as "
            f"θ_ii^−{self.high_threshold:g} towards 0, which the likelihood cannot offset."
        )
        return self._improper("collapse", reason, steep)

    def _integrable_prior(self) -> ProprietyReport | None:
        if not self.is_integrable or self.problem.indefinite:
            return None
        if self.power_at_zero.max() >= self.low_threshold * (1 - MARGIN):
            return None
        unheld = np.flatnonzero(self.rates.diagonal_linear(LOWER) == 0)
        if self._diagonal_power(LOWER).min() > self.low_threshold * (1 + MARGIN):
            bound, relation = "the diagonal prior has a finite moment of order ν/2", "matches"
        elif self.geometry.independent(unheld):
            bound, relation = "S plus the diagonal prior's slopes is positive definite", "extends"
        else:
            return None
        reason = f"The prior on the pairs is integrable, and {bound}."
        return ProprietyReport(
            Propriety.PROPER, "integrable_prior", reason, f"{relation} Proposition 13"
        )

    @property
    def _can_bound_pairs(self) -> bool:
        tame = self.power_at_zero.max() < self.high_threshold * (1 - MARGIN)
        return bool(self.separable and self._is_bounded and tame)

    def _bounded_prior(self) -> ProprietyReport | None:
        if not self._can_bound_pairs:
            return None
        if self.geometry.definite:
            matrix, relation = "S is positive definite", "matches"
        elif self._box_is_definite():
            matrix, relation = "a positive definite matrix lies within its slopes of S", "extends"
        else:
            return None
        reason = f"The prior on the pairs is bounded, and {matrix}."
        return ProprietyReport(
            Propriety.PROPER, "bounded_prior", reason, f"{relation} Proposition 12"
        )

    def _box_is_definite(self) -> bool:
        geometry, rates = self.geometry, self.rates
        box = Box.linear(geometry, rates, np.arange(geometry.p), LOWER)
        # A box that is one point needs a look and no search.
        steps = FULL.indefinite_steps(geometry.p) if (box.low < box.high).any() else 0
        return separate(box, geometry.margin, steps).point is not None

    def _matroid(self) -> ProprietyReport | None:
        """Integrate the Wishart kernel against powers written as mixtures of exponentials.

        What remains is finite exactly when the mode exists for the rates in `_flat_mode`.
        """
        form = self.rates.diagonal_tails.form
        if not self._can_bound_pairs or form == "other" or self.problem.indefinite:
            return None
        mode = self._flat_mode(LOWER, 0.0)
        if mode.verdict is Verdict.EXISTS:
            reason = (
                "The prior on the pairs is bounded, and in every set of columns the diagonal "
                f"priors' powers sum to more than {self.high_threshold:g} for each dependency."
            )
            return ProprietyReport(Propriety.PROPER, "matroid", reason, "extends Proposition 12")
        if not self.rates.pairs_are_free:
            heaviest = max(off_diagonal(each).max() for each in self.rates.pair_log(UPPER))
            if heaviest > 0 or not self._is_positive:
                return None
            # A prior that falls slower than any power does less than a slightly higher rate.
            mode = self._flat_mode(UPPER, 100 * MARGIN)
        if mode.verdict is not Verdict.DOES_NOT_EXIST:
            return None
        variables = np.array(mode.variables, dtype=int)
        reason = (
            f"S is singular in {self.problem.columns(variables)}, and the priors fall too slowly "
            f"along its null space: the diagonal priors' powers would have to sum to more than "
            f"{self.high_threshold:g} for each dependency."
        )
        return self._improper("matroid", reason, variables)

    def _flat_mode(self, side: int, extra: float) -> ExistenceReport:
        rate = np.minimum(self._diagonal_power(side) / self.high_threshold + extra, _AMPLE_RATE)
        return decide(self.model.moments, None, Log1pDiagonal(rate), "precision")

    def _linear_ray(self) -> ProprietyReport | None:
        if not (self.separable and self.problem.indefinite):
            return None
        evidence = find_evidence(self.problem)
        if not isinstance(evidence, LinearRay):
            return None
        reason = (
            "S is indefinite, and in some direction the likelihood grows exponentially, faster "
            "than the priors fall."
        )
        return self._improper("linear_ray", reason, evidence.at_fault())
