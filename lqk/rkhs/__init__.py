"""Kernels, and the functions that live in their spaces."""

from .basis import Basis, Design, SizeLimitError
from .features import FeatureKernel, Linear, LowRank
from .function import Function
from .kernel import Centers, Kernel, as_centers, as_kernel, even_centers
from .maps import Affine, identity
from .points import as_points
from .radial import Gaussian, Matern
from .vector import Independent

__all__ = [
    "Affine",
    "Basis",
    "Centers",
    "Design",
    "FeatureKernel",
    "Function",
    "Gaussian",
    "Independent",
    "Kernel",
    "Linear",
    "LowRank",
    "Matern",
    "SizeLimitError",
    "as_centers",
    "as_kernel",
    "as_points",
    "even_centers",
    "identity",
]
