import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.classification import DecisionTreeClassifier, NaiveBayes
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit
from pyspark.sql import functions as F
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from sparkcm import (
    ConfusionEvaluator,
    SparkcmError,
    TunedClassifier,
    TunedClassifierModel,
    confusion_matrix,
)
from sparkcm.engines.spark import mllib
from tests.frames import from_arrow, predictions, sparse_frame

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1_500, 3))
TRUTH = softmax(np.c_[np.full(1_500, 2), X[:, :2] * [1.5, 2] + [0, -1.5]], axis=1)
Y = (TRUTH.cumsum(axis=1)[:, :-1] < RANDOM.random((1_500, 1))).sum(axis=1)
NAMES = np.array(["a", "b", "c"])


@pytest.fixture(scope="module")
def frame(spark):
    columns = {"id": np.arange(len(Y)), "label": NAMES[Y], "features": X.tolist()}
    return from_arrow(spark, pa.table(columns)).withColumn("features", array_to_vector("features"))


@pytest.fixture(scope="module")
def model(frame):
    return TunedClassifier(metric="gmean").fit(frame)


def probabilities(decided):
    return predictions(decided.withColumn("p", vector_to_array("probability")), "p")


def test_small_data_is_cross_fitted_and_beats_the_most_probable_class(model, frame):
    report = model.report.to_dict()
    assert (report["learner"]["folds"], report["tuning"]["rows"]) == (5, 1_500)
    assert report["tuning"]["value"] > report["tuning"]["baseline"] + 0.1
    counted = confusion_matrix(model.transform(frame)).to_numpy().tolist()
    assert model.evaluate(frame).to_dict()["test"]["confusion"] == counted


def test_balanced_weights_are_undone_in_the_probabilities(model, frame):
    assert model.report.to_dict()["learner"]["balanced"]
    assert np.abs(probabilities(model.transform(frame)) - TRUTH).mean() < 0.03


def test_a_given_penalty_is_mllibs_and_matches_scikit_learn(frame):
    fitted = TunedClassifier(metric="accuracy", regParam=0.1, folds=2).fit(frame)
    reference = LogisticRegression(C=1 / (0.1 * len(Y))).fit(X / X.std(axis=0), Y)
    assert probabilities(fitted.transform(frame)) == pytest.approx(
        reference.predict_proba(X / X.std(axis=0)), abs=2e-3
    )


@pytest.mark.slow
def test_repartitioning_changes_no_decision(frame):
    estimator = TunedClassifier(metric="macro_f1", holdout=0.3)
    first, second = estimator.fit(frame), estimator.fit(frame.repartition(9))
    assert first.report.to_dict()["tuning"]["rows"] == pytest.approx(450, abs=2)
    assert first.rule == second.rule
    assert (predictions(first.transform(frame)) == predictions(second.transform(frame))).all()


@pytest.mark.slow
def test_the_rule_is_tuned_on_rows_that_the_learner_never_saw(frame):
    noise = frame.withColumn("label", F.xxhash64("id") % 2 == 0)
    memoriser = DecisionTreeClassifier(maxDepth=30, maxBins=200)
    fitted = TunedClassifier(metric="accuracy", classifier=memoriser, folds=2).fit(noise)
    assert fitted.report.metrics()["tuning_value"] < 0.56
    assert fitted.evaluate(noise).metrics()["test_baseline"] > 0.8


@pytest.mark.slow
@pytest.mark.sessions("classic", "cluster", "connect")  # Spark's own search caches its rows
def test_a_grid_reaches_the_inner_classifier(frame):
    tree = DecisionTreeClassifier()
    search = TrainValidationSplit(
        estimator=TunedClassifier(metric="gmean", classifier=tree, holdout=0.3),
        estimatorParamMaps=ParamGridBuilder().addGrid(tree.maxDepth, [0, 4]).build(),
        evaluator=ConfusionEvaluator(metric="gmean"),
        seed=0,
    )
    stump, deeper = search.fit(frame).validationMetrics
    assert stump == 0
    assert deeper > 0.5


def test_a_class_with_one_row_and_invalid_features_are_reported(frame):
    rows = frame.selectExpr("id", "IF(id = 9, 'lone', label) AS label", "features")
    rows = rows.withColumn("features", F.when(F.col("id") > 1, vector_to_array("features")))
    estimator = TunedClassifier(metric="macro_f1", folds=2)
    with pytest.raises(SparkcmError, match="in 2 rows of column 'features'"):
        estimator.fit(rows)
    fitted = estimator.setHandleInvalid("skip").fit(rows)
    assert {each["code"] for each in fitted.report.to_dict()["warnings"]} == {
        "rare_class",
        "skipped_rows",
    }
    assert list(predictions(fitted.transform(rows))).count(None) == 2
    with pytest.raises(Exception, match="some rows of column 'features'"):
        fitted.setHandleInvalid("error").transform(rows).collect()


