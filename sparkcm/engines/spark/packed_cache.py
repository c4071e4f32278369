"""Packed batches in Spark's cache, dealt out to as many tasks as their size is worth."""

from dataclasses import dataclass
from math import ceil

from pyspark.sql import DataFrame

from sparkcm.engines.spark.compat import cores_of
from sparkcm.engines.spark.passes import Passes

_FEWEST_BYTES_A_TASK, _BYTES_A_TASK = 4 << 20, 256 << 20
_BYTES_A_ROW, _ROWS_A_BATCH = 400, 10_000


@dataclass(frozen=True)
class PackedCache:
    cells: DataFrame  # in the form of `tasks.PACKED`
    rows: int
    size: int
    tasks: int  # no partition's number reaches this

    @staticmethod
    def of(cells: DataFrame, passes: Passes, keep_order: bool = False) -> "PackedCache":
        """Fill the cache, in one pass."""
        cells, cores = passes.keep(cells), cores_of(cells.sparkSession)
        sums = "sum(rows)", "sum(bytes)", "count_if(is_first)", "max(task) + 1"
        found = passes.fetch(cells.selectExpr(*sums), "read the rows").to_pylist()[0]
        rows, size, busy, reach = (each or 0 for each in found.values())
        if keep_order:  # which even `coalesce` loses, as it groups partitions by their hosts
            return PackedCache(cells, rows, size, reach)
        # A compressed file is one task, which would leave the other cores idle from then on.
        wanted = max(min(cores, size // _FEWEST_BYTES_A_TASK), size // _BYTES_A_TASK)
        if busy * 2 <= wanted and wanted:
            return PackedCache(passes.keep(cells.repartition(wanted)), rows, size, wanted)
        # Each task pays for receiving the kernels, among which may be a wide model.
        most = max(ceil(wanted / cores), 1) * cores
        return PackedCache(cells.coalesce(most), rows, size, min(most, reach))


def spaced(cells: DataFrame, *columns: str) -> DataFrame:
    """Return these cells with rows of nulls between them, so that a batch holds about 4 MB.

    Spark sends Python 10,000 rows at a time. Version 3.5 fails if they pass 2 GiB, and later
    versions stop at 64 MB, at which a pass takes twice as long.
    """
    size = " + ".join(f"length({each})" for each in columns)
    rows = f"int(least(({size}) DIV {_BYTES_A_ROW}, {_ROWS_A_BATCH}))"
    repeated = cells.selectExpr(*columns, f"explode(sequence(0, {rows})) AS place")
    return repeated.selectExpr(*(f"IF(place = 0, {each}, NULL) AS {each}" for each in columns))
