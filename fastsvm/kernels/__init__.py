"""Kernel values: Gram blocks and weighted kernel sums, for every kind of data."""
