"""The posterior mean, in the form that estimators read."""

from dataclasses import dataclass
from typing import Any, ClassVar

from penprec.bayes.report import ProprietyReport
from penprec.fit import Solution
from penprec.linalg import Entries
from penprec.typing import Names


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorMean:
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

    # These read nothing but `entries`.
    precision: ClassVar[Any] = Solution.precision
    sparse_precision: ClassVar[Any] = Solution.sparse_precision
    covariance: ClassVar[Any] = Solution.covariance
    partial_correlation: ClassVar[Any] = Solution.partial_correlation
    log_determinant: ClassVar[Any] = Solution.log_determinant
    whiten: ClassVar[Any] = Solution.whiten
    _whitening: ClassVar[Any] = Solution._whitening

    def __repr__(self) -> str:
        return f"<PosteriorMean: {self.entries.size} variables>"
