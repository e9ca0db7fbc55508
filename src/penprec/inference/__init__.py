"""How sure each edge is: de-biased intervals and tests, the bootstrap, and group comparisons."""

from penprec.inference.comparing import compare
from penprec.inference.comparison import Comparison
from penprec.inference.debiased import Debiased
from penprec.inference.debiasing import debias
from penprec.inference.dropping import CaseDropping, case_dropping
from penprec.inference.resampled import Bootstrap
from penprec.inference.resampling import bootstrap

__all__ = [
    "Bootstrap",
    "CaseDropping",
    "Comparison",
    "Debiased",
    "bootstrap",
    "case_dropping",
    "compare",
    "debias",
]
