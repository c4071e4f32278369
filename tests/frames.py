"""DataFrames from arrays."""

import numpy as np
import pyarrow as pa


def scored(spark, scores, labels, partitions=3, **more):
    """Columns `id`, `label` and `probability`, which is an array or one number."""
    scores = np.asarray(scores)
    columns = {"id": np.arange(len(scores)), "label": labels, **more}
    columns["probability"] = scores.tolist() if scores.ndim == 2 else scores
    return spark.createDataFrame(pa.table(columns)).coalesce(partitions)


def predictions(frame, name="prediction"):
    """In the order of `id`."""
    return np.array([row[name] for row in sorted(frame.select("id", name).collect())])
