"""Files and their formats: sources, CSV, Parquet, LIBSVM text and output."""
