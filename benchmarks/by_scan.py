"""Read a Parquet folder's scores and labels, and no more: `python -m benchmarks.by_scan PATH`."""

import sys

from pyarrow import parquet

if __name__ == "__main__":
    print(len(parquet.read_table(sys.argv[1], columns=["label", "p"])))
