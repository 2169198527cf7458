"""Witsenhausen's counterexample as the paper poses it: a two-agent team on Monte Carlo samples."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ...checks import Array, InputError, array, count, positive
from ...descent.objective import MAX_POINTS
from ...rkhs import Centers, Kernel, even_centers, identity
from ..team import Agent, Team

STARTS = {"identity": identity, "zero": None}


def problem(
    k: float = 0.2,
    sigma: float = 5.0,
    n_mc: int = 3101,
    seed: int = 0,
    start: str = "identity",
    *,
    samples: tuple[ArrayLike, ArrayLike] | None = None,
    centers: Centers = None,
    kernel: Kernel | None = None,
) -> Team:
    """The sample mean of `k² (x - μ1(x))² + (μ1(x) - μ2(μ1(x) + η))²`: equation (14).

    The sample cost flatters a controller that was fitted to it. `score` gives the true cost.

    Parameters
    ----------
    k : float
    sigma : float
        The standard deviation of x. That of η is 1.
    n_mc, seed : int
        How many pairs (x, η) to draw, and from which seed.
    start : {"identity", "zero"}
        The fixed part of both functions, and so where they start.
    samples : pair of array_like, optional
        Your own draws of x and η, in place of `n_mc` and `seed`.
    centers : None, int or array_like
        None is the exact space. A number m is equation (11), with m + 1 centres on [-5σ, 5σ], or
        on a wider interval if the samples need it.
    kernel : Kernel, default Gaussian(1.0)
    """
    weight, sigma = positive("k", k) ** 2, positive("sigma", sigma)
    if not isinstance(start, str) or start not in STARTS:
        raise InputError(f"start must be 'identity' or 'zero'; received {start!r}")
    x, eta = _draw(sigma, n_mc, seed) if samples is None else _check(samples)
    if centers is not None and np.ndim(centers) == 0:
        reach = max(5 * sigma, np.abs(x).max() + np.abs(eta).max() + 2)
        centers = even_centers(centers, -reach, reach)
    return Team(
        noise={"x": x, "eta": eta},
        agents=[
            Agent("u1", observes=lambda s: s.x, kernel=kernel, offset=STARTS[start]),
            Agent("u2", observes=lambda s: s.u1 + s.eta, kernel=kernel, offset=STARTS[start]),
        ],
        cost=lambda s: weight * (s.x - s.u1) ** 2 + (s.u1 - s.u2) ** 2,
        centers=centers,
    )


def _draw(sigma: float, n_mc: int, seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(count("seed", seed, least=0))
    x, eta = rng.standard_normal((2, count("n_mc", n_mc, most=MAX_POINTS)))
    return sigma * x, eta


def _check(samples: object) -> tuple[Array, Array]:
    pair = array("samples", samples)
    if pair.ndim != 2 or len(pair) != 2 or pair.size == 0:
        raise InputError(
            f"samples must be a pair (x, eta) of equally long, non-empty arrays; "
            f"received shape {pair.shape}"
        )
    return pair[0], pair[1]
