"""The RocksDB layout and its format version."""
