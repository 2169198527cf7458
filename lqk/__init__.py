"""Kernel methods for control and estimation."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, which keeps `import lqk` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
