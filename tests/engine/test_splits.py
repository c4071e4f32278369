import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

from sparkcm.engine.hashing import SPLIT
from sparkcm.engine.passes import Passes
from sparkcm.engine.splits import STRATIFIED_ROWS, Placing, id_key


def placed(frame, key, by_id=False, seed=0):
    placing = Placing(F.xxhash64(key), by_id, F.col("label"), F.lit(1.0), seed, SPLIT)
    return placing.apply(frame, frame.count(), Passes(), "place")


def rows(spark, count):
    return spark.range(count).selectExpr("id", "id % 7 AS few", "int(id % 100 = 0) AS label")


@pytest.mark.parametrize("key", ["id", "few"])
def test_places_ignore_partitioning_and_follow_the_seed(spark, key):
    frame = rows(spark, 500).select(key, "label")
    first = placed(frame, key)
    assert_df_equality(first, placed(frame.repartition(7), key), ignore_row_order=True)
    assert first.exceptAll(placed(frame, key, seed=1)).count() > 250


def test_small_data_is_split_in_proportion_in_each_class(spark):
    held = placed(rows(spark, 1_000), "id").where("place < 0.2").groupBy("label").count()
    assert dict(held.collect()) == {0: 198, 1: 2}


@pytest.mark.parametrize("count", [7_000, STRATIFIED_ROWS + 1])
def test_common_rows_fall_on_both_sides(spark, count):
    shares = placed(rows(spark, count), "few").groupBy("few").agg(F.expr("avg(int(place < 0.2))"))
    assert [row[1] for row in shares.collect()] == pytest.approx([0.2] * 7, abs=0.05)


def test_rows_with_one_id_share_a_place(spark):
    assert (
        placed(rows(spark, 500), "few", by_id=True).select("few", "place").distinct().count() == 7
    )


def test_rows_without_an_id_are_not_taken_for_one(spark):
    frame = spark.range(100).selectExpr("id", "IF(id < 50, NULL, '') AS account")
    assert frame.select(id_key(frame, "account", F.xxhash64("id"))).distinct().count() == 100
