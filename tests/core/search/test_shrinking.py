"""On new rows, the default rule for many classes does not lose to the most probable class."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score

import sparkcm


def drawn(rows, priors, seed):
    """Return calibrated scores, and labels that were drawn from them."""
    random, count = np.random.default_rng(seed), len(priors)
    labels = random.choice(count, rows, p=priors / priors.sum())
    points = random.normal(size=(rows, count)) + 2 * np.eye(count)[labels]
    return softmax(2 * points + np.log(priors), axis=1), labels


def gains(priors, rows, distort=lambda scores: scores, **options):
    later, truth = drawn(60_000, priors, 99)
    plain = f1_score(truth, distort(later).argmax(axis=1), average="macro")
    for seed in range(6):
        scores, labels = drawn(rows, priors, seed)
        rule = sparkcm.tune(distort(scores), labels, "macro_f1", **options)
        yield f1_score(truth, rule.predict(distort(later)), average="macro") - plain


@pytest.mark.parametrize(("classes", "rows"), [(5, 500), (10, 2_000), (40, 2_000)])
def test_where_there_is_nothing_to_gain_nothing_is_lost(classes, rows):
    assert min(gains(np.ones(classes), rows)) > -0.001


def test_a_named_solver_fits_the_rows_at_hand_and_loses_by_it():
    assert np.mean(list(gains(np.ones(10), 2_000, solver="soft_ascent"))) < -0.001


def test_a_real_gain_is_kept():
    priors, skew = 0.6 ** np.arange(8), np.exp(-0.4 * np.arange(8))

    def distort(scores):
        return scores * skew / (scores @ skew)[:, None]

    shrunk, whole = (
        np.mean(list(gains(priors, 4_000, distort, solver=x))) for x in ("auto", "soft_ascent")
    )
    assert shrunk > max(whole - 0.001, 0.05)
