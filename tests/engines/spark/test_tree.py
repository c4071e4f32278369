"""Merging the tasks' values in a tree."""

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from sparkcm.engines.spark import tree
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.mllib import aggregation_depth


@pytest.mark.focused
def test_values_are_merged_in_the_order_of_their_tasks_and_a_few_at_a_time(spark):
    def of(batches):
        return [each for batch in batches for each in batch[0].to_pylist()], 1

    def merge(parts):
        most = max(len(parts), *(widest for _, widest in parts))
        return [each for numbers, _ in parts for each in numbers], most

    rows = SparkEngine(spark, 0).table_of(spark.range(60, numPartitions=20)).rows
    assert rows.fold(of, merge) == (list(range(60)), tree.FAN_IN)


def test_a_large_value_travels_in_small_pieces_and_comes_back_whole():
    value = np.random.default_rng(0).random(1_500_000)
    batches = list(tree.as_pieces(value))
    table = pa.Table.from_batches(batches)
    assert len(batches) > 1
    assert max(map(len, table["content"].to_pylist())) * 10_000 < 2**27  # a batch of Spark 3.5
    (found,) = tree.merged_values(table.combine_chunks().to_batches(77), sum)
    np.testing.assert_array_equal(found, value)


@pytest.mark.parametrize("count", [1, 7, 2_000])
def test_each_key_leads_to_its_own_partition_by_sparks_hash(spark, count):
    keys = spark.createDataFrame([(key,) for key in tree.keys_of_partitions(count)], "key int")
    places = keys.select(F.pmod(F.hash("key"), F.lit(count))).collect()
    assert [place for (place,) in places] == list(range(count))


@pytest.mark.parametrize("tasks", [1, 2, 200, 2_000, 20_000])
@pytest.mark.parametrize(("coefficients", "most"), [(20, 64), (1_000_000, 4), (30_000_000, 4)])
def test_mllibs_tree_is_just_deep_enough_for_its_gradients(tasks, coefficients, most):
    depth = aggregation_depth(tasks, coefficients)
    assert most**depth >= tasks
    assert depth == 2 or most ** (depth - 1) < tasks
