"""Benchmarks against baseline implementations. Run `python -m benchmarks --help`."""
