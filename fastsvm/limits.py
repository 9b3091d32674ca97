"""Sizes past which input is refused before any work. docs/running.md states them for users."""

MAX_CLASSES = 1_000  # one against one: 499,500 pairs
MAX_DENSE_COLUMNS = 100_000  # of a table, after one-hot encoding
MAX_WORDS = 1_000_000  # of a text column, past which only the commonest are kept
MAX_FEATURE_INDEX = 100_000_000  # of sparse data; costs nothing where no value stands
MAX_FILE_COLUMNS = MAX_DENSE_COLUMNS + 1  # of a table as it is saved: the features and the target
MAX_LINE_LENGTH = 16_000_000  # characters in a line of any text file
MAX_CELL_LENGTH = 1_000_000  # characters in a cell of CSV or of a workbook
MAX_WORKBOOK_BYTES = 256_000_000  # once unpacked; a workbook is read whole
MAX_SHEET_CELLS = 10_000_000  # in the rectangle around a sheet's cells, all of which is allocated
