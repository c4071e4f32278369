"""The papers' experiments: `python -m benchmarks.results [SECTION ...]`."""
