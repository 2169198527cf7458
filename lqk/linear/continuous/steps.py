"""Steps of the Hamiltonian system behind both Riccati flows, in a form that stays bounded.

With the drift F, the noise term N = G Q G* and the information term S = H* R⁻¹ H (in control,
N = B R⁻¹ B* and S = Q), the state x and costate p obey::

    x' = F x + N p,        -p' = F* p - S x.

The matrix exponential of this system mixes growing and decaying modes, and loses the latter. A
*step* over [t0, t1] instead takes x at its start and p at its end::

    x(t1) = A x(t0) + W p(t1),        p(t0) = A* p(t1) - M x(t0).

A is the `transition`, and the Gramians W (`noise`) and M (`information`) are positive
semidefinite. With S = 0 they are the usual discretisation: A = Φ(t1, t0), W is the covariance of
the process noise, and M = 0. In general they move the Riccati flows, with x = Π p and p = -Σ x::

    Π(t1) = W + A Π(t0) (I + M Π(t0))⁻¹ A*,        Σ(t0) = M + A* Σ(t1) (I + W Σ(t1))⁻¹ A.

These are building blocks: they check what a callable returns, and trust their other arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lqk import checks
from lqk.checks import Array

from .misfit import DEGREE
from .panels import fit_panels
from .rates import constant_rate, separate_panels
from .scattering import constant_steps
from .varying import Panels

Coefficient = Array | Callable[[float], Array]
"""A float array, or a callable of t that returns one."""


@dataclass(frozen=True)
class Batched:
    """A callable of t that is faster asked for many times: `stack(times)` is (K, rows, columns)."""

    stack: Callable[[Array], Array]

    def __call__(self, t: float) -> Array:
        return self.stack(np.array([t], dtype=np.float64))[0]


class Steps(NamedTuple):
    """The matrices A, W and M of K intervals, each stack of shape (K, n, n)."""

    transition: Array
    noise: Array
    information: Array


class Hamiltonian:
    """A Hamiltonian system, ready to be stepped over any intervals.

    Constant coefficients take a short Taylor step and double it, sharing the doublings between
    intervals. Callables are sampled here, once, into piecewise polynomials that follow their jumps
    and kinks; `steps` integrates those, and calls nothing.

    Parameters
    ----------
    drift, noise, information : (n, n) array or callable
        F, N and S. `information` may be None, for zero. Wrap a vectorised function in `Batched`.
    times : (N,) array
        Sorted times whose first and last bound all later intervals. A callable is called once
        between each pair of them, plus a few hundred times, and more if it has short pulses.
        Unused if all is constant.
    name : str, optional
        What to call the callables in an error.
    scatter : bool, optional
        Whether to call them at an irregular point of each gap too: see `fit_panels`.
    """

    def __init__(
        self,
        drift: Coefficient,
        noise: Coefficient,
        information: Coefficient | None,
        times: Array,
        name: str = "a time-varying coefficient",
        *,
        scatter: bool = False,
    ) -> None:
        parts = [drift, noise, 0.0 if information is None else information]
        self.constant = not any(map(callable, parts))
        self.n: int = len(np.atleast_1d(evaluate(drift, times[0])))
        if self.constant or times[0] == times[-1]:
            self._matrix = _assemble([evaluate(part, times[0]) for part in parts], (), self.n)
            self.constant = True
        else:
            self._panels = _fit(parts, np.unique(times), self.n, name, scatter)

    def steps(self, starts: Array, ends: Array) -> Steps:
        """Return the step from each of `starts` to the matching one of `ends`.

        Intervals may be empty, overlap, and come in any order, but must not run backwards. An
        unstable mode that noise or information does not reach grows without bound, and overflows
        to inf or NaN on a long enough interval.
        """
        if self.constant:
            lengths = np.subtract(ends, starts, dtype=np.float64)
            longest = max(float(lengths.max(initial=0.0)), 1e-100)
            weights, rate = constant_rate(self._matrix, 0.25 / longest)
            return Steps(*constant_steps(self._matrix, weights, rate, lengths, longest))
        starts, ends = np.array(starts, dtype=np.float64), np.array(ends, dtype=np.float64)
        return Steps(*self._panels.steps(starts, ends))


def with_forcing(
    drift: Coefficient,
    noise: Coefficient,
    information: Coefficient,
    state: Coefficient,
    costate: Coefficient,
    generator: Array | None = None,
) -> tuple[Coefficient, Coefficient, Coefficient]:
    """Return the coefficients of a larger system whose last k states z carry forcing terms.

    The forced system is ``x' = F x + N p + f z``, ``-p' = F* p - S x + g z``, ``z' = E z``. For
    plain forcing terms f(t) and g(t), take k = 1 and z = 1. `split_forcing` reads its steps.

    Parameters
    ----------
    drift, noise, information : (n, n) array or callable
    state, costate : (n, k) array or callable
        f and g.
    generator : (k, k) array, optional
        E, zero by default. A nilpotent E gives polynomial forcing with constant coefficients.
    """

    def bordered(corner: Array, right: Array, below: Array | float, last: Array | float) -> Array:
        n, k = right.shape[-2:]
        result = np.empty((*max(corner.shape[:-2], right.shape[:-2]), n + k, n + k))
        result[..., :n, :n], result[..., :n, n:] = corner, right
        result[..., n:, :n], result[..., n:, n:] = below, last
        return result

    last = 0.0 if generator is None else generator
    # Only the shape of this term is used, so a constant one serves best.
    shaped = costate if callable(state) else state
    return (
        combine(lambda F, f: bordered(F, f, 0.0, last), drift, state),
        combine(lambda N, f: bordered(N, np.zeros_like(f), 0.0, 0.0), noise, shaped),
        combine(lambda S, g: bordered(S, -g, -g.mT, 0.0), information, costate),
    )


def split_forcing(steps: Steps, n: int) -> tuple[Steps, Array, Array]:
    """Split the steps of a `with_forcing` system into the unforced steps and two (K, n, k) stacks.

    With b and c those stacks, ``x(t1) = A x(t0) + W p(t1) + b z(t0)`` and
    ``p(t0) = A* p(t1) - M x(t0) + c z(t0)``.
    """
    plain = Steps(*(np.ascontiguousarray(part[:, :n, :n]) for part in steps))
    return plain, steps.transition[:, :n, n:], -steps.information[:, :n, n:]


def evaluate(coefficient: Coefficient | float, t: float) -> Array:
    """Return a coefficient's value at time t."""
    return np.asarray(coefficient(float(t)) if callable(coefficient) else coefficient)


