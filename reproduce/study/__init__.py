"""`lqk compare`: plan a sweep, run what the cache lacks, analyse it and describe the page."""

from .command import main as main
