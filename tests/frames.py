"""DataFrames and engines' tables from arrays, and back."""

import numpy as np
import pyarrow as pa
import pyspark
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql.pandas.types import from_arrow_schema

from sparkcm.rows import Table, collect
from sparkcm.table.arrow_streams import as_table
from sparkcm.table.vectors import VECTOR


def from_arrow(spark, table):
    """Spark 3.5 takes no Arrow table."""
    if pyspark.__version__ >= "4":
        return spark.createDataFrame(table)
    columns = (
        map(dict, each.to_pylist()) if pa.types.is_map(each.type) else each.to_pylist()
        for each in table.columns
    )
    return spark.createDataFrame(list(zip(*columns, strict=True)), from_arrow_schema(table.schema))


def table_of(engine, columns, format="csv", decimal="."):
    return Table(engine.rows_of(as_table(pa.table(columns))), format, decimal)


def whole(rows):
    return collect(rows, 10**9)


def tuples(rows):
    return list(zip(*whole(rows).to_pydict().values(), strict=True))


def arrow_vectors(vectors):
    """ML vectors as Spark stores them."""
    stored = (each if each is None else VectorUDT().serialize(each) for each in vectors)
    return pa.array(list(stored), VECTOR)


def ml_vectors(column):
    return [x and VectorUDT().deserialize(list(x.values())) for x in column.to_pylist()]


def scored(spark, scores, labels, partitions=3, **more):
    """Columns `id`, `label` and `probability`, which is an array or one number."""
    scores = np.asarray(scores)
    columns = {"id": np.arange(len(scores)), "label": labels, **more}
    columns["probability"] = scores.tolist() if scores.ndim == 2 else scores
    return from_arrow(spark, pa.table(columns)).coalesce(partitions)


def sparse_frame(spark, entries, labels):
    """Columns `id`, `label` and `features`, from a dict of entries for each row."""
    vectors = [Vectors.sparse(2**31 - 1, each) for each in entries]
    rows = zip(range(len(labels)), labels.tolist(), vectors, strict=True)
    return spark.createDataFrame(rows, ["id", "label", "features"])


def predictions(frame, name="prediction"):
    """In the order of `id`."""
    return np.array([row[name] for row in sorted(frame.select("id", name).collect())])
