import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import multilabel_confusion_matrix

import sparkcm
from tests.databases import DIALECTS
from tests.label_sets import NAMES, as_lists, reference, scored

SCORES, TRUTH = scored(kept=3)


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, pd.DataFrame, np.ndarray.tolist]
)
def test_every_form_of_matrix_gives_one_rule(form):
    rule = sparkcm.tune(form(SCORES), form(TRUTH.astype(bool)), "macro_f1")
    decided = rule.predict(form(SCORES))
    assert rule == sparkcm.tune(SCORES, TRUTH, "macro_f1")
    assert sparse.issparse(decided) == sparse.issparse(form(SCORES))
    assert (sparse.csr_array(decided).toarray() == rule.predict(SCORES)).all()


@pytest.mark.parametrize(
    ("metric", "top"), [("macro_f1", None), ("macro_f1", 2), ("sample_f1", None)]
)
def test_a_rule_survives_json_and_pickle_and_is_shown(metric, top):
    rule = sparkcm.tune(SCORES, pd.DataFrame(TRUTH, columns=NAMES), metric, top=top)
    for copy in (sparkcm.Rule.from_json(rule.to_json()), pickle.loads(pickle.dumps(rule))):
        assert (copy, copy.classes) == (rule, NAMES)
        assert (copy.predict(SCORES) == rule.predict(SCORES)).all()
    assert str(rule) in str(rule.report)
    report = rule.evaluate(SCORES, TRUTH, "hamming_loss").to_dict()["test"]
    expected = multilabel_confusion_matrix(TRUTH, rule.predict(SCORES))
    assert [each["confusion"] for each in report["per_class"]] == expected.tolist()
    assert report["value"] == pytest.approx(reference("hamming_loss", TRUTH, rule.predict(SCORES)))


@pytest.mark.parametrize(
    "change", [{"thresholds": [0.5]}, {"thresholds": [0] * 5}, {"kind": "other"}, {"version": 3}]
)
def test_a_damaged_rule_is_refused(change):
    saved = json.loads(sparkcm.tune(SCORES, TRUTH, "micro_f1").to_json())
    with pytest.raises(sparkcm.SparkcmError, match=r"damaged|Upgrade"):
        sparkcm.Rule.from_json(json.dumps(saved | change))


@pytest.mark.parametrize(("database", "dialect"), DIALECTS)
def test_sql_gives_the_same_labels(in_sql, database, dialect):
    names = ["it's", 'a "b"', "x; DROP TABLE t", "é", "select"]
    rule = sparkcm.tune(SCORES, TRUTH, "macro_f1", classes=names)
    frame = pd.DataFrame(np.vstack([SCORES, [np.nan, 1, 1, 1, 1]]), columns=names)
    found = in_sql(database, frame, rule.to_sql(names, dialect=dialect))
    assert found == [*map(",".join, as_lists(rule.predict(SCORES), names)), None]


@pytest.mark.slow
@pytest.mark.parametrize("top", [None, 3])
def test_a_hundred_thousand_labels_are_never_made_dense(top):
    random, rows, labels = np.random.default_rng(0), 5_000, 100_000
    places = (np.repeat(np.arange(rows), 10), random.integers(0, labels, 10 * rows))
    scores = sparse.csr_array((random.random(10 * rows) / 2, places), (rows, labels))
    truth = scores.copy()
    truth.data = 1.0 * (random.random(truth.nnz) < truth.data)
    tracemalloc.start()
    rule = sparkcm.tune(scores, truth, "macro_f1", top=top)
    decided, (_, peak) = rule.predict(scores), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < rows * labels * 1.5  # a dense matrix of doubles takes 8 bytes a cell
    expected = reference("macro_f1", truth > 0, decided)
    assert rule.report.metrics()["tuning_value"] == pytest.approx(expected)


def test_invalid_rows_are_refused_or_counted():
    scores, truth = SCORES.copy(), TRUTH.copy()
    scores[0, 0], scores[1, 1], truth[2, 2] = np.nan, 1.5, 2
    with pytest.raises(sparkcm.SparkcmError, match=r"neither 0 nor 1, in 1 row.*above 1 in 2 rows"):
        sparkcm.tune(scores, truth, "micro_f1")
    rule = sparkcm.tune(scores, truth, "micro_f1", handle_invalid="skip")
    assert rule == sparkcm.tune(scores[3:], truth[3:], "micro_f1")
    assert rule.report.metrics()["skipped_rows"] == 3
    with pytest.raises(sparkcm.SparkcmError, match="in 2 rows"):
        rule.predict(scores)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 2, "priors": {0: 0.1}}, "top does not go with priors"),
        ({"randomized": True}, "randomized does not cover"),
        ({"metric": "gmean"}, "Did you mean 'macro_gmean'"),
        ({"constraints": ["fpr <= 0.1"]}, "does not cover several labels"),
        ({"constraints": ["recall(class=9) >= 0.1"]}, "not one of the labels"),
        ({"top": 6}, "there are 5 labels"),
        ({"top": 0}, "at least 1"),
        ({"solver": "bisection"}, "no solver .* for several labels"),
        ({"labels": TRUTH[:, :4]}, "has shape"),
        ({"labels": as_lists(TRUTH), "top": 2}, "MultiLabelBinarizer"),
        ({"labels": 0 * TRUTH}, "No tuning row has a label"),
        (
            {
                "labels": pd.DataFrame(TRUTH, columns=NAMES),
                "probabilities": pd.DataFrame(SCORES, columns=NAMES[::-1]),
                "classes": NAMES,
            },
            "Reorder the columns",
        ),
    ],
)
def test_what_is_not_covered_is_refused(options, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        sparkcm.tune(**{"probabilities": SCORES, "labels": TRUTH, "metric": "micro_f1", **options})
