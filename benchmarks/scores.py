"""Generated scores in Parquet, written once. Labels are drawn from the scores' own law."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.sql import DataFrame, SparkSession
from scipy.special import expit, softmax

from benchmarks.harness import DATA

_CELLS_A_FILE = 5_000_000


def two_classes(rows: int, kind: str = "smooth") -> str:
    """Columns `label` and `p`, one score. About 15% are positive."""

    def part(random: np.random.Generator, size: int) -> pa.Table:
        margins = random.normal(-2.5, 1.7, size)
        labels = (random.random(size) < expit(margins)).astype(np.int32)
        scores = {
            "smooth": lambda: expit(margins),
            "piled-up": lambda: expit(8 * margins),
            "tied": lambda: expit(margins).round(2),
        }[kind]()
        return pa.table({"label": labels, "p": scores})

    return _written(f"two-{kind}-{rows}", rows, _CELLS_A_FILE, part)


def with_amounts(rows: int) -> str:
    """Those of `two_classes`, with a long-tailed column `amount`."""

    def part(random: np.random.Generator, size: int) -> pa.Table:
        chances = expit(random.normal(-2.5, 1.7, size))
        labels = (random.random(size) < chances).astype(np.int32)
        return pa.table({"label": labels, "p": chances, "amount": random.lognormal(4, 1, size)})

    return _written(f"amounts-{rows}", rows, _CELLS_A_FILE, part)


def many_classes(rows: int, classes: int) -> str:
    """Columns `label` and `p`, an array. The scores are a little miscalibrated."""
    bias = np.random.default_rng(0).normal(0, 0.2, classes)

    def part(random: np.random.Generator, size: int) -> pa.Table:
        margins = random.normal(0, 2, (size, classes)) - np.linspace(0, 3, classes)
        labels = (margins + random.gumbel(size=margins.shape)).argmax(axis=1).astype(np.int32)
        scores = softmax(1.1 * margins + bias, axis=1)
        offsets = np.arange(size + 1, dtype=np.int32) * classes
        return pa.table({"label": labels, "p": pa.ListArray.from_arrays(offsets, scores.ravel())})

    return _written(f"many-{classes}-{rows}", rows, _CELLS_A_FILE // classes, part)


def as_vectors(spark: SparkSession, path: str) -> str:
    target = f"{path}-vectors"
    rows = spark.read.parquet(path)
    rows.withColumn("p", array_to_vector(rows["p"])).write.parquet(target, mode="ignore")
    return target


def as_arrays(frame: DataFrame) -> DataFrame:
    return frame.withColumn("p", vector_to_array(frame["p"]))


def _written(
    name: str, rows: int, rows_a_file: int, part: Callable[[np.random.Generator, int], pa.Table]
) -> str:
    folder = DATA / name
    if not folder.exists():
        staged = Path(f"{folder}.partial")
        staged.mkdir(parents=True, exist_ok=True)
        sizes = np.diff(np.linspace(0, rows, max(-(-rows // rows_a_file), 2) + 1).astype(int))
        for index, size in enumerate(sizes.tolist()):
            table = part(np.random.default_rng([rows, index]), size)
            pq.write_table(table, staged / f"part-{index:05}.parquet")
        staged.rename(folder)
    return str(folder)
