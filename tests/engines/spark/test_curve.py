import numpy as np
import pytest
from pyspark.sql import functions as F

import sparkcm
from sparkcm import DecisionTuner
from tests.frames import scored
from tests.problems import AWKWARD_KINDS, awkward_scores, best_cut, bound, count


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("kind", AWKWARD_KINDS)
@pytest.mark.parametrize(("metric", "driver_rows"), [("f1", 200_000), ("mcc", 0)])
def test_the_threshold_is_exact(spark, kind, metric, driver_rows):
    scores, labels = awkward_scores(kind, 3_000, seed=1)
    weights = np.r_[1, 1, np.random.default_rng(0).choice([0, 0.3, 1, 7], 2_998)]
    tuner = DecisionTuner(metric=metric, weightCol="w", maxDriverRows=driver_rows)
    model = tuner.fit(scored(spark, scores, labels, w=weights))
    counts = count(labels, model.rule.predict(scores), 2, weights)
    assert bound(metric, 2)(counts) == pytest.approx(
        best_cut(bound(metric, 2), scores, labels, weights), abs=1e-11
    )
    assert model.report.to_dict()["tuning"]["confusion"] == pytest.approx(counts)
    assert model.rule == sparkcm.tune(scores, labels, metric, weights=weights)


def test_one_positive_in_a_million_is_found_in_three_passes(spark):
    rows = spark.range(1_000_000).select(
        (F.col("id") == 999_990).alias("label"), (F.col("id") / 1e6).alias("probability")
    )
    report = DecisionTuner(metric="f1").fit(rows).report.to_dict()
    assert report["tuning"]["confusion"] == [[999_990, 9], [0, 1]]
    assert report["diagnostics"]["passes"] <= 3


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("one_score", [True, False])
def test_the_baseline_sends_a_tie_to_the_first_class(spark, positive, one_score):
    second, labels = awkward_scores("tied", 400, seed=0)
    both = np.c_[1 - second, second]
    frame = scored(spark, both[:, positive] if one_score else both, labels)
    model = DecisionTuner(metric="f1", positiveLabel=positive).fit(frame)
    tuning = model.report.to_dict()["tuning"]
    assert tuning["baseline_confusion"] == count(labels, (second > 0.5).astype(int), 2).tolist()
    assert tuning["value"] == pytest.approx(
        best_cut(bound("f1", 2), both[:, positive], (labels == positive).astype(int))
    )


def test_margins_have_no_baseline(spark):
    frame = scored(spark, *awkward_scores("margins", 200, seed=0))
    model = DecisionTuner(metric="f1").fit(frame)
    assert model.report.to_dict()["tuning"]["baseline"] is None
    assert model.evaluate(frame).to_dict()["test"]["baseline"] is None
