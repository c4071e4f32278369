from collections import Counter

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from sparkcm.learners.compaction import fit_compaction
from sparkcm.learners.kept_features import KeptFeatures

WIDEST = 2**31 - 1
SCHEMA = StructType().add("v", VectorUDT())
MIXED = [
    Vectors.sparse(WIDEST, {1: 2.0, 5: 0.0, 2_000_000_000: 3.0}),
    None,
    Vectors.dense(0.0, 4.0, 5.0),
    Vectors.sparse(WIDEST, {}),
    Vectors.sparse(WIDEST, {2: 6.0}),
]


def narrowed(frame, kept):
    return KeptFeatures(np.array(kept, np.int32)).with_vectors(frame, F.col("v"), "narrow")


def frame_of(spark, vectors):
    return spark.createDataFrame([(vector,) for vector in vectors], SCHEMA)


@pytest.mark.parametrize("partitions", [1, 5])
def test_the_most_frequent_features_are_kept_and_ties_go_to_the_lower_index(spark, partitions):
    random = np.random.default_rng(0)
    rows = [sorted(set(random.zipf(1.3, 12) % WIDEST)) for _ in range(300)]
    counts = Counter(index for row in rows for index in row)
    best = sorted(counts, key=lambda index: (-counts[index], index))[:150]
    frame = frame_of(spark, [Vectors.sparse(WIDEST, row, [1.0] * len(row)) for row in rows])

    compaction = fit_compaction(frame.repartition(partitions), F.col("v"), limit=150)

    assert compaction.kept.dtype == np.int32
    assert compaction.kept.tolist() == sorted(best)
    assert (compaction.seen, compaction.dropped) == (len(counts), len(counts) - 150)
    assert compaction.cutoff == counts[best[-1]]


def test_all_features_are_kept_if_they_fit_and_a_zero_is_not_a_feature(spark):
    compaction = fit_compaction(frame_of(spark, MIXED), F.col("v"), limit=3)
    assert (compaction.kept.tolist(), compaction.dropped) == ([1, 2, 2_000_000_000], 0)


@pytest.mark.parametrize("vectors", [[], [None, Vectors.sparse(4, {})]])
def test_rows_without_features_keep_none(spark, vectors):
    frame = frame_of(spark, vectors)
    kept = fit_compaction(frame, F.col("v"), limit=3).kept
    assert len(kept) == 0
    assert len(narrowed(frame, kept).collect()) == len(vectors)


def test_kept_features_are_renumbered_others_ignored_and_null_stays_null(spark):
    rows = narrowed(frame_of(spark, MIXED).coalesce(1), [2, 7, 2_000_000_000]).collect()
    entries = [{2: 3.0}, None, {0: 5.0}, {}, {0: 6.0}]
    expected = [None if each is None else Vectors.sparse(3, each) for each in entries]
    assert [repr(row.narrow) for row in rows] == [repr(vector) for vector in expected]


def test_parquet_is_compacted_as_a_table_and_as_a_stream_beside_other_columns(spark, tmp_path):
    path = str(tmp_path / "rows")
    other = F.expr("map(1, date'2020-02-02')")
    frame_of(spark, MIXED[:1]).withColumn("an.other", other).write.save(path)
    table = spark.read.parquet(path)
    stream = spark.readStream.schema(table.schema).parquet(path)
    writer = narrowed(stream, [1]).writeStream.format("memory").queryName("narrow")
    writer.trigger(availableNow=True).start().awaitTermination()

    expected = [(*table.first(), Vectors.sparse(1, {0: 2.0}))]
    assert narrowed(table, [1]).collect() == expected
    assert spark.table("narrow").collect() == expected
