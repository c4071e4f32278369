import numpy as np
import pytest

import sparkcm
from tests.problems import calibrated, count, expected_counts


def evaluated(rule, name, probabilities, labels, weights=None):
    return rule.evaluate(probabilities, labels, name, weights=weights).to_dict()["test"]


def test_both_matrices_equal_a_plain_count():
    probabilities, labels = calibrated(3_000, 5, seed=0)
    weights = np.random.default_rng(0).random(3_000)
    rule = sparkcm.tune(probabilities, labels, "min_recall", randomized=True)
    part = evaluated(rule, "gmean", probabilities, labels, weights)
    assert rule.randomized
    assert part["confusion"] == pytest.approx(expected_counts(rule, probabilities, labels, weights))
    assert part["baseline_confusion"] == pytest.approx(
        count(labels, probabilities.argmax(1), 5, weights)
    )


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("name", "classes", "rows", "weighted"),
    [
        ("f1", 2, 300, False),
        ("f1", 2, 600, True),
        ("gmean", 3, 500, False),
        ("macro_f1", 6, 800, False),
    ],
)
def test_intervals_cover_the_truth_about_95_times_in_100(name, classes, rows, weighted):
    probabilities, labels = calibrated(400_000, classes, seed=0)
    weights = np.where(probabilities[:, 0] > 0.7, 10.0, 1.0) if weighted else np.ones(len(labels))
    rule = sparkcm.tune(probabilities[:5_000], labels[:5_000], name)
    truth = evaluated(rule, name, probabilities, labels, weights)
    covered = []
    for sample in np.arange(300 * rows).reshape(300, rows):
        part = evaluated(rule, name, probabilities[sample], labels[sample], weights[sample])
        low, high = np.transpose([part["interval"], part["gain_interval"]])
        wanted = [truth["value"], truth["value"] - truth["baseline"]]
        covered.append((low <= wanted) & (wanted <= high))
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.04)  # three sigma


def test_the_scale_of_the_weights_does_not_narrow_an_interval():
    probabilities, labels = calibrated(500, 2, seed=0)
    rule = sparkcm.Rule.from_threshold(0.3)
    plain, scaled = (
        evaluated(rule, "f1", probabilities, labels, np.full(500, w)) for w in (1, 1e4)
    )
    assert scaled["interval"] == pytest.approx(plain["interval"])
