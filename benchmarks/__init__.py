"""Comparisons with scikit-learn on generated data. Start with `python -m benchmarks --help`."""
