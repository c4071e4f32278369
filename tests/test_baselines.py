from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from benchmarks.baselines.multiclass_svmperf import most_violated_labelling, multiclass_svmperf
from benchmarks.baselines.rates import of_decisions
from benchmarks.baselines.svmperf import most_violated
from benchmarks.baselines.tuned import BASELINES, with_intercept
from benchmarks.results.fits import Fit
from tests.problems import best_cut, bound, count

METRICS = ["f1", "hmean", "qmean"]
MEANS = ["gmean", "hmean", "qmean"]


@pytest.mark.parametrize("metric", METRICS)
def test_the_most_violated_labelling_is_that_of_brute_force(metric):
    labels, scores = np.arange(9) < 4, np.random.default_rng(0).normal(0, 0.05, 9)
    margins = np.where(labels, scores, -scores)

    def violation(flipped):
        loss = 1 - bound(metric, 2)(count(labels * 1, (labels ^ flipped) * 1, 2))
        return loss - 2 * margins[flipped].sum()

    flipped, loss = most_violated(scores, labels, metric)
    best = max(map(violation, np.array(list(product([False, True], repeat=9)))))
    assert loss - 2 * margins[flipped].sum() == pytest.approx(best)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("name", "metric"), [(n, m) for n in BASELINES for m in BASELINES[n].metrics]
)
def test_a_baseline_comes_near_the_best_linear_rule(name, metric):
    random = np.random.default_rng(1)
    labels = random.random(3_000) < 0.15
    points = random.normal(size=(3_000, 3)) + np.outer(labels, [2.5, 0, 0])
    (features,) = with_intercept(points)
    reached = of_decisions(
        metric, labels, features @ BASELINES[name].fit(features, labels, metric) > 0
    )
    assert reached >= best_cut(bound(metric, 2), points[:, 0].round(2), labels * 1) - 0.03


def all_labellings(labels, metric):
    """Each labelling of the rows, one-hot; and its loss."""
    one_hot = np.eye(labels.max() + 1)
    labellings = one_hot[list(product(range(len(one_hot)), repeat=len(labels)))]
    return labellings, 1 - bound(metric, len(one_hot))(one_hot[labels].T @ labellings)


@pytest.mark.parametrize("metric", MEANS)
@pytest.mark.parametrize("sizes", [(5, 4), (4, 3, 2), (2, 1, 2, 2)])
def test_the_search_over_diagonals_finds_the_labelling_of_brute_force(metric, sizes, monkeypatch):
    monkeypatch.setattr("benchmarks.baselines.multiclass_svmperf._CELLS_AT_ONCE", 12)
    random = np.random.default_rng(0)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    (labellings, losses), one_hot = all_labellings(labels, metric), np.eye(len(sizes))
    for margin in np.linspace(0, 0.8, 17):  # from most rows missed to none
        scores = random.normal(margin * one_hot[labels], 0.15)
        best = np.argmax(losses + np.tensordot(labellings, scores))
        labelling, loss = most_violated_labelling(scores, labels, metric)
        assert labelling.tolist() == labellings[best].argmax(axis=1).tolist()
        assert loss == pytest.approx(losses[best])


@pytest.mark.parametrize("metric", MEANS)
@pytest.mark.parametrize("strength", [1, 30])
def test_cutting_planes_reach_the_optimum_under_every_labelling_at_once(metric, strength):
    labels = np.array([0, 0, 1, 1, 2])
    features = np.random.default_rng(0).normal(np.eye(3)[labels], 0.5)
    labellings, losses = all_labellings(labels, metric)
    planes = (features.T @ (np.eye(3)[labels] - labellings)).reshape(-1, 9) / 5
    best = minimize(
        lambda x: x[1:] @ x[1:] / 2 / strength + x[0],  # the slack comes first
        np.eye(10)[0],
        constraints={"type": "ineq", "fun": lambda x: x[0] + planes @ x[1:] - losses},
    )
    model, converged = multiclass_svmperf(features, labels, metric, strength, 200)
    reached = (model**2).sum() / 2 / strength + (losses - planes @ model.ravel()).max()
    assert converged
    assert reached == pytest.approx(best.fun, abs=1e-3)
    assert not multiclass_svmperf(features, labels, metric, strength, 2)[1]


def test_a_benchmarks_fit_hands_out_the_scores_that_it_tuned_on():
    features = np.random.default_rng(0).normal(size=(600, 3))
    labels = features.argmax(axis=1)
    fit = Fit.of([features[:400], features[400:], labels[:400], labels[400:]], "gmean")
    assert np.array_equal(np.bincount(fit.tuning.labels), np.bincount(labels[:400]))
    assert (fit.tuning.scores.argmax(axis=1) == fit.tuning.labels).mean() > 0.9
    assert np.trace(fit.counts("hmean")) > 0.9 * 200