def test_sparse_features_are_compacted_and_saved(spark, tmp_path, monkeypatch):
    def vector(row, size=2**31 - 1):
        return Vectors.sparse(size, {7 + 10**6 * (row % 2): 1.0, 2 * 10**9 + row: 1.0})

    rows = spark.createDataFrame(
        [(i, i % 2, vector(i)) for i in range(300)], ["id", "label", "features"]
    )
    monkeypatch.setattr("sparkcm.learners.logistic._feature_limit", lambda *_: (50, "to test."))
    TunedClassifier(metric="f1", holdout=0.5).fit(rows).save(str(tmp_path / "model"))
    loaded = TunedClassifierModel.load(str(tmp_path / "model"))
    report = loaded.report.to_dict()
    assert (report["learner"]["features_kept"], report["learner"]["features_seen"]) == (50, 152)
    assert "102 rarest" in report["warnings"][0]["message"]
    unseen = [(i, vector(i + 1_000, size=2 * 10**9 + 9_999)) for i in range(4)]
    spark.createDataFrame(unseen, ["id", "features"]).write.parquet(str(tmp_path / "rows"))
    assert predictions(loaded.transform(spark.read.parquet(str(tmp_path / "rows")))).tolist() == [
        0,
        1,
        0,
        1,
    ]


def test_a_problem_too_big_for_the_memory_is_refused_with_the_setting(frame, monkeypatch):
    monkeypatch.setattr("sparkcm.engines.spark.engine.SparkEngine._driver_heap", lambda _: 1_000)
    with pytest.raises(SparkcmError, match=r"spark\.driver\.memory"):
        TunedClassifier(metric="gmean").fit(frame)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"holdout": 0.5, "folds": 3}, "not both"),
        ({"holdout": 1}, "between 0 and 1"),
        ({"learner": "logistik"}, "Did you mean 'logistic'"),
        ({"featuresCol": "id"}, "VectorAssembler"),
        ({"labelCol": "id"}, "an id or a measurement"),
        ({"metric": "f1"}, "about one class"),
    ],
)
def test_bad_options_name_their_cause(frame, params, message):
    with pytest.raises(SparkcmError, match=message):
        TunedClassifier(**{"metric": "gmean", **params}).fit(frame)


def test_a_fold_that_lacks_the_one_positive_row_is_not_sure_of_it(frame):
    rows = frame.limit(200).selectExpr("id", "id = 9 AS label", "features")
    report = TunedClassifier(metric="f1", folds=2).fit(rows).report.to_dict()
    assert report["tuning"]["baseline_confusion"][0][1] < 20
    assert "rare_class" in [each["code"] for each in report["warnings"]]


def test_too_few_ids_to_split_are_named(frame):
    with pytest.raises(SparkcmError, match="idCol"):
        TunedClassifier(metric="gmean", idCol="site").fit(frame.withColumn("site", F.lit("a")))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("one_hot", [1, 400])
def test_a_sparse_feature_on_a_small_scale_is_not_lost(spark, one_hot):
    entries = [{1: a / 1_000, 2: b * 100, 3 + i % one_hot: 1} for i, (a, b, _) in enumerate(X)]
    rows = sparse_frame(spark, entries, X[:, 0] > 0)
    report = TunedClassifier(metric="accuracy", holdout=0.3).fit(rows).report
    assert report.metrics()["tuning_value"] > 0.85


@pytest.mark.slow
def test_a_users_classifier_takes_wide_sparse_rows_and_nulls(spark):
    rows = spark.createDataFrame(
        [(i, i % 2, Vectors.sparse(200_000, {i % 2: 1.0}) if i else None) for i in range(40)],
        ["id", "label", "features"],
    )
    estimator = TunedClassifier(
        metric="f1", classifier=NaiveBayes(), holdout=0.5, handleInvalid="skip"
    )
    assert predictions(estimator.fit(rows).transform(rows))[:3].tolist() == [None, 1, 0]


def test_slow_sparse_fits_hold_out_once_and_refit(spark, monkeypatch):
    monkeypatch.setattr("sparkcm.pipeline.steps.schedule._SLOW_SPARSE_WORK", 0)
    rows = sparse_frame(spark, [{i % 2: 1, 9 + i: 1} for i in range(400)], np.arange(400) % 2)
    report = TunedClassifier(metric="f1").fit(rows).report.to_dict()
    assert (report["tuning"]["rows"], report["learner"]["features_seen"]) == (100, 402)


def test_a_dense_fit_is_never_cut_short_for_its_size(frame, monkeypatch):
    monkeypatch.setattr("sparkcm.learners.logistic._WORK", 1)
    fits, fit = [], mllib.fit_logistic
    monkeypatch.setattr(mllib, "fit_logistic", lambda *given: fits.append(given[1]) or fit(*given))
    TunedClassifier(metric="gmean", holdout=0.5, regParam=0.01).fit(frame)
    assert [each.iterations for each in fits] == [100]
