"""What the bounded sample costs: `python -m benchmarks.quality`.

A rule tuned on Spark stands beside the same solver's on all rows in memory.
"""

import warnings
from collections.abc import Iterator

import pyarrow.parquet as pq
from pyspark.sql import SparkSession

import sparkcm
from benchmarks import scores
from benchmarks.harness import print_table, start_spark

CASES = (
    ("gmean", 4_000_000, 10),
    ("micro_f1(default=0)", 4_000_000, 10),
    ("macro_f1", 1_000_000, 100),
    ("macro_f1", 100_000, 1_000),
)


def lines(spark: SparkSession) -> Iterator[list[str]]:
    for metric, rows, classes in CASES:
        tuning, fresh = (scores.many_classes(size, classes) for size in (rows, rows + 1))
        table = pq.read_table(tuning)
        matrix = table["p"].combine_chunks().flatten().to_numpy().reshape(rows, classes)
        params = {"metric": metric, "probabilityCol": "p"}
        whole = sparkcm.tune(matrix, table["label"].to_numpy(), metric)
        models = (
            sparkcm.DecisionTuner(**params).fit(spark.read.parquet(tuning)),
            sparkcm.DecisionModel.from_rule(whole, **params),
        )
        values = (
            model.evaluate(spark.read.parquet(path)).metrics()["test_value"]
            for path in (tuning, fresh)
            for model in models
        )
        yield [f"{metric}, {rows:,} × {classes:,}", *(f"{value:.5f}" for value in values)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", sparkcm.SparkcmWarning)
    header = ["work", "tuning rows: Spark", "all rows", "fresh rows: Spark", "all rows"]
    print_table(header, lines(start_spark()))
