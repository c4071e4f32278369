import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector

from sparkcm import SparkcmError, TunedClassifier, TunedClassifierModel
from tests.frames import from_arrow, predictions, sparse_frame
from tests.ml.test_classifier import probabilities

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (1_200, 2))
RINGS = np.digitize(np.hypot(*X.T), [0.5, 0.9])  # that no straight line parts


def frame_of(spark, features, labels):
    columns = {"id": np.arange(len(labels)), "label": labels, "features": features.tolist()}
    return from_arrow(spark, pa.table(columns)).coalesce(1)


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr("sparkcm.engines.spark.classifiers._TREES", {"maxIter": 3})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("params", "chosen"),
    [
        ({"learner": "gbt", "holdout": 0.3}, "gbt"),
        ({"learner": "xgboost", "maxDriverRows": 0, "holdout": 0.3}, "xgboost"),
    ],
)
def test_trees_learn_rings_and_are_saved(spark, tmp_path, params, chosen):
    rows = frame_of(spark, X, RINGS)
    model = TunedClassifier(metric="accuracy", **params).fit(rows.where("id < 900"))
    assert model.report.to_dict()["learner"]["name"] == chosen
    model.save(str(tmp_path / "model"))
    loaded = TunedClassifierModel.load(str(tmp_path / "model"))
    scores = probabilities(loaded.transform(rows))
    assert (scores.argmax(axis=1) == RINGS)[900:].mean() > 0.85
    assert scores.sum(axis=1) == pytest.approx(1)
    assert (scores == probabilities(model.transform(rows.repartition(3)))).all()


@pytest.mark.parametrize(("learner", "holdout"), [("gbt", 0.3), ("xgboost", None)])
def test_trees_take_wide_sparse_rows(spark, learner, holdout):
    labels = np.arange(300) % 2
    rows = sparse_frame(spark, [{int(y): 1, 9 + i: 1} for i, y in enumerate(labels)], labels)
    model = TunedClassifier(metric="f1", learner=learner, holdout=holdout).fit(rows)
    assert (predictions(model.transform(rows)) == labels).all()


def test_a_missing_extra_gets_the_install_command(spark, monkeypatch):
    monkeypatch.setattr("sparkcm.core.runtime.extras.find_spec", lambda name: None)
    with pytest.raises(SparkcmError, match=r"pip install 'sparkcm\[xgboost\]'"):
        TunedClassifier(metric="f1", learner="xgboost").fit(frame_of(spark, X, RINGS))


def test_weighted_refit_decides_by_the_sign_of_a_weighted_fit(spark, monkeypatch):
    monkeypatch.setattr("sparkcm.pipeline.one_label.select._REFITS", 3)
    labels = (X[:, 0] + X[:, 1] ** 2 + RANDOM.normal(0, 0.4, 1_200) > 1.1) * 1
    rows = frame_of(spark, X, labels)
    model = TunedClassifier(metric="hmean", solver="weighted_refit", regParam=0.001).fit(rows)
    cut = model.rule.threshold
    assert cut < 0.4
    weighted = rows.selectExpr("id", "label", f"IF(label = 1, 1 - {cut}, {cut}) AS w", "features")
    weighted = weighted.withColumn("features", array_to_vector("features"))
    by_sign = LogisticRegression(weightCol="w", regParam=0.001).fit(weighted).transform(weighted)
    assert (predictions(by_sign) == predictions(model.transform(rows))).mean() > 0.995


@pytest.mark.slow
def test_folds_rehearsed_on_the_driver_score_as_mllibs_do(spark):
    rows = frame_of(spark, X, (X[:, 0] + RANDOM.normal(0, 0.5, 1_200) > 0.3) * 1)
    estimator = TunedClassifier(metric="f1", regParam=0.01, folds=2)
    here, there = (estimator.setMaxDriverRows(n).fit(rows).rule.threshold for n in (10_000, 0))
    assert here == pytest.approx(there, abs=0.005)


@pytest.mark.slow
def test_auto_keeps_the_default_against_doubted_trees_that_are_not_a_standard_error_better(
    spark, monkeypatch
):
    rows, estimator = frame_of(spark, X, RINGS), TunedClassifier(metric="gmean", learner="auto")
    monkeypatch.setattr("sparkcm.learners.average.Weighing.best_share", 0)
    monkeypatch.setattr(
        "sparkcm.pipeline.one_label.select.Candidate.standard_error", lambda *_: 1.0
    )
    assert estimator.fit(rows).report.to_dict()["learner"]["name"] == "additive"
