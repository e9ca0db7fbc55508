"""Estimators of the covariance matrix that a fit starts from."""

from penprec.moments.base import Moments

__all__ = ["Moments"]
