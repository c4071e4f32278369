"""What other tools hand over: workbooks, indexed labels, margins and partitioned folders."""

import datetime
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest
from pyspark.ml.classification import LinearSVC, LogisticRegression
from pyspark.ml.feature import StringIndexer
from pyspark.ml.functions import array_to_vector

import sparkcm
from sparkcm import ConfusionEvaluator, DecisionTuner, TunedClassifier
from sparkcm.core.errors import DataError, FileError
from sparkcm.engines.reading import read_table
from tests.frames import tuples
from tests.test_saved import SAVED


def test_a_workbook_is_read_as_its_csv_would_be(engine, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in (
        ["Sales; by shop"],
        [],
        ["id", "shop", "amount", "day"],
        ["007", 'Zürich; "Nord"', 7.0, datetime.date(2024, 1, 31)],
        ["008", "a,\nb", 0.1, None],
    ):
        book.active.append(row)
    (notes := book.create_sheet("Notes")).append(["unchecked"])
    book.save(path)
    with pytest.raises(FileError, match=r"several sheets \(Sheet, Notes\)"):
        read_table(engine, str(path))
    notes.sheet_state = "hidden"
    book.save(path)
    assert tuples(read_table(engine, str(path)).rows) == [
        ("007", 'Zürich; "Nord"', "7", "2024-01-31"),
        ("008", "a,\nb", "0.1", None),
    ]
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(FileError, match="damaged"):
        read_table(engine, str(path))


@pytest.fixture
def indexed(spark):
    rows = spark.range(0, 90, 1, 1).selectExpr(
        "IF(id % 3 = 0, 'yes', 'no') AS answer", "array(double(id % 3)) AS x"
    )
    indexer = StringIndexer(inputCol="answer", outputCol="label", handleInvalid="keep")
    return indexer.fit(rows).transform(rows).withColumn("features", array_to_vector("x"))


def test_an_indexers_unused_spare_class_is_no_class(indexed):
    model = TunedClassifier(metric="f1", holdout=0.5, regParam=0.01).fit(indexed)
    assert model.report.to_dict()["classes"] == ["no", "yes"]
    assert ConfusionEvaluator(metric="f1").evaluate(model.transform(indexed)) == 1
    scored = LogisticRegression(maxIter=5).fit(indexed).transform(indexed)  # it scores the spare
    assert len(DecisionTuner(metric="f1(class=yes)").fit(scored).rule.classes) == 3


def test_margins_get_advice_that_works(indexed):
    plain = indexed.selectExpr("features", "label + 0 AS label")
    scored = LinearSVC(maxIter=5).fit(plain).transform(plain)
    with pytest.raises(DataError, match="set logits"):
        DecisionTuner(metric="f1", probabilityCol="rawPrediction").fit(scored)
    tuner = DecisionTuner(metric="f1", probabilityCol="rawPrediction", logits=True)
    assert tuner.fit(scored).report.metrics()["tuning_value"] == 1


def test_labels_of_which_none_is_a_class_are_named(cli, tmp_path):
    (tmp_path / "a.csv").write_text("score,label\n0.9,yes\n0.1,no\n")
    (tmp_path / "b.csv").write_text("score,label\n0.9,Y\n0.1,N\n")
    tune = [
        "tune",
        tmp_path / "a.csv",
        "--scores",
        "score",
        "--metric",
        "accuracy",
        "--skip-invalid",
    ]
    assert "No label in" in cli(*tune, "--classes", "N,Y", "--out", tmp_path / "m").err
    assert cli(*tune, "--out", tmp_path / "m").status == 0
    refused = cli("evaluate", tmp_path / "m", tmp_path / "b.csv", "--skip-invalid")
    assert "('N', 'Y') is one of the classes ('no', 'yes')" in refused.err


def test_a_stream_takes_columns_from_its_folders_names(spark_cli, tmp_path):
    for label, score in enumerate((0.2, 0.9)):
        (folder := tmp_path / "in" / f"label={label}").mkdir(parents=True)
        (folder / "a.csv").write_text(f"score,shop\n{score},web\n{score},app\n")
    flags = ["--scores", "score", "--metric", "f1", "--once", "--json", "--out", tmp_path / "m"]
    assert spark_cli("stream", tmp_path / "in", *flags).report["test"]["rows"] == 4


@pytest.mark.slow
def test_auto_goes_on_where_xgboost_cannot_run(indexed, monkeypatch):
    monkeypatch.setattr("sparkcm.engines.spark.boosting._is_elastic", lambda _: True)
    stage = TunedClassifier(metric="f1", learner="auto", holdout=0.5, maxDriverRows=0)
    assert "no_xgboost" in {x["code"] for x in stage.fit(indexed).report.to_dict()["warnings"]}


@pytest.mark.slow
def test_models_that_are_saved_at_once_leave_one_whole(tmp_path):
    models = [sparkcm.load(SAVED / name) for name in ("scores-2", "dense-2")] * 4
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda model: model.save(tmp_path / "m", overwrite=True), models))
    assert sparkcm.load(tmp_path / "m").rule in [model.rule for model in models]


def test_a_closed_pipe_prints_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-u", "-m", "sparkcm", "export", SAVED / "scores-2"]
    outcome = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (outcome.returncode, outcome.stderr) == (141, b"")
