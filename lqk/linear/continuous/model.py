"""A `LinearSystem` on a horizon, checked and put in Hamiltonian form."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lqk import checks
from lqk.checks import Array, InputError
from lqk.linear.system import LinearSystem, covariances

from .green import BoundaryProblem, end_basis
from .steps import Batched, Coefficient, Hamiltonian, combine

PROBES = 1024
"""How many even intervals of the horizon a time-varying coefficient is probed in."""


class Model:
    """The coefficients F, N = G Q G*, S = H* R⁻¹ H and H* R⁻¹, with both ends' conditions."""

    def __init__(
        self,
        system: LinearSystem,
        horizon: ArrayLike,
        Sigma_T: ArrayLike | None = None,
        breakpoints: ArrayLike = (),
    ) -> None:
        if not isinstance(system, LinearSystem):
            raise InputError(f"system must be a LinearSystem; received {type(system).__name__}")
        if not system.has_R:
            raise InputError(
                "system needs R, the noise intensity of a continuous record; "
                "if nothing is observed, give a zero H and R=1"
            )
        ends = checks.array("horizon", horizon)
        if ends.shape != (2,) or not 0 < float(ends[1]) - float(ends[0]) < np.inf:
            raise InputError(f"horizon must be (t0, T) with t0 < T; received {horizon!r}")
        self.system, self.horizon = system, (float(ends[0]), float(ends[1]))
        self.breakpoints = self.times("breakpoints", breakpoints).ravel()

        self.drift = self._coefficient("F", "F")
        self.noise = self._coefficient("GQG", "G", "Q")
        H = self._coefficient("H", "H")
        self.weighting = combine(_weighting, H, self._coefficient("R", "R"))
        self.information = (
            Batched(lambda t: _information(system.evaluate("H", t), system.evaluate("R", t)))
            if callable(self.weighting)
            else combine(np.matmul, self.weighting, H)
        )
        self.Pi0, self.diffuse = system.prior(self.horizon[0])
        self.n = n = len(self.Pi0)
        self.Sigma_T = np.zeros((n, n))
        if Sigma_T is not None:
            weight = checks.array("Sigma_T", Sigma_T)
            weight = weight * np.eye(n) if weight.ndim == 0 else np.atleast_2d(weight)
            if weight.shape != (n, n):
                raise InputError(f"Sigma_T must have shape {(n, n)}; received {np.shape(Sigma_T)}")
            self.Sigma_T = covariances("Sigma_T", weight[None])[0]

    def _coefficient(self, name: str, *sources: str) -> Coefficient:
        if self.system.varies(*sources):
            return Batched(lambda times: self.system.evaluate(name, times))
        return self.system.evaluate(name, self.horizon[:1])[0]

    def times(self, name: str, value: ArrayLike) -> Array:
        """Return times within the horizon. One that is outside by rounding moves to its end."""
        times, (start, end) = checks.array(name, value), self.horizon
        if times.size and (times.min() < start or times.max() > end):
            slack = 4 * np.spacing(max(abs(start), abs(end)))
            if len(outside := times[(times < start - slack) | (times > end + slack)]):
                raise InputError(
                    f"{name} must lie in the horizon [{start}, {end}]; received {outside[0]}"
                )
            np.clip(times, start, end, out=times)
        return times

    def prepare(self, *coefficients: Coefficient) -> Hamiltonian:
        """Return the Hamiltonian system of a drift, noise and information term on the horizon."""
        times = np.array(self.horizon)
        if any(map(callable, coefficients)):
            times = np.union1d(np.linspace(*self.horizon, PROBES + 1), self.breakpoints)
        drift, noise, information = coefficients
        return Hamiltonian(drift, noise, information, times)

    @cached_property
    def hamiltonian(self) -> Hamiltonian:
        return self.prepare(self.drift, self.noise, self.information)

    def solve(self, *, prior: bool = True, terminal: bool = True) -> BoundaryProblem:
        """Solve the boundary problem, with zero in place of Π0 or Σ_T if that flag is off."""
        left = end_basis(self.Pi0 * prior, self.diffuse & prior)
        right = end_basis(self.Sigma_T * terminal)
        problem = BoundaryProblem(self.hamiltonian, self.horizon, left, right)
        if not problem.determined:
            raise InputError(
                "Pi0 is diffuse, but the observations over the horizon do not pin the initial "
                "state down; give Pi0 as a matrix"
            )
        if not problem.finite:
            raise InputError(
                "the result overflows on this horizon: F has an unstable mode that nothing "
                "holds back"
            )
        if not problem.conditioned:
            raise InputError(
                "the system is too ill-conditioned on this horizon: a combination of the states "
                "is some 1e11 times more uncertain than another. Give a smaller Pi0, or make that "
                "combination a state of its own"
            )
        return problem


def _weighting(H: Array, R: Array) -> Array:
    """Return H* R⁻¹."""
    deviations = np.sqrt(R.diagonal(0, -2, -1))[..., None]
    if deviations.all():
        if R.shape[-1] == 1:
            return H.mT / R
        correlation = R / deviations / deviations.mT
        if np.linalg.eigvalsh(correlation).min() > 1e-14:
            return (np.linalg.solve(correlation, H / deviations) / deviations).mT
    raise InputError("R must be positive definite: a continuous record cannot be exact")


def _information(H: Array, R: Array) -> Array:
    return _weighting(H, R) @ H
