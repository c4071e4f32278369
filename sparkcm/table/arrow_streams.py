"""Frames that offer Arrow's C stream, as those of Polars, DuckDB and Arrow itself do."""

from typing import Any

import pandas as pd
import pyarrow as pa

from sparkcm.table.types import with_usual_types


def is_spark_frame(rows: object) -> bool:
    return type(rows).__module__.startswith("pyspark.sql.")


def is_arrow_frame(rows: object) -> bool:
    """Tell whether it is such a frame. One column is not, and Spark's rows may not fit here."""
    if isinstance(rows, pd.DataFrame | pa.ChunkedArray) or is_spark_frame(rows):
        return False
    return hasattr(rows, "__arrow_c_stream__") and not hasattr(type(rows), "dtype")


def as_table(rows: Any) -> pa.Table:
    table = pa.table(rows)
    batches = table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
    return pa.Table.from_batches([with_usual_types(x.columns, table.column_names) for x in batches])


def in_pandas(values: Any) -> Any:
    """Convert such a frame, and leave anything else as it is."""
    return as_table(values).to_pandas() if is_arrow_frame(values) else values
