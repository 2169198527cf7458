"""From a run folder to figures and a page. Reads tables, and computes no result."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
