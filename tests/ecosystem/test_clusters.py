"""What real clusters do and `local[2]` does not, by way of settings and stand-ins."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark import SparkConf, SparkContext
from pyspark.ml.classification import OneVsRest
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrameWriter
from pyspark.sql import functions as F
from xgboost.spark import SparkXGBClassifier

import sparkcm
from sparkcm import DecisionTuner, TunedClassifier
from sparkcm.core.errors import DataError, FileError, OptionError, SetupError
from sparkcm.engines.spark import compat
from sparkcm.engines.spark.classifiers import _TREES
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.hadoop import read_through_spark
from sparkcm.engines.spark.passes import side_by_side
from sparkcm.files.model_folder import read_model
from sparkcm.files.staging import name_while_aside
from tests.engines.test_writing import numbers, write
from tests.frames import predictions
from tests.test_saved import SAVED

classic = pytest.mark.sessions("classic", "cluster")


@pytest.fixture
def on_spark(spark):
    with SparkEngine(spark, 0) as engine:
        yield engine


def ids(spark, table):
    return sorted(row.id for row in spark.table(table).collect())


@classic
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_parts_that_stay_on_an_executors_disk_are_missed(on_spark, tmp_path, monkeypatch, name):
    write(numbers(on_spark, 0, 2), target := tmp_path / name)
    for format in ("text", "parquet"):

        def losing(writer, path, write=getattr(DataFrameWriter, format), **options):  # noqa: B008
            write(writer, path, **options)
            min(Path(path.removeprefix("file:")).glob("part-*")).unlink()

        monkeypatch.setattr(DataFrameWriter, format, losing)
    with pytest.raises(FileError, match=r"\d+ of (6 rows|12 bytes) reached .* its own disk"):
        write(numbers(on_spark), target, "overwrite")
    assert (pd.read_csv if name == "out.csv" else pd.read_parquet)(target).id.tolist() == [0, 1]


@classic
def test_an_overwritten_table_keeps_its_format_place_and_partitions(spark, on_spark, tmp_path):
    old = spark.range(3).selectExpr("id", "'old' AS k")
    old.write.saveAsTable("outside", "orc", partitionBy="k", path=str(tmp_path / "t"))
    spark.conf.set(mode := "spark.sql.sources.partitionOverwriteMode", "dynamic")
    try:
        write(on_spark.rows_of(pa.table({"k": ["new"], "id": [7]})), "table:outside", "overwrite")
        assert spark.conf.get(mode).lower() == "dynamic"
    finally:
        spark.conf.unset(mode)
    assert [file.parent.name for file in tmp_path.rglob("part-*.orc")] == ["k=new"]
    with pytest.raises(DataError, match=r"keep its location and partitions.* differ in k"):
        write(numbers(on_spark), "table:outside", "overwrite")
    assert ids(spark, "outside") == [7]

    old.write.saveAsTable("inside", "orc")
    write(numbers(on_spark, 5, 7), "table:inside", "overwrite")
    assert ids(spark, "inside") == [5, 6]
    assert all(file.endswith(".orc") for file in spark.table("inside").inputFiles())


@classic
def test_a_cancelled_overwrite_keeps_the_new_rows_and_says_where(spark, on_spark, monkeypatch):
    def cancelled(writer, name, overwrite):
        spark.sql(f"TRUNCATE TABLE {name}")
        raise KeyboardInterrupt

    spark.range(2).write.saveAsTable("cancelled")
    monkeypatch.setattr(DataFrameWriter, "insertInto", cancelled)
    with pytest.warns(sparkcm.SparkcmWarning) as said, pytest.raises(KeyboardInterrupt):
        write(numbers(on_spark), "table:cancelled", "overwrite")
    (kept,) = (x.name for x in spark.catalog.listTables() if x.name.startswith("sparkcm_partial"))
    assert any(kept in str(each.message) for each in said)
    assert ids(spark, kept) == list(range(6))
    spark.sql(f"DROP TABLE {kept}")


def test_a_model_opens_between_the_two_renames_of_its_switch(spark, tmp_path):
    model = shutil.copytree(SAVED / "scores-2", tmp_path / "model")
    (aside := model / name_while_aside("input.json")).parent.mkdir()
    (model / "input.json").rename(aside)
    files = read_model(lambda *where: read_through_spark(spark, *where), str(model))
    assert files.contents["input.json"] == aside.read_bytes()


@pytest.fixture
def bands(spark, monkeypatch):
    """Rows that count as too many for the pilot to hold, so that the final fit is a large one."""
    monkeypatch.setattr("sparkcm.learners.boosting._MOST_ROUNDS_IF_BIG", 5)
    rows = spark.range(0, 600, 1, 2).selectExpr("id", "id % 3 = 1 AS label")
    return rows.selectExpr("*", "array(double(id % 3), double(id % 7)) AS features")


def check_xgboost(rows):
    stage = TunedClassifier(metric="f1", learner="xgboost", holdout=0.3, maxDriverRows=100)
    assert (predictions(stage.fit(rows).transform(rows)) == (np.arange(600) % 3 == 1)).all()


@pytest.mark.focused
def test_xgboost_needs_no_more_slots_than_there_are(bands, monkeypatch):
    monkeypatch.setattr(SparkContext, "defaultParallelism", 5)
    check_xgboost(bands)


@pytest.mark.slow
@classic
def test_xgboost_uses_all_slots_without_early_stopping_too(bands, monkeypatch):
    workers, fit = [], SparkXGBClassifier.fit

    def counted_fit(self, rows):
        workers.append(self.getOrDefault("num_workers"))
        return fit(self, rows)

    monkeypatch.setattr(SparkXGBClassifier, "fit", counted_fit)
    monkeypatch.setattr("sparkcm.learners.boosting._PATIENCE", None)
    check_xgboost(bands)
    assert set(workers) == {2}


@pytest.mark.slow
@classic
def test_under_dynamic_allocation_xgboost_fits_on_the_driver_or_says_why(spark, bands, monkeypatch):
    elastic = SparkConf(False).set("spark.dynamicAllocation.enabled", "true")
    monkeypatch.setattr(spark.sparkContext, "master", "yarn")
    monkeypatch.setattr(spark.sparkContext, "getConf", lambda: elastic)
    monkeypatch.delattr("xgboost.spark.SparkXGBClassifier")
    check_xgboost(bands)
    monkeypatch.setattr("sparkcm.engines.spark.boosting._MOST_DRIVER_ENTRIES", 1_000)
    with pytest.raises(SetupError, match=r"1,200 values .*dynamicAllocation.enabled=false"):
        check_xgboost(bands)


@classic
def test_threads_need_not_be_pinned(spark, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("py4j.clientserver.ClientServer", type("Unused", (), {}))
        assert side_by_side(spark, abs, [-1, -2], 2) == [1, 2]


@classic
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_the_local_file_system_may_be_the_raw_one(spark, spark_cli, tmp_path, name):
    settings = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem"}
    settings["fs.file.impl.disable.cache"] = "true"
    for key, value in settings.items():
        spark.conf.set(key, value)
    try:
        command = ["predict", SAVED / "scores-1", SAVED / "rows.csv", "--out", tmp_path / name]
        assert "Wrote 90 rows" in spark_cli(*command).out
    finally:
        for key in settings:
            spark.conf.unset(key)


@pytest.mark.sessions("uncached")
def test_this_session_refuses_what_serverless_does(spark):
    with pytest.raises(Exception, match="CONFIG_NOT_AVAILABLE"):
        spark.conf.get("spark.driver.memory", None)
    with pytest.raises(Exception, match="UC_COMMAND_NOT_SUPPORTED"):
        spark.range(1).selectExpr("input_file_name()").collect()
    assert compat.setting(spark, "spark.driver.memory") is None


@pytest.mark.focused
def test_files_are_read_on_any_session(spark):
    model = sparkcm.train(str(SAVED / "rows.csv"), "accuracy", engine="spark", holdout=0.5)
    assert model.report.to_dict()["diagnostics"]["engine"] == "spark"
    assert SparkEngine(spark, 0).coefficient_limit()[0] > 10**6


@pytest.mark.focused
@pytest.mark.parametrize("kind", ["array", "vector"])
def test_null_features_and_scores_are_skipped(spark, kind):
    pair = "array(1 - id % 2 * 0.8D, id % 2 * 0.8D)"
    rows = spark.range(0, 100, 1, 2).selectExpr("id", "id % 2 AS label", f"{pair} AS features")
    if kind == "vector":
        rows = rows.withColumn("features", array_to_vector("features"))
    rows = rows.withColumn("features", F.when(F.col("id") >= 2, F.col("features")))
    options = {"metric": "f1", "handleInvalid": "skip", "maxDriverRows": 50}
    for stage in (
        TunedClassifier(holdout=0.5, regParam=0.01, **options),
        DecisionTuner(probabilityCol="features", **options),
    ):
        model = stage.fit(rows)
        assert model.report.metrics()["skipped_rows"] == 2
        assert predictions(model.transform(rows)).tolist() == [None, None, *[0, 1] * 49]


def test_a_struct_that_holds_a_map_passes_through(spark):
    nested = "named_struct('m', map('a', id)) AS extra"
    rows = spark.range(0, 100, 1, 1).selectExpr("id % 2 AS label", "id % 2 + id / 1e3 AS x", nested)
    model = sparkcm.train(rows, "f1", holdout=0.5, learner="linear")
    assert "unsupported_column" in {x["code"] for x in model.report.to_dict()["warnings"]}
    assert model.transform(rows).tail(1)[0].extra.m == {"a": 99}


def test_gbt_takes_an_indexed_feature_of_many_values(spark, monkeypatch):
    monkeypatch.setitem(_TREES, "maxIter", 2)
    rows = spark.range(0, 500, 1, 1).selectExpr("id", "string(id % 50) AS shop", "id % 2 AS x")
    rows = StringIndexer(inputCol="shop", outputCol="code").fit(rows).transform(rows)
    rows = VectorAssembler(inputCols=["code", "x"], outputCol="features").transform(rows)
    model = TunedClassifier(metric="f1", labelCol="x", learner="gbt", holdout=0.3).fit(rows)
    assert model.report.metrics()["tuning_value"] == 1


@pytest.mark.sessions("classic", "cluster", "connect")  # OneVsRest itself needs caching
def test_one_vs_rest_is_refused_before_any_fit(bands):
    with pytest.raises(OptionError, match="Use that stage by itself"):
        OneVsRest(classifier=TunedClassifier(metric="f1")).fit(
            bands.selectExpr("features", "double(id % 3) AS label")
        )
