"""What the work in kernels/ costs, and the sizes at which one way of doing it overtakes another.

These choose the layout, the cache and the solver's driver, and how many threads a loop gets. A wrong one costs time,
never optimality. They are not timed on the user's machine, so that the same call always gives the same model.

`python -m bench.kernel_costs` measures them. After "Measured" stands what it gave on one core of an AMD EPYC with AVX2.
The constants are on the scale of a faster core with AVX-512, and it is mostly their ratios that decide.
"""

# Nanoseconds for one float32 value from the tile: a fixed part, and a part for each term. They are the intercept and
# the slopes of the time of a weighted sum over 4,096 x 512 values.
VALUE_COST = 0.1  # Measured 0.33.
DENSE_TERM_COST = 0.0075  # For each column. Measured 0.021.
HEAD_TERM_COST = 0.014  # For each entry of a row in the head. Measured 0.037.
TAIL_TERM_COST = 0.6  # For each rare column that two rows have in common. Measured 1.2.
MERGE_TERM_COST = 4.0  # For each entry of a row, where rows are merged. Measured 13, in float64.

# Nanoseconds for a row, from the time of each step on rows of 16 to 256 columns, or of 4 to 32 entries.
NORM_TERM_COST = 0.4  # For each column, to take the norm. Measured 0.33.
SPARSE_ROW_COST = 2.0  # The fixed part of that for a sparse row. Measured 14, with the conversion around it.
STAGE_TERM_COST = 0.3  # For each column, to stage a row. Measured 1.0, with the products against one panel.
ROW_FETCH_COST = 40.0  # To reach a row at random, when packing. Measured 38.
PACK_TERM_COST = 1.0  # For each column, to pack it. Measured 0.71.
LINEAR_ROW_COST = 2.0  # The fixed part of a product with w. Measured under 1.
LINEAR_TERM_FACTOR = 40  # Its cost for each column, over the tile's. Measured 27.

# Lazy float64 rows, from the time of `paired_sums`.
LAZY_ROW_FACTOR = 4  # The cost of a value over the tile's. Measured 2.4 to 3.6.
LAZY_PACK_TERM_COST = 0.02  # The least for each column of a panel: PACK_TERM_COST spread over 50 rows. Not timed apart.
PAIRED_SUM_COST = 1000.0  # Nanoseconds for a small segment. Measured 420 for 1 x 1 values, and 960 for 16 x 16.

# Nanoseconds for a value that is stored or given, in a matrix of 4,096 rows.
CACHE_READ_COST = 0.3  # In a float32 sum from the cache. Measured 0.69.
GATHER_COST = 1.0  # Picked from a stored row. Measured 0.87 in a sum, and 1.6 in a block.
LINE_FETCH_COST = 3.0  # The same where each has a cache line to itself, in a cache of 1 GB. Measured 4.5.
SYMMETRY_CHECK_COST = 0.5  # Measured 1.7; rows whose length is a power of two are its worst case.
CALLABLE_COST = 10.0  # It depends on the function. Measured 17 for a NumPy exponential of 20 columns.

# The cache, from whole fits. The thresholds err towards recomputing, which takes no memory.
DEAR_VALUE = 1.5  # Above this cost, any problem is cached, and blocks and batches are kept small.
# A larger problem uses each row more often. On 5,000 rows, the cache gives 1.0, 0.82 and 0.52 times the time at 40,
# 64 and 128 columns, which cost 0.4, 0.6 and 1.06.
WORTH_CACHING = 1.0  # The cost of a value above which a problem of over MANY_ROWS is cached.
MANY_ROWS = 4000
ROW_REUSES = 4  # How often a new row is expected to serve. From 1 to 16, the time changed by 2%.
# These two are chosen, not measured.
CUT_TO_SHARE = 0.9  # A full cache drops the columns of shrunk variables once the others are fewer than this share.
FORGONE_REFILLS = 2  # It starts afresh once updates have computed this many times its size in the dropped columns.

# Sparse rows. Times are nanoseconds for a value in a weighted sum.
HEAD_SHARE = 0.08  # A column filled in more of the rows is in the head. Measured 1.6, 1.4, 1.5 at 0.04, 0.08, 0.16.
# With no more columns, all are in the head. At 12 entries a row this is no gain: measured 1.0 against the tail's 0.9
# at 256 columns, and 1.1 against 0.8 at 512.
MAX_COLUMNS_WITHOUT_TAIL = 512

# When dense rows that are mostly one value are made sparse. The ratios are of the sparse form's time to the dense
# form's, for the layout and one sum over all pairs. Unless stated, 4,000 x 64 values are 10% filled, which gave 0.46.
MIN_ROWS_TO_SPARSIFY = 1000  # Measured 1.08 at 500 rows, and 0.77 at 1,000.
MIN_COLUMNS_TO_SPARSIFY = 16  # Measured 0.80 at 16 columns.
MAX_SPARSIFIED_COST = 0.7  # Of the dense terms' cost. Measured 0.77 at 35% filled, which is just within this.

# Rows in a chunk. Their metrics should stay in the L1 cache beside one panel. A deep panel outgrows that cache anyway,
# and should serve more rows. Measured: chunks of 32 and 128 are within 3% from 32 to 784 columns.
SHALLOW_DEPTH = 192
SHALLOW_CHUNK = 32
DEEP_CHUNK = 128

# Lanes in a slab, for a sum by symmetry. Measured 1.16, 1.03 and 1.16 ns for a value at 128, 512 and 2,048 lanes
# among 8,192 rows, against 1.70 without symmetry.
MIN_SYMMETRIC_SLAB = 512
MAX_SYMMETRIC_SLAB = 2048

# A sum with packed targets. The ratios are of its time to that with packed sources, once the targets are packed.
TARGET_SLAB = 16_384  # Lanes. Measured 0.82, 0.67, 0.62 and 0.62 ns for a value at 1,024, 4,096, 16,384 and 32,768.
MIN_SWEPT_SOURCES = 128  # Fewer are not taken to repay the packing. Measured 0.43.
MAX_SWEPT_SOURCES = 3000  # More fill the lanes well enough themselves. Measured 0.98, and 1.02 at 8,000.