def stack(coefficient: Coefficient, times: Array, name: str = "a coefficient") -> Array:
    """Return a coefficient's values at K times, along a new first axis."""
    if not callable(coefficient):
        return np.broadcast_to(coefficient, (len(times), *coefficient.shape))
    if isinstance(coefficient, Batched):
        values = checks.array(name, coefficient.stack(times), copy=False)
        return values if len(values) == len(times) else values.repeat(len(times), axis=0)
    return checks.values_at(name, coefficient, times)


def combine(formula: Callable[..., Array], *terms: Coefficient) -> Coefficient:
    """Apply `formula` to coefficients: at once if all are constant, and to stacks otherwise.

    The formula must broadcast over a leading axis: write ``.mT``, not ``.T``.
    """
    if not any(map(callable, terms)):
        return formula(*terms)
    return Batched(lambda times: formula(*[stack(c, times) if callable(c) else c for c in terms]))


def _fit(parts: list, times: Array, n: int, name: str, scatter: bool) -> Panels:
    varying = [k for k in range(3) if callable(parts[k])]

    def sample(points: Array) -> Array:
        values = [stack(parts[k], points, name).reshape(len(points), n * n) for k in varying]
        return np.hstack(values) if len(values) > 1 else values[0]

    edges, fitted = fit_panels(sample, times, name, scatter=scatter)
    counts = [len(series) for series in fitted]
    offsets = np.cumsum([0, *counts])
    stacked = np.concatenate(fitted).reshape(-1, len(varying), n, n)
    leading = np.zeros((len(stacked), 1, 1))
    leading[offsets[:-1]] = 1
    blocks = [
        stacked[:, varying.index(k)] if k in varying else leading * parts[k] for k in range(3)
    ]
    series = _assemble(blocks, (len(stacked),), n)
    series *= np.repeat(0.5 * np.diff(edges), counts)[:, None, None]
    return Panels(edges, *separate_panels(series, offsets, DEGREE + 1))


def _assemble(parts: list[Array], leading: tuple[int, ...], n: int) -> Array:
    matrix = np.empty((*leading, 2 * n, 2 * n))
    matrix[..., :n, :n], matrix[..., :n, n:], matrix[..., n:, :n] = parts
    matrix[..., n:, n:] = -matrix[..., :n, :n].swapaxes(-1, -2)
    return matrix
