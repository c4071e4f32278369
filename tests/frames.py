"""DataFrames from arrays."""

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import Vectors

from sparkcm.engine.versions import from_arrow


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
