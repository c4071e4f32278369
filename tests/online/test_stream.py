import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F

import sparkcm
from sparkcm import DecisionTuner, TunedClassifier
from tests.core.search.constrained.reference import two_groups
from tests.stores import object_store

COLOURS = {"red": "ok", "green": "late", "blue": "fraud"}


def arrive(folder, number, rows):
    """Spark takes files in the order of their times."""
    folder.mkdir(exist_ok=True)
    path = folder / f"day {number} 100%25.csv"
    path.write_text(rows) if isinstance(rows, str) else rows.to_csv(path, index=False)
    os.utime(path, (1e9 + 1e6 * number,) * 2)
    return path


def undated(report):
    return report | {"diagnostics": report["diagnostics"] | {"date": None}}


def shoppers(colours, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"amount": random.normal(5e4, 1e3, 300), "colour": random.choice(colours, 300)}
    )
    return rows.assign(label=rows["colour"].map(COLOURS))


@pytest.mark.slow
def test_a_stream_takes_new_classes_and_categories_and_survives_a_bad_file(spark_cli, tmp_path):
    source, model = tmp_path / "in", tmp_path / "model"
    command = [
        "stream",
        source,
        "--metric",
        "balanced_accuracy",
        "--out",
        model,
        "--once",
        "--json",
    ]
    arrive(source, 0, "amount,colour,label\n")
    arrive(source, 1, shoppers(["red"], 1))
    arrive(source, 2, shoppers(["red", "green"], 2))
    bad = arrive(source, 3, "amount,colour,label\n1,red,ok\n2,red,\n")
    stopped = spark_cli(*command)
    assert stopped.status == 2
    assert f"stopped at '{bad}'. The label is missing" in stopped.err
    assert "Batch 2: 600 rows so far" in stopped.err

    last = shoppers(list(COLOURS), 3)
    arrive(source, 3, last.rename(columns=str.upper))
    before = np.array(json.loads((model / "report.json").read_text())["test"]["confusion"])
    assert spark_cli("predict", model, bad, "--out", tmp_path / "then.csv").status == 0
    report = spark_cli(*command).report
    assert report["classes"] == ["fraud", "late", "ok"]
    then = pd.read_csv(tmp_path / "then.csv")
    added = pd.crosstab(then["LABEL"], then["prediction"]).reindex(
        columns=report["classes"], fill_value=0
    )
    assert (np.pad(before, (1, 0)) + added.to_numpy()).tolist() == report["test"]["confusion"]
    assert spark_cli("evaluate", model, bad, "--json").report["test"]["value"] == 1
    assert undated(spark_cli(*command).report) == undated(report)

    assert "metric was 'balanced_accuracy'" in spark_cli(*command, "--metric", "gmean").err
    arrive(source, 4, last.rename(columns={"colour": "hue"}))
    assert (
        "columns differ from those that the stream began with, in colour, hue"
        in spark_cli(*command).err
    )
    shutil.move(model / "checkpoint", tmp_path)
    assert "counted twice" in spark_cli(*command).err
    state = model / "batch-000000003" / "state.npz"
    state.write_bytes(state.read_bytes()[:-99])
    assert "is damaged" in spark_cli(*command).err


def follow(spark, stage, source, model, **options):
    rows = spark.readStream.schema(spark.read.parquet(str(source)).schema).parquet(str(source))
    sparkcm.stream(stage, rows, model, once=True, **options).awaitTermination()
    return sparkcm.load(model)


def test_tuning_alone_finds_the_threshold_of_all_rows_so_far(spark, tmp_path):
    scores, labels, _ = two_groups(4_000, 0)
    rows, tuner = (
        pd.DataFrame({"score": scores, "label": labels}),
        DecisionTuner(metric="f1", probabilityCol="score"),
    )
    (tmp_path / "in").mkdir()
    for start in (0, 2_000):
        rows[start : start + 2_000].to_parquet(tmp_path / "in" / f"{start}.parquet")
        model = follow(spark, tuner, tmp_path / "in", tmp_path / "model")
    assert model.rule == sparkcm.tune(scores, labels, "f1")
    assert model.report.metrics()["test_rows"] == 4_000
    assert model.evaluate(spark.createDataFrame(rows[:50])).metrics()["test_rows"] == 50


