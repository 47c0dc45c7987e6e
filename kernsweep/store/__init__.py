"""Results on disk: a journal for durability, and Parquet for readers."""
