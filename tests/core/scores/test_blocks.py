"""Scores in memory give the same answers however they are cut into blocks."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import sparkcm
from sparkcm.core.labels import Classes
from sparkcm.core.problem.goal import Goal
from sparkcm.core.scores import oracle
from sparkcm.core.scores.array_curve import ArrayCurve
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.search.tuning import tune_scores
from tests.problems import best_cut, calibrated


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(oracle, "_CELLS_A_BLOCK", 400)
    monkeypatch.setattr(ArrayCurve, "_COARSE_BINS", 4)
    monkeypatch.setattr(ArrayCurve, "_MOST_CUTS", 100)


def in_blocks(scores, labels, weights, count, sampling=None):
    classes = Classes(tuple(range(labels.max() + 1))).with_positive(None)
    whole = ArrayScores.of_valid(scores, labels, weights, classes)
    parts = np.array_split(np.arange(len(labels)), count)
    blocks = [Block(scores[rows], labels[rows], weights[rows]) for rows in parts]
    return ArrayScores(blocks, classes, whole.class_counts, sampling=sampling)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_threshold_is_exact_and_a_half_goes_to_the_first_class(is_weighted, is_sorted):
    probabilities, labels = calibrated(5_000, 2, seed=0)
    order = np.argsort(probabilities[:, 1]) if is_sorted else slice(None)
    scores, labels = probabilities[order, 1].round(2), labels[order]
    weights = np.random.default_rng(0).random(5_000) + 0.1 if is_weighted else np.ones(5_000)
    tuned = tune_scores(in_blocks(scores[:, None], labels, weights, 70), Goal.of("f1"), True)
    assert tuned.metric(tuned.counts) == pytest.approx(
        best_cut(tuned.metric, scores, labels, weights)
    )
    assert (scores == 0.5).any()
    assert tuned.baseline == pytest.approx(
        confusion_matrix(labels, scores > 0.5, sample_weight=weights)
    )


def test_the_sample_ignores_the_order_of_the_rows_and_keeps_each_classs_weight():
    scores, labels = calibrated(20_000, 4, seed=0)
    order, weights = np.random.default_rng(0).permutation(20_000), np.ones(20_000)
    one = in_blocks(scores, labels, weights, 1, Sampling(2_000)).sample().block
    other = in_blocks(scores[order], labels[order], weights, 33, Sampling(2_000)).sample().block
    np.testing.assert_array_equal(one.scores, other.scores)
    assert 1_500 < len(one) <= 2_000
    np.testing.assert_allclose(np.bincount(one.labels, one.weights), np.bincount(labels), 1e-6)


def test_rows_that_repeat_are_not_sampled():
    scores, labels = (np.repeat(each, 400, axis=0) for each in calibrated(50, 3, seed=0))
    assert in_blocks(scores, labels, np.ones(20_000), 5, Sampling(2_000)).sample() is None


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("metric", ["gmean", "macro_f1", "min_recall"])
def test_a_rule_from_the_sample_is_about_as_good_and_is_counted_on_all_rows(metric):
    scores, labels = calibrated(20_000, 4, seed=1)
    sampled = in_blocks(scores, labels, np.ones(20_000), 9, Sampling(4_000))
    tuned = tune_scores(sampled, Goal.of(metric), order_given=True)
    ((atom,),) = (each.atoms for each in tuned.policy.mixtures)
    np.testing.assert_array_equal(tuned.counts, confusion_matrix(labels, atom.decide(scores)))
    best = sparkcm.tune(scores, labels, metric).report.metrics()["tuning_value"]
    assert tuned.metric(tuned.counts) > best - 0.005
