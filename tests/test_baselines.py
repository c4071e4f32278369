from itertools import product

import numpy as np
import pytest

from benchmarks.baselines.rates import of_decisions
from benchmarks.baselines.svmperf import most_violated
from benchmarks.baselines.tuned import BASELINES, with_intercept
from tests.problems import best_cut, bound, count

METRICS = ["f1", "hmean", "qmean"]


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
