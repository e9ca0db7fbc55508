"""The latent-variable problem: with Θ = A − L, maximise log det Θ − tr(SΘ) − Pen(A) − β tr L.

L is semidefinite, and its rank may be limited. With `L1` and no such limit it is the convex problem
of Chandrasekaran, Parrilo and Willsky (2012), "Latent variable graphical model selection via convex
optimization".
"""

from typing import Any, NamedTuple, Self

from penprec._utils.memory import require_matrices
from penprec.core import Problem
from penprec.penalties import LowRank

#: With a rank alone, β is this share of the least variance. It hardly shrinks a factor that
#: matters.
_SMALL_BETA = 0.05
#: The p × p matrices that a fit may hold, most of them for Anderson acceleration.
_MATRICES = 36


class LatentProblem(NamedTuple):
    """A problem on the sparse part, and the penalty on the low-rank one."""

    sparse: Problem
    beta: float
    rank: int | None

    @classmethod
    def bind(cls, problem: Problem, latent: Any) -> Self:
        """Check a user's `latent`, and that the other penalties go with it."""
        if not isinstance(latent, LowRank):
            raise TypeError(
                f"latent must be None, or a LowRank such as LowRank(rank=2), not {latent!r}."
            )
        if latent.beta is None and latent.rank is None:
            raise ValueError(
                "LowRank() leaves everything open. Give it beta or rank, or let a selector such as "
                "PenalisedPrecisionIC choose."
            )
        penalty, moments = problem.penalty, problem.moments
        if problem.penalise != "precision" or (penalty.is_convex and not penalty.is_linear):
            raise ValueError(
                'Hidden factors need penalise="precision", and the lasso or a concave penalty such '
                f"as MCP, which make the sparse part sparse. They do not go with {penalty!r} here."
            )
        remedy = "They connect all the variables: use fewer, or pass the factors as covariates."
        require_matrices(_MATRICES, moments.n_features, "a fit with hidden factors", remedy)
        least = float((moments.scale / problem.penalty_scale).min()) ** 2
        return cls(
            problem, _SMALL_BETA * least if latent.beta is None else latent.beta, latent.rank
        )

    @property
    def is_convex(self) -> bool:
        return self.rank is None and self.sparse.is_convex
