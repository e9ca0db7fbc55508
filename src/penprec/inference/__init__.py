"""How sure each edge is: de-biased intervals and tests, and the bootstrap."""

from penprec.inference.debiased import Debiased
from penprec.inference.debiasing import debias
from penprec.inference.resampled import Bootstrap
from penprec.inference.resampling import bootstrap

__all__ = ["Bootstrap", "Debiased", "bootstrap", "debias"]
