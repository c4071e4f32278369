import numpy as np
import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import Vectors

import sparkcm
from sparkcm.core.search.label_sets import curves
from sparkcm.engines.spark.compat import classic_context
from sparkcm.engines.spark.passes import Passes
from tests.label_sets import NAMES, as_lists, as_matrix, featured, reference, scored

SCORES, TRUTH = scored(600, kept=3)


def scored_frame(spark, names=None):
    vectors = [Vectors.sparse(5, {at: p for at, p in enumerate(x.tolist()) if p}) for x in SCORES]
    rows = zip(range(len(TRUTH)), as_lists(TRUTH, names), vectors, strict=True)
    return spark.createDataFrame(rows, ["id", "label", "probability"]).coalesce(2)


def sets_of(frame):
    return [row.prediction for row in sorted(frame.select("id", "prediction").collect())]


@pytest.mark.parametrize("top", [None, 2])
def test_the_tuner_finds_the_local_rule_in_at_most_four_passes(spark, monkeypatch, top):
    passes, fetch = [], Passes.fetch
    monkeypatch.setattr(Passes, "fetch", lambda *x: passes.append(x[2]) or fetch(*x))
    monkeypatch.setattr(curves, "_FEW_SCORES", 0)
    monkeypatch.setattr(curves, "_BINS_AN_OWNER", 8)
    model = sparkcm.DecisionTuner(metric="macro_f1", top=top).fit(scored_frame(spark))
    if not classic_context(spark):  # Connect takes one job, over no column, to shape the tree
        passes.remove("count the partitions")
    assert len(passes) == model.report.metrics()["passes"] <= 4
    rule = sparkcm.tune(SCORES, TRUTH, "macro_f1", top=top)
    assert model.report.to_dict()["tuning"] == rule.report.to_dict()["tuning"]


@pytest.mark.focused
def test_a_saved_pipeline_decides_and_the_evaluator_agrees_with_scikit_learn(spark, tmp_path):
    frame = scored_frame(spark, NAMES)
    model = Pipeline(stages=[sparkcm.DecisionTuner(metric="sample_f1", classes=NAMES)]).fit(frame)
    model.save(str(tmp_path / "model"))
    decided = PipelineModel.load(str(tmp_path / "model")).transform(frame).drop("probability")
    wrapped = sparkcm.DecisionModel.from_rule(model.stages[0].rule)
    assert_df_equality(decided, wrapped.transform(frame).drop("probability"))
    evaluator = sparkcm.ConfusionEvaluator(metric="hamming_loss")
    expected = reference("hamming_loss", TRUTH, as_matrix(sets_of(decided), NAMES))
    assert (evaluator.evaluate(decided), evaluator.isLargerBetter()) == (
        pytest.approx(expected),
        False,
    )


def test_the_classifier_learns_columns_of_booleans(spark, tmp_path):
    (features, truth), names = featured(), NAMES[:3]
    rows = zip(range(600), features.tolist(), *truth.T.astype(bool).tolist(), strict=True)
    frame = spark.createDataFrame(rows, ["id", "features", *names]).coalesce(2)
    sparkcm.TunedClassifier(metric="micro_f1", labelCols=names).fit(frame).save(str(tmp_path / "m"))
    model = sparkcm.TunedClassifierModel.load(str(tmp_path / "m"))
    decided = model.transform(frame).toPandas()
    matrix = decided[[f"prediction_{name}" for name in names]].to_numpy()
    assert matrix.dtype == bool
    assert (
        matrix == (np.stack([x.toArray() for x in decided["probability"]]) >= model.rule.threshold)
    ).all()
    assert model.evaluate(frame).metrics()["test_value"] == pytest.approx(
        reference("micro_f1", truth, matrix)
    )
    assert reference("micro_f1", truth, matrix) > 0.7


@pytest.mark.slow
def test_learning_in_tasks_gives_the_drivers_model(spark):
    features, truth = featured()
    rows = zip(features.tolist(), as_lists(truth), strict=True)
    frame = spark.createDataFrame(rows, ["features", "label"]).repartition(3)
    options = {"metric": "micro_f1", "regParam": 0.01, "holdout": 0.3}
    near, far = (sparkcm.TunedClassifier(**options, maxDriverRows=x).fit(frame) for x in (1000, 0))
    assert near.rule == far.rule


def test_sql_runs_on_spark(spark):
    rule = sparkcm.tune(SCORES, TRUTH, "macro_f1", classes=NAMES)
    frame = spark.createDataFrame(SCORES.tolist(), NAMES)
    found = frame.selectExpr(rule.to_sql(NAMES, dialect="spark")).collect()
    assert [x for (x,) in found] == list(map(",".join, as_lists(rule.predict(SCORES), NAMES)))
