"""Maximum likelihood when the structure is known: graphs, DAGs and covariance patterns."""

from penprec.structured.comparison import LikelihoodRatioTest, likelihood_ratio_test
from penprec.structured.covariance_models import (
    CorrelationModel,
    CovarianceGraphModel,
    EquicorrelationModel,
    LinearCovarianceModel,
)
from penprec.structured.discovery import pc
from penprec.structured.equivalence import EquivalenceClass
from penprec.structured.family import StructuredSolution
from penprec.structured.independence import (
    IndependenceTest,
    PartialCorrelationTests,
    independence_test,
    partial_correlation_tests,
)
from penprec.structured.precision_models import (
    DAGModel,
    LinearConcentrationModel,
    UndirectedGraphModel,
)
from penprec.structured.report import StructureReport
from penprec.structured.voronoi import VoronoiMembership

__all__ = [
    "CorrelationModel",
    "CovarianceGraphModel",
    "DAGModel",
    "EquicorrelationModel",
    "EquivalenceClass",
    "IndependenceTest",
    "LikelihoodRatioTest",
    "LinearConcentrationModel",
    "LinearCovarianceModel",
    "PartialCorrelationTests",
    "StructureReport",
    "StructuredSolution",
    "UndirectedGraphModel",
    "VoronoiMembership",
    "independence_test",
    "likelihood_ratio_test",
    "partial_correlation_tests",
    "pc",
]
