"""Workloads, comparisons with peers, and the regression gate. See docs/benchmarks.md."""