def test_with_a_half_life_a_stream_follows_a_change(spark, tmp_path):
    random, stage = np.random.default_rng(0), TunedClassifier(metric="accuracy")
    (tmp_path / "in").mkdir()
    for sign in (1, -1):
        features = random.normal(size=(3_000, 2))
        rows = pd.DataFrame({"features": list(features), "label": sign * features[:, 0] > 0})
        rows.to_parquet(tmp_path / "in" / f"{sign}.parquet")
        model = follow(spark, stage, tmp_path / "in", tmp_path / "model", half_life=500)
    latest = spark.read.parquet(str(tmp_path / "in" / "-1.parquet"))
    assert model.evaluate(latest).metrics()["test_value"] > 0.95


@pytest.mark.parametrize("ordered_entries", [0, 10**9])
def test_the_online_learner_is_not_ruined_by_rows_sorted_by_class(
    spark, monkeypatch, ordered_entries
):
    monkeypatch.setattr("sparkcm.pipeline.one_label.examples._SORTED_ENTRIES", ordered_entries)
    monkeypatch.setattr("sparkcm.pipeline.steps.split.STRATIFIED_ROWS", 0)
    monkeypatch.setattr("sparkcm.learners.online._FEWEST_ROWS_A_TASK", 1_000)
    rows = spark.range(0, 30_000, 1, 2).selectExpr("int(id / 10000) AS label")
    rows = rows.selectExpr("label", "array(1000 + 2 * label + randn(0), randn(1)) AS features")
    report = TunedClassifier(metric="accuracy", learner="online", holdout=0.3).fit(rows).report
    best = 1 - 4 / 3 * 0.1587  # the tails beyond one standard deviation
    assert report.metrics()["tuning_baseline"] == pytest.approx(best, abs=0.015)


def test_two_files_that_a_crash_left_in_one_batch_are_both_taken_in(spark_cli, tmp_path):
    source, model = tmp_path / "in", tmp_path / "model"
    command = ["stream", source, "--scores", "score", "--metric", "f1", "--out", model, "--once"]
    arrive(source, 0, "score,label\n0.9,1\n0.2,0\n")
    assert spark_cli(*command).status == 0
    for undone in ("batch-000000000", "checkpoint/offsets", "checkpoint/commits"):
        shutil.rmtree(model / undone)  # as if killed once the file was listed
    arrive(source, 1, "score,label\n0.8,1\n0.1,0\n0.3,0\n")
    assert spark_cli(*command, "--json").report["test"]["rows"] == 5
    command[1] = source.rename(tmp_path / "moved")
    assert "source was" in spark_cli(*command).err


def test_a_batch_that_an_object_store_left_half_moved_is_taken_again(spark_cli, tmp_path):
    source, model = tmp_path / "in", tmp_path / "model"
    command = ["stream", source, "--scores", "score", "--metric", "f1", "--out", model, "--once"]
    arrive(source, 0, "score,label\n0.9,1\n0.2,0\n")
    with object_store() as requests:
        assert spark_cli(*command).status == 0
    copied = [
        path.name for verb, path in requests if verb == "copy" and "batch-000000000" in path.parts
    ]
    assert copied[-1] == "state.npz"
    arrive(source, 1, "score,label\n0.8,1\n0.1,0\n0.3,0\n")
    (model / "batch-000000001").mkdir()
    shutil.copy(model / "batch-000000000" / "input.json", model / "batch-000000001")
    assert spark_cli(*command, "--json").report["test"]["rows"] == 5


@pytest.mark.focused
def test_a_null_vector_does_not_stop_a_stream_that_skips(spark, tmp_path):
    rows = spark.range(0, 100, 1, 1).selectExpr("id % 2 AS label", "id")
    vector = array_to_vector(F.expr("array(double(label))"))
    rows = rows.withColumn("features", F.when(F.col("id") > 0, vector))
    rows.write.parquet(str(tmp_path / "in"))
    stage = TunedClassifier(metric="f1", handleInvalid="skip")
    figures = follow(spark, stage, tmp_path / "in", tmp_path / "model").report.metrics()
    assert (figures["test_rows"], figures["skipped_rows"]) == (99, 1)
