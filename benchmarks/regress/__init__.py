"""The regression gate, run by ``python -m benchmarks.regress``."""
