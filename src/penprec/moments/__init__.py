"""Estimators of the covariance matrix that a fit starts from."""

from penprec.moments.base import Moments
from penprec.moments.pearson import empirical

__all__ = ["Moments", "empirical"]
