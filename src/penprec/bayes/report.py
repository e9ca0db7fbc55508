"""The answer to whether a posterior is proper."""

from dataclasses import dataclass
from enum import StrEnum

from penprec.exceptions import ExistenceError
from penprec.existence.report import account, citation


class Propriety(StrEnum):
    """Whether the unnormalised posterior has a finite integral."""

    PROPER = "proper"
    IMPROPER = "improper"
    UNDETERMINED = "undetermined"


class ProprietyError(ExistenceError):
    """The posterior is improper, or could not be proved proper. `report` says why."""


_HEADLINES = {
    Propriety.PROPER: "The posterior is proper.",
    Propriety.IMPROPER: "The posterior is improper.",
    Propriety.UNDETERMINED: "Whether the posterior is proper is undetermined.",
}


@dataclass(frozen=True, repr=False)
class ProprietyReport:
    """Whether a posterior is proper, why, and what to do if not. Print it for an account in words.

    Attributes
    ----------
    verdict : Propriety
        Equal to "proper", "improper" or "undetermined".
    rule : str
        The name of the rule that decided, or "none".
    reason : str
        The cause of the verdict, in words.
    proposition : str or None
        How the rule relates to Carter's paper on the existence of penalised estimates.
    variables : tuple of int
        The positions of the variables at fault.
    remedies : tuple of str
        Changes that are proved to give a proper posterior, with the code in backticks.
    """

    verdict: Propriety
    rule: str
    reason: str
    proposition: str | None = None
    variables: tuple[int, ...] = ()
    remedies: tuple[str, ...] = ()

    def require(self) -> None:
        """Raise `ProprietyError` unless the posterior is proved to be proper."""
        if self.verdict is not Propriety.PROPER:
            raise ProprietyError(str(self), self)

    def __str__(self) -> str:
        finding = f"{_HEADLINES[self.verdict]} {self.reason}"
        return account(finding, self.remedies) + citation(self.rule, self.proposition)

    def __repr__(self) -> str:
        return f"ProprietyReport(verdict={self.verdict.value!r}, rule={self.rule!r})"
