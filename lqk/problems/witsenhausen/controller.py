"""`solve` and `polish`: the best controllers that we can find, with their true costs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from lqk import checks
from lqk.checks import Array, InputError

from .blur import Blur
from .callables import CheckedFunction
from .classics import best_affine
from .scoring import Score, score
from .search import read_treads, refine, search
from .setting import checked_setting
from .treads import Treads

K_RANGE = (1e-3, 10.0)
SIGMA_RANGES = {1: (1e-2, 40.0), 2: (1e-2, 12.0)}  # by dimension
Pair = tuple[Callable[[Any], Array], Callable[[Any], Array]]


@dataclass(frozen=True, eq=False, repr=False)
class Controller:
    """A pair of functions and its true cost.

    Attributes
    ----------
    functions : (mu1, mu2)
        Array in, array out; shape (N, 2) for a two-dimensional state.
    score : Score
        The true cost, from `score`. `fun` is its total, and `error` its error.
    k, sigma, dim
        The setting.
    kind : str
        "treads", "affine" or, in two dimensions, "grid".
    """

    functions: Pair
    score: Score
    k: float
    sigma: float
    dim: int
    kind: str

    @property
    def fun(self) -> float:
        """The true cost, per dimension."""
        return self.score.total

    @property
    def error(self) -> float:
        """The error estimate of `fun`; in two dimensions, its standard error."""
        return self.score.error

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write a table that `lqk score` gives the same cost. See `write_table`."""
        from .table import write_table

        if self.dim != 1:
            raise InputError("only a controller with dim=1 can be written as a table")
        write_table(path, *self.functions, k=self.k, sigma=self.sigma)

    def __repr__(self) -> str:
        return (
            f"Controller(fun={self.fun:.12g}, error={self.error:.1e}, kind={self.kind!r}, "
            f"k={self.k:g}, sigma={self.sigma:g}, dim={self.dim})"
        )


def solve(k: float = 0.2, sigma: float = 5.0, dim: int = 1) -> Controller:
    """Find the best controller that we can. None is known to be optimal.

    Even staircases of three symmetries are each given the `polish`; where they gain little, so
    are affine controllers with treads in their tails. The cheapest is returned, or the best affine
    controller if none beats it. In two dimensions, honeycombs improved by best responses on a grid
    compete with that controller applied to each coordinate.

    Parameters
    ----------
    k : float
        From 0.001 to 10.
    sigma : float
        From 0.01 to 40, or to 12 in two dimensions.
    dim : {1, 2}

    Returns
    -------
    Controller
        Its cost comes from `score`, which shares no grid with the search.

    Examples
    --------
    >>> round(solve(k=0.2, sigma=5).fun, 9)
    0.16692231
    """
    dim = checks.count("dim", dim, most=2)
    k, sigma = checked_setting(k, sigma, K_RANGE, SIGMA_RANGES[dim])
    affine = best_affine(k, sigma)
    linear = Gain(affine.gain), Gain(affine.estimator)
    # The scalar cost of a controller is also its cost per dimension, applied to each coordinate.
    best = Controller(linear, score(*linear, k, sigma), k, sigma, dim, "affine")
    rivals = [_controller(search(k, sigma).treads, k, sigma, dim)]
    if dim == 2:
        from .plane import search_plane

        pair = search_plane(k, sigma)
        rivals.append(Controller(pair, score(*pair, k, sigma, dim=2), k, sigma, dim, "grid"))
    for rival in rivals:
        if rival.fun + 2 * rival.error < best.fun:
            best = rival
    return best


def polish(mu1: Callable[[Array], Any], k: float = 0.2, sigma: float = 5.0) -> Controller:
    """Take a first stage to a nearby local minimum of the true cost.

    This is lqk's own addition, and no part of the paper's cascade. It fits a polynomial to each
    tread of `mu1`, takes the conditional mean as the second stage, and runs Newton's method on
    the coefficients and the jumps together.

    Parameters
    ----------
    mu1 : callable
        The state after control, such as the first function of a descent.
    k, sigma : float
        As for `solve`.

    Returns
    -------
    Controller
    """
    k, sigma = checked_setting(k, sigma, K_RANGE, SIGMA_RANGES[1])
    treads = read_treads(CheckedFunction("mu1", mu1, 20 * sigma + 20), sigma)
    return _controller(refine(treads, k, sigma).treads, k, sigma, 1)


@dataclass(frozen=True)
class Gain:
    """Multiplication by a number."""

    factor: float

    def __call__(self, x: Any) -> Array:
        return self.factor * checks.array("x", x)


class ConditionalMean:
    """The best second stage for these treads. It is constant far beyond their states."""

    def __init__(self, treads: Treads, sigma: float) -> None:
        _, weights, states = treads.quadrature(sigma)
        self._blur, self._range = Blur(states, weights), (states.min() - 8, states.max() + 8)

    def __call__(self, y: Any) -> Array:
        return self._blur.mean(np.asarray(checks.array("y", y, allow_inf=True).clip(*self._range)))

    def __repr__(self) -> str:
        return "ConditionalMean()"


def _controller(treads: Treads, k: float, sigma: float, dim: int) -> Controller:
    pair = treads, ConditionalMean(treads, sigma)
    return Controller(pair, score(*pair, k, sigma), k, sigma, dim, "treads")
