"""Kernels, and the functions that live in their spaces."""

from .basis import Basis, Design, SizeLimitError
from .function import Function, identity
from .kernels import Gaussian, Kernel, Matern, as_kernel
from .points import as_points

__all__ = [
    "Basis",
    "Design",
    "Function",
    "Gaussian",
    "Kernel",
    "Matern",
    "SizeLimitError",
    "as_kernel",
    "as_points",
    "identity",
]
