import numpy as np
import pytest
from sklearn import metrics as reference

from sparkcm import ConfusionEvaluator, SparkcmError, confusion_matrix
from sparkcm.metrics import custom

RANDOM = np.random.default_rng(0)
LABELS, DECISIONS = (
    RANDOM.choice(list("abc"), 200).tolist(),
    RANDOM.choice(list("abcd"), 200).tolist(),
)
WEIGHTS = RANDOM.random(200).tolist()


@pytest.fixture(scope="module")
def frame(spark):
    return spark.createDataFrame(
        zip(LABELS, DECISIONS, WEIGHTS, strict=True), ["label", "prediction", "w"]
    )


def test_the_matrix_equals_scikit_learns(frame):
    found = confusion_matrix(frame)
    assert found.index.tolist() == found.columns.tolist() == list("abcd")
    assert found.to_numpy().tolist() == reference.confusion_matrix(LABELS, DECISIONS).tolist()


def test_the_value_equals_scikit_learns(frame):
    expected = reference.f1_score(LABELS, DECISIONS, average="macro", sample_weight=WEIGHTS)
    assert ConfusionEvaluator(metric="macro_f1", weightCol="w").evaluate(frame) == pytest.approx(
        expected
    )


def test_it_knows_which_way_is_better():
    assert ConfusionEvaluator(metric="f1").isLargerBetter()
    assert not ConfusionEvaluator(metric="cost", costs={0: {1: 1}}).isLargerBetter()


@pytest.mark.parametrize(("only", "f1"), [(0, 0), (1.0, 1), (False, 0), ("yes", 1), ("No", 0)])
def test_a_fold_of_one_class_gives_a_number(spark, only, f1):
    rows = spark.createDataFrame([(only, only)], ["label", "prediction"])
    assert ConfusionEvaluator(metric="f1").evaluate(rows) == f1


def test_a_null_prediction_is_not_dropped_in_silence(spark):
    rows = spark.createDataFrame([(0, 0), (1, 1), (1, None)], "label int, prediction int")
    with pytest.raises(SparkcmError, match="in 1 row of column 'prediction'"):
        confusion_matrix(rows)
    assert confusion_matrix(rows, handleInvalid="skip").to_numpy().tolist() == [[1, 0], [0, 1]]


def test_a_custom_metric_without_a_value_is_the_worst(spark):
    per_hit = custom(lambda c: c[0, 1] / c[1, 1], greater_is_better=False)
    rows = spark.createDataFrame([(0, 0), (1, 0)], ["label", "prediction"])
    assert ConfusionEvaluator(metric=per_hit).evaluate(rows) == np.inf
