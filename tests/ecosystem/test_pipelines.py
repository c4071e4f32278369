"""The stages among `pyspark.ml`'s own, XGBoost's and MLflow's."""

import json
import sys

import numpy as np
import pytest
from pyspark.ml import Pipeline, classification
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.tuning import (
    CrossValidator,
    CrossValidatorModel,
    ParamGridBuilder,
    TrainValidationSplit,
)

import sparkcm
from sparkcm import ConfusionEvaluator, DecisionTuner, TunedClassifier
from tests.frames import predictions, scored
from tests.problems import calibrated
from tests.processes import run

P, Y = calibrated(600, 3, seed=0)

LOAD_AND_DECIDE = """
import sys
from pyspark.ml.tuning import TrainValidationSplitModel
from pyspark.sql import SparkSession

rows = SparkSession.builder.getOrCreate().read.parquet("rows")
decided = TrainValidationSplitModel.load("search").transform(rows)
print([row.prediction for row in sorted(decided.select("id", "prediction").collect())])
"""


@pytest.fixture(scope="module")
def rows(spark):
    names = np.array(["ok", "late", "lost"])[Y]
    frame = scored(spark, P, names, a=P[:, 1], b=P[:, 2]).repartition(1)
    return frame.select("id", "a", "b", frame["label"].alias("name"))


@pytest.fixture(scope="module")
def prepare(spark):
    return [
        StringIndexer(inputCol="name", outputCol="label"),
        VectorAssembler(inputCols=["a", "b"], outputCol="features"),
    ]


@pytest.fixture(scope="module")
def pipeline(prepare):
    return Pipeline(stages=[*prepare, TunedClassifier(metric="gmean", holdout=0.5, regParam=0.01)])


@pytest.fixture(scope="module")
def fitted(pipeline, rows):
    return pipeline.fit(rows)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "name", ["LogisticRegression", "RandomForestClassifier", "NaiveBayes", "SparkXGBClassifier"]
)
def test_a_classifiers_output_is_tuned_as_in_memory(prepare, rows, name):
    import xgboost.spark

    kind = getattr(classification, name, None) or getattr(xgboost.spark, name)
    tuner = DecisionTuner(metric="gmean", predictionCol="decision")
    decided = Pipeline(stages=[*prepare, kind(), tuner]).fit(rows).transform(rows)
    scores = predictions(decided.withColumn("p", vector_to_array("probability")), "p")
    rule = sparkcm.tune(scores, predictions(decided, "label"), "gmean")
    assert (predictions(decided, "decision") == rule.predict(scores)).all()


@pytest.mark.focused
@pytest.mark.sessions("classic", "cluster", "connect")  # CrossValidator itself caches
def test_cross_validation_picks_among_our_params_and_is_saved(spark, tmp_path):
    tuner, frame = DecisionTuner(), scored(spark, P, Y, partitions=1)
    search = CrossValidator(
        estimator=tuner,
        estimatorParamMaps=ParamGridBuilder().addGrid(tuner.metric, ["accuracy", "gmean"]).build(),
        evaluator=ConfusionEvaluator(metric="gmean"),
        numFolds=2,
        seed=0,
    )
    model = search.fit(frame)
    model.save(str(tmp_path / "search"))
    loaded = CrossValidatorModel.load(str(tmp_path / "search"))
    assert loaded.bestModel.getMetric() == "gmean"
    assert loaded.getEstimatorParamMaps() == search.getEstimatorParamMaps()
    assert (predictions(loaded.transform(frame)) == predictions(model.transform(frame))).all()


@pytest.mark.slow
@pytest.mark.sessions("classic")
def test_a_search_over_a_pipeline_is_overwritten_and_loads_in_a_new_process(
    pipeline, rows, tmp_path
):
    penalty = pipeline.getStages()[-1].regParam
    model = TrainValidationSplit(
        estimator=pipeline,
        estimatorParamMaps=ParamGridBuilder().addGrid(penalty, [0.5, 0.001]).build(),
        evaluator=ConfusionEvaluator(metric="gmean"),
        seed=0,
    ).fit(rows)
    best = model.bestModel.stages[-1].report.to_dict()["learner"]["reg_param"]
    assert best == [0.5, 0.001][np.argmax(model.validationMetrics)]
    for _ in range(2):
        model.write().overwrite().save(str(tmp_path / "search"))
    rows.write.parquet(str(tmp_path / "rows"))
    outcome = run(
        sys.executable, "-c", LOAD_AND_DECIDE, folder=tmp_path, PYSPARK_PYTHON=sys.executable
    )
    assert outcome.returncode == 0, outcome.stderr
    assert json.loads(outcome.stdout) == predictions(model.transform(rows)).tolist()


def test_a_copy_is_apart_from_its_original_and_params_are_explained(fitted, rows):
    model = fitted.stages[-1]
    copy = model.copy({model.predictionCol: "decision"})
    assert (copy.rule, model.getPredictionCol()) == (model.rule, "prediction")
    assert "decision" in copy.transform(fitted.stages[1].transform(rows)).columns
    assert "holdout: the share of rows that is kept" in copy.explainParams()


def test_a_fitted_pipeline_decides_a_stream(spark, fitted, rows, tmp_path):
    rows.write.parquet(str(tmp_path / "rows"))
    stream = spark.readStream.schema(rows.schema).parquet(str(tmp_path / "rows"))
    writer = fitted.transform(stream).writeStream.format("memory").queryName("piped")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert (predictions(spark.table("piped")) == predictions(fitted.transform(rows))).all()


@pytest.mark.slow
@pytest.mark.sessions("classic")
def test_mlflow_keeps_the_figures_and_the_pipeline(fitted, rows, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    import mlflow.spark

    figures, staging = fitted.stages[-1].report.metrics(), str(tmp_path / "staging")
    with mlflow.start_run() as active:
        mlflow.log_metrics(figures)
        logged = mlflow.spark.log_model(
            fitted, "m", dfs_tmpdir=staging, pip_requirements=["sparkcm"]
        )
    loaded = mlflow.spark.load_model(logged.model_uri, dfs_tmpdir=staging)
    assert mlflow.get_run(active.info.run_id).data.metrics == figures
    assert (predictions(loaded.transform(rows)) == predictions(fitted.transform(rows))).all()
