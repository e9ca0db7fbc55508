"""What the de-biased and the bootstrap results share."""

from typing import Any, NamedTuple

from penprec.network import Network, check_matrix
from penprec.typing import Floats
from penprec.validation import check_number


class EdgeIntervals(NamedTuple):
    """Pairs of variables, with an interval for each."""

    network: Network
    lower: Floats
    upper: Floats

    def table(self, standard_error: Floats, **columns: Any) -> Any:
        """Return the network's edge table with these columns added."""
        return self.network.edge_table().assign(
            standard_error=standard_error, lower=self.lower, upper=self.upper, **columns
        )


def check_request(level: float, matrix: str) -> None:
    """Check a confidence level, and the name of the matrix that it is wanted for."""
    check_number("level", level, 0, 1, closed="()")
    check_matrix(matrix)


def check_estimator(estimator: Any, function: str) -> None:
    """Require an estimator of this library."""
    if isinstance(estimator, type) or not hasattr(type(estimator), "_network"):
        kind = "a class" if isinstance(estimator, type) else f"this {type(estimator).__name__}"
        raise TypeError(
            f"{function} needs one of penprec's estimators, such as PenalisedPrecisionIC(), not "
            f"{kind}. From a pipeline or a search, take the estimator inside it."
        )
