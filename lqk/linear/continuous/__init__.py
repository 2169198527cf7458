"""Continuous time: Riccati flows, their two kernels, and estimation from a continuous record."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
