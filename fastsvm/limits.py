"""Sizes past which input is refused before any work. docs/running.md states them for users."""

MAX_CLASSES = 1_000  # one against one: 499,500 pairs
MAX_DENSE_COLUMNS = 100_000  # of a table, after one-hot encoding
MAX_FEATURE_INDEX = 100_000_000  # of sparse data; costs nothing where no value stands
