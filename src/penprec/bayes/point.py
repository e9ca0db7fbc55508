"""The posterior mean, in the form that estimators read."""

from dataclasses import dataclass

from penprec.bayes.report import ProprietyReport
from penprec.fit.views import PrecisionViews
from penprec.linalg import Entries
from penprec.typing import Names


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorMean(PrecisionViews):
    """A dense precision matrix, with the views that a `Solution` has.

    Attributes
    ----------
    existence : ProprietyReport
        Why the posterior is proper.
    n_iter : int
        The sweeps of each chain, warm-up included.
    """

    entries: Entries
    existence: ProprietyReport
    names: Names
    n_iter: int

    def __repr__(self) -> str:
        return f"<PosteriorMean: {self.entries.size} variables>"
