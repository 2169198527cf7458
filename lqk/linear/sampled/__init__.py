"""Smoothing, likelihood and fitting from samples."""

from .fitting import Fit, fit
from .passes import Estimate
from .posterior import Posterior
from .smoothing import log_likelihood, smooth

__all__ = ["Estimate", "Fit", "Posterior", "fit", "log_likelihood", "smooth"]
