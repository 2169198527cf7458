"""Witsenhausen's counterexample: the problem, its best known controllers, and a referee."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
