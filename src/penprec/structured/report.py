"""Whether a model of known structure has a maximum likelihood estimate."""

from dataclasses import dataclass

import numpy as np

from penprec.exceptions import ExistenceError
from penprec.existence import Verdict
from penprec.existence.geometry import EPSILON, Geometry
from penprec.existence.report import account
from penprec.typing import Indices, Names
from penprec.validation import describe_columns

_HEADLINES = {
    Verdict.EXISTS: "exists",
    Verdict.DOES_NOT_EXIST: "does not exist",
    Verdict.UNDETERMINED: "could not be proved to exist",
}


@dataclass(frozen=True, repr=False)
class StructureReport:
    """Whether the likelihood attains a maximum on a model, why, and what to do if not.

    Attributes
    ----------
    verdict : Verdict
        Equal to "exists", "does_not_exist" or "undetermined".
    rule : str
        The name of the rule that decided, or "none".
    reason : str
        The cause of the verdict, in words.
    variables : tuple of int
        The positions of the variables at fault.
    variable_names : tuple of str or None
        Their names, if the data had any.
    remedies : tuple of str
        What to change.
    """

    verdict: Verdict
    rule: str
    reason: str
    variables: tuple[int, ...] = ()
    variable_names: Names = None
    remedies: tuple[str, ...] = ()

    def require(self) -> None:
        """Raise `ExistenceError` unless the estimate is proved to exist."""
        if self.verdict is not Verdict.EXISTS:
            raise ExistenceError(str(self), self)

    def __str__(self) -> str:
        finding = f"The maximum likelihood estimate {_HEADLINES[self.verdict]}. {self.reason}"
        return account(finding, self.remedies)

    def __repr__(self) -> str:
        return f"StructureReport(verdict={self.verdict.value!r}, rule={self.rule!r})"


def exists(rule: str, reason: str) -> StructureReport:
    return StructureReport(Verdict.EXISTS, rule, reason)


DEFINITE = exists("definite", "S is positive definite, so the likelihood falls off all round.")


def refusal(
    geometry: Geometry,
    variables: Indices,
    rule: str | None,
    reason: str,
    *remedies: str,
) -> StructureReport:
    """Blame some variables. Without a rule that proves it, the verdict is "undetermined"."""
    variables = np.sort(variables)
    cause, remedy = diagnose(geometry, variables)
    if len(variables) == 1:
        remedies = ()  # No change to the structure helps a constant column.
    names = geometry.names and tuple(geometry.names[index] for index in variables)
    return StructureReport(
        Verdict.DOES_NOT_EXIST if rule else Verdict.UNDETERMINED,
        rule or "none",
        f"{reason} {cause}",
        tuple(variables.tolist()),
        names,
        (*remedies, remedy),
    )


def constant_refusal(geometry: Geometry) -> StructureReport | None:
    """Refuse constant columns, for a model in which each variance is free to vanish."""
    if not len(geometry.constants):
        return None
    reason = "The likelihood grows without bound as a variance shrinks to 0."
    return refusal(geometry, geometry.constants, "constant", reason)


def dependent_among(geometry: Geometry, variables: Indices) -> Indices:
    """Return the variables that clearly take part in an exact linear relation among these."""
    values, vectors = np.linalg.eigh(geometry.block(variables))
    is_null = values <= geometry.zero
    # An eigenvector's error is the rounding over the gap to the next eigenvalue.
    noise = 100 * max(EPSILON, geometry.rounding) * values[-1] / values[~is_null].min(initial=1.0)
    return variables[np.linalg.norm(vectors[:, is_null], axis=1) > max(noise, 1e-7)]


def is_indefinite(geometry: Geometry, variables: Indices) -> bool:
    """Tell whether a block of S has an eigenvalue that is negative beyond rounding."""
    if geometry.from_data:
        return False
    return bool(np.linalg.eigvalsh(geometry.block(variables))[0] < -geometry.slack)


def diagnose(geometry: Geometry, variables: Indices) -> tuple[str, str]:
    """Say why a block of S is not positive definite, and what change to the data would help."""
    names, n, count = geometry.names, geometry.n_samples, len(variables)
    if len(constants := np.intersect1d(variables, geometry.constants)):
        columns = describe_columns(constants, names)
        return f"The data are constant in {columns}.", f"Drop {columns}."
    if is_indefinite(geometry, variables):
        return (
            "S is indefinite on these variables, as pairwise and rank estimates can be.",
            'Use an S that is positive definite, such as covariance="em" or "normal_scores" gives.',
        )
    if n is not None and n <= count:
        return (
            f"{n:g} samples are too few for {count} variables.",
            f"Collect more samples: these variables alone can need {count + 1}.",
        )
    dependent = dependent_among(geometry, variables)
    columns = describe_columns(dependent if len(dependent) else variables, names)
    extent = "" if len(dependent) else " to within rounding"
    return f"In the data, {columns} are linearly dependent{extent}.", f"Drop one of {columns}."
