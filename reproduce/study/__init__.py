"""`lqk compare`: plan a sweep, run what the cache lacks, analyse it and describe the page."""

import lazy_loader

# Lazily, because a job's process imports this package and has no use for pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"command": ["main"]})
