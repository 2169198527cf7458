"""The two numbers that state Witsenhausen's problem."""

from __future__ import annotations

from lqk.checks import InputError, positive

Range = tuple[float, float]
ANY = (0.0, 1e50)  # so that (k sigma)² cannot overflow


def checked_setting(
    k: float, sigma: float, ks: Range = ANY, sigmas: Range = ANY, *, k_may_be_zero: bool = False
) -> tuple[float, float]:
    """k and sigma as positive floats within their ranges."""
    k, sigma = positive("k", k, or_zero=k_may_be_zero), positive("sigma", sigma)
    for name, value, (low, high) in (("k", k, ks), ("sigma", sigma, sigmas)):
        if not low <= value <= high:
            raise InputError(f"{name} must be from {low:g} to {high:g}; received {value:g}")
    return k, sigma
