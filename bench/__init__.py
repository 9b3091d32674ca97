"""Benchmarks. docs/performance.md gives the method."""
