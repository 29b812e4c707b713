"""One file for each part of the benchmark. Each has a `run` that yields its tables."""
