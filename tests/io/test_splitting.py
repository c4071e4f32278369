import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

from sparkcm.engine.hashing import SPLIT
from sparkcm.engine.passes import Passes
from sparkcm.engine.splits import Placing
from sparkcm.io.splitting import content_key, split, split_by_time
from sparkcm.io.tables import Table


def test_each_row_is_fitted_or_tested_and_never_both(spark):
    table = Table(spark.range(200).selectExpr("id", "id % 2 AS label"), "parquet")
    placing = Placing(content_key(table, ["id"]), False, F.col("label"), F.lit(1.0), 0, SPLIT)
    with Passes() as passes:
        fit, test = split(table, placing, 200, 0.2, passes)
        assert test.frame.count() == 40
        assert_df_equality(fit.frame.union(test.frame), table.frame, ignore_row_order=True)


@pytest.mark.parametrize("kind", ["string", "date", "timestamp"])
def test_a_row_at_the_very_time_is_not_after_it(spark, kind):
    days = spark.range(1, 6).selectExpr("id", f"CAST(make_date(2025, 1, id) AS {kind}) AS day")
    before, after, _ = split_by_time(Table(days), "day", "2025-01-03", False, Passes())
    assert [row.id for row in before.frame.collect()] == [1, 2, 3]
    assert [row.id for row in after.frame.collect()] == [4, 5]
