"""The asv suites and their scaling report, run by ``python -m benchmarks.bench``."""
