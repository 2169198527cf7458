"""J as a function of one function, the others held fixed: what a solver steps on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from ..checks import Array
from ..rkhs import Basis, Function
from .objective import Iterate


class Root(NamedTuple):
    """The best solution found for equation (7)."""

    iterate: Iterate
    norm: float
    """|D|, the length of the step."""
    residual: float
    """|D + rate · DJ| relative to |D|, with an allowance for the rounding error of the loss."""
    size: float
    """What the rounding error of J is proportional to: at least the sum of its terms' sizes."""


class Block(ABC):
    """One function of an iterate, in orthonormal coordinates.

    Steps and derivatives are plain vectors in `basis`, so the kernel's inner product is `a @ b`.
    The basis grows between iterations if the function's points move; carry a vector over with
    `Function(old_basis, vector).in_basis(block.basis).coordinates`.
    """

    iterate: Iterate
    index: int
    function: Function

    @property
    def basis(self) -> Basis:
        return self.function.basis

    @property
    def cost(self) -> float:
        """J before any step."""
        return self.iterate.cost

    @abstractmethod
    def gradient(self) -> Array:
        """The Fréchet derivative of J."""

    @abstractmethod
    def move(self, step: Array) -> Iterate:
        """The iterate after adding `step` to the function, with its cost. One pass."""

    @abstractmethod
    def discrete_derivative(self, step: Array) -> Array:
        """The discrete Fréchet derivative of J over `step`."""

    @abstractmethod
    def solve(self, rate: float, tolerance: float) -> Root:
        """Solve equation (7), `step = -rate * discrete_derivative(step)`."""
