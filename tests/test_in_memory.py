import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import sparkcm
from tests.problems import awkward_scores, calibrated, finite_space

P, Y = calibrated(2_000, 3, seed=0)
NAMES = np.array(["ok", "late", "lost"])


def spoilt(array, value):
    array = array.astype(float)
    array[:3] = value
    return array


def test_tuning_loads_no_spark():
    program = (
        "import sys, sparkcm; sparkcm.tune([.1, .9], [0, 1], 'f1').to_json();"
        "sys.exit('pyspark' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


def test_text_labels_are_sorted_unless_columns_name_them():
    expected = NAMES[sparkcm.tune(P, Y, "gmean").predict(P)]
    by_name = pd.DataFrame(P, columns=[f"p_{name}" for name in NAMES])
    for scores in (P[:, np.argsort(NAMES)], by_name):
        assert (
            sparkcm.tune(scores, pd.Series(NAMES[Y]), "gmean").predict(scores) == expected
        ).all()


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], [0.0, 1.0], ["no", "Yes"], ["0", "1"]])
def test_the_customary_positive_label_is_found(labels):
    rule = sparkcm.tune([0.1, 0.9], labels, "f1")
    assert rule.predict([0.2, 0.8]).tolist() == labels


@pytest.mark.parametrize(
    ("scores", "labels", "options", "message"),
    [
        (spoilt(P, np.nan), Y, {}, "NaN.* in 3 rows of `probabilities`"),
        (spoilt(P, -0.1), Y, {}, "negative.* in 3 rows"),
        (P, spoilt(Y, np.nan), {}, "label is missing or NaN in 3 rows"),
        (P, Y, {"weights": spoilt(np.ones(2_000), -1)}, "weight.* in 3 rows"),
        (P, Y, {"weights": (Y == 0) * 1.0}, "only one class"),
        ([[0.5, 0.5], [1.0]], [0, 1], {}, "equal length"),
        (P, Y[:-1], {}, "one for each row"),
        (P[:0], Y[:0], {}, "no rows"),
        (P, Y * 0, {}, "only one class"),
        (P[:, :2], Y, {}, "2 probabilities a row, but `labels` holds 3 classes"),
        (P, np.arange(2_000), {}, "an id or a measurement"),
        (P, P[:, 0].round(2), {}, "an id or a measurement"),
        (P[:, [1, 0, 2]], Y, {}, r"the order \(1, 0, 2\) fits the labels far better"),
        (P[:, [1, 2, 0]], Y, {}, r"the order \(1, 2, 0\) fits the labels far better"),
        (
            finite_space(0)[1].repeat(30, 0)[:, ::-1],
            finite_space(0)[2].repeat(30),
            {},
            "far better",
        ),
        (P[:, 0], Y > 0, {}, "falls with class 'true'"),
        (P[:, 0], NAMES[Y % 2], {}, "which class is positive"),
        (P, Y, {"classes": [0, 1]}, "lists 2"),
        (P, Y, {"classes": [0, 1, 5]}, r"label \(2\) is not one of the classes"),
        (P, Y, {"solver": "bisection"}, "needs a ratio metric"),
        (P, Y, {"solver": "threshold"}, "needs two classes"),
        (P, Y, {"solver": "frank_wolf"}, "Did you mean 'frank_wolfe'"),
        (*awkward_scores("margins", 99, 0), {"solver": "frank_wolfe"}, "needs probabilities"),
    ],
)
def test_bad_input_names_its_cause(scores, labels, options, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        sparkcm.tune(scores, labels, "gmean", **options)


@pytest.mark.parametrize(
    ("scores", "labels", "options", "message"),
    [
        (np.full((2_000, 3), 1 / 3), Y, {}, "same scores"),
        (np.full(2_000, 0.3), Y > 0, {}, "same scores"),
        (P, np.r_[2, Y[1:] % 2], {}, r"class 2 \(1 row\)"),
        (P, Y % 2, {}, "No tuning row is of class 2"),
        (P / 2, Y, {}, "do not sum to 1"),
        (P[:, [1, 0, 2]], Y, {"classes": [0, 1, 2]}, "far better"),
        (P, Y, {"metric": "precision(class=1)"}, "alone"),
    ],
)
def test_doubtful_input_gives_a_rule_and_a_warning(scores, labels, options, message):
    with pytest.warns(sparkcm.SparkcmWarning, match=message):
        rule = sparkcm.tune(scores, labels, **{"metric": "gmean", **options})
    assert set(rule.predict(scores)) <= set(rule.classes)


def test_skipped_rows_are_as_if_absent():
    with pytest.warns(sparkcm.SparkcmWarning, match="Skipped 3"):
        rule = sparkcm.tune(spoilt(P, np.nan), Y, "gmean", handle_invalid="skip")
    assert rule == sparkcm.tune(P[3:], Y[3:], "gmean")


def test_a_model_fitted_with_balanced_weights_is_not_taken_for_a_wrong_order():
    skewed = P * [1, 30, 200]
    assert sparkcm.tune(skewed / skewed.sum(axis=1, keepdims=True), Y, "gmean").classes == [0, 1, 2]


def test_a_table_of_counts_shows_a_reversed_score_too():
    with pytest.raises(sparkcm.SparkcmError, match="falls with"):
        sparkcm.tune([0.1, 0.1, 0.9, 0.9], [0, 1, 0, 1], "f1", weights=[100, 900, 900, 100])


def test_no_order_is_suggested_while_a_class_is_absent():
    with pytest.raises(sparkcm.SparkcmError, match="some other order"):
        sparkcm.tune(P[Y < 2], Y[Y < 2] + 1, "accuracy")


def test_many_classes_in_few_rows_are_no_id_if_each_has_a_probability():
    labels = np.arange(50) % 30
    assert sparkcm.tune(np.eye(30)[labels], labels, "accuracy").classes == list(range(30))


def test_predict_notices_columns_in_another_order():
    scores = pd.DataFrame(P, columns=[f"p_{name}" for name in NAMES])
    with pytest.raises(sparkcm.SparkcmError, match="Reorder the columns"):
        sparkcm.tune(scores, NAMES[Y], "gmean").predict(scores.iloc[:, ::-1])


def test_a_rule_says_whose_score_its_threshold_is_for():
    assert sparkcm.tune([[0.8, 0.2], [0.3, 0.7]], ["fraud", "ok"], "gmean").positive_label == "ok"


def test_a_rule_reports_on_its_own_rows_and_on_new_ones_without_tuning_again():
    rule, (fresh, labels) = sparkcm.tune(P, Y, "macro_f1"), calibrated(500, 3, seed=1)
    tuning = rule.report.to_dict()["tuning"]
    assert tuning["value"] == pytest.approx(f1_score(Y, rule.predict(P), average="macro"))
    weights = np.arange(500) % 3
    test = rule.evaluate(fresh, labels, "accuracy", weights=weights).to_dict()["test"]
    for name, decided in (("value", rule.predict(fresh)), ("baseline", fresh.argmax(axis=1))):
        assert test[name] == pytest.approx(np.average(decided == labels, weights=weights))
    assert "macro_f1" in rule.report.to_html()
