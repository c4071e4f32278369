"""The best rule for scores as users bring them: skewed, overconfident, few, or a single one."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import cohen_kappa_score, f1_score

import sparkcm
from tests.problems import bound, calibrated, count, value

SEARCHED = ["accuracy", "micro_f1(default=0)", "f1(class=1)", "macro_f1", "gmean", "mcc"]


def distorted(scores, power, skews):
    scores = scores**power * np.exp(skews)
    return scores / scores.sum(axis=1, keepdims=True)


def best_weights(metric, scores, labels):
    """A random search that narrows round by round."""
    random, size = np.random.default_rng(0), scores.shape[1]
    merit, logs, centre, best = bound(metric, size).merit, np.log(scores), np.zeros(size), -np.inf
    for spread in np.repeat([3, 1, 0.3], 100):
        tried = centre + random.normal(0, spread, size)
        if (found := merit(count(labels, (logs + tried).argmax(axis=1), size))) > best:
            centre, best = tried, found
    return max(best, *(merit(count(labels, 0 * labels + each, size)) for each in range(size)))


@pytest.mark.slow
@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.sampled_from(SEARCHED),
    st.sampled_from([0.4, 1, 4]),
    st.lists(st.integers(-4, 4), min_size=3, max_size=4),
)
def test_any_distortion_comes_near_the_best_class_weights(metric, power, skews):
    scores, labels = calibrated(5_000, len(skews), 0)
    scores = distorted(scores, power, skews)
    rule = sparkcm.tune(scores, labels, metric)
    assert value(metric, rule, scores, labels) >= best_weights(metric, scores, labels) - 0.005


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("metric", ["accuracy", "micro_f1(default=0)", "macro_f1"])
def test_distorted_scores_are_corrected_on_each_engine(cli, tmp_path, metric):
    scores, labels = calibrated(5_000, 3, 1)
    scores = distorted(scores, 3, [-3, 0, 4])
    table = pd.DataFrame(scores, columns=["p0", "p1", "p2"]).assign(label=labels)
    table.to_parquet(tmp_path / "rows.parquet")
    flags = "--scores", "p0,p1,p2", "--metric", metric, "--test-fraction", 0, "--json"
    report = cli("tune", tmp_path / "rows.parquet", *flags, "--out", tmp_path / "m").report
    assert report["tuning"]["value"] >= best_weights(metric, scores, labels) - 0.005


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("classes", [40, 100])
def test_a_floor_just_below_what_is_reached_is_met(classes):
    scores, labels = calibrated(200 * classes, classes, 0, spread=3)
    floor = sparkcm.tune(scores, labels, "min_recall").report.metrics()["tuning_value"] - 0.02
    for floors in ([f"min_recall >= {floor}"], [f"recall(class=*) >= {floor}"]):
        rule = sparkcm.tune(scores, labels, "accuracy", constraints=floors)
        assert value("min_recall", rule, scores, labels) >= floor


BOUNDS = ["min_recall", "gmean", "recall(class=1)", "precision(class=1)", "f1(class=1)", "accuracy"]


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("bounded", BOUNDS)
def test_every_metric_takes_every_kind_of_constraint(classes, bounded):
    scores, labels = calibrated(600, classes, 2)
    witness = sparkcm.tune(scores, labels, "hmean")
    floor = value(bounded, witness, scores, labels) - 0.005
    for metric in ("accuracy", "f1(class=1)", "qmean", "min_recall", "kappa"):
        rule = sparkcm.tune(scores, labels, metric, constraints=[f"{bounded} >= {floor}"])
        assert value(bounded, rule, scores, labels) >= floor - 1e-9
        assert value(metric, rule, scores, labels) >= value(metric, witness, scores, labels) - 0.02


def test_one_score_is_cut_as_well_as_by_brute_force():
    random = np.random.default_rng(0)
    scores = random.normal(2, 1, 300).round(1)
    labels = np.digitize(scores + random.normal(0, 0.7, 300), [1.5, 3])
    pairs = combinations_with_replacement(np.unique(scores), 2)
    kappa = bound("quadratic_kappa", 3)
    best = max(kappa(count(labels, np.digitize(scores, cuts), 3)) for cuts in pairs)
    decided = sparkcm.tune(scores, labels, "quadratic_kappa").predict(scores)
    assert cohen_kappa_score(labels, decided, weights="quadratic") == pytest.approx(best)


def test_smoothing_has_less_regret_with_thirty_positives():
    def sample(rows, seed):
        random = np.random.default_rng(seed)
        scores = expit(random.normal(-4, 1.7, rows))
        return scores, random.random(rows) < scores

    (fresh, truth), regrets = sample(200_000, 0), {"threshold": 0.0, "smoothed": 0.0}
    best = sparkcm.tune(fresh, truth, "f1").report.metrics()["tuning_value"]
    for seed in range(1, 41):
        for solver in regrets:
            rule = sparkcm.tune(*sample(600, seed), "f1", solver=solver)
            regrets[solver] += best - f1_score(truth, rule.predict(fresh))
    assert regrets["smoothed"] < 0.6 * regrets["threshold"]


def test_known_priors_undo_down_sampling():
    scores, labels = calibrated(200_000, 2, 0)
    kept = (labels == 1) | (np.random.default_rng(0).random(len(labels)) < 0.05)
    rule = sparkcm.tune(scores[kept], labels[kept], "f1", priors={1: labels.mean()})
    whole = sparkcm.tune(scores, labels, "f1").report.metrics()["tuning_value"]
    assert f1_score(labels, rule.predict(scores)) > whole - 0.003
    assert rule.report.metrics()["tuning_value"] == pytest.approx(whole, abs=0.02)


@pytest.mark.slow
def test_the_corrected_figure_is_not_flattered():
    fresh, gaps = calibrated(100_000, 2, 0), []
    for seed in range(1, 61):
        rule = sparkcm.tune(*calibrated(200, 2, seed), "f1")
        part, true = rule.report.to_dict()["tuning"], value("f1", rule, *fresh)
        gaps.append([part["value"] - true, part["corrected_value"] - true])
    flattered, corrected = np.mean(gaps, axis=0)
    assert abs(corrected) < flattered / 2


def test_a_rule_with_one_decision_warns_and_a_free_class_is_refused():
    scores, labels = calibrated(500, 3, 0)
    with pytest.raises(sparkcm.SparkcmError, match="2"):
        sparkcm.tune(scores, labels, "cost", costs={0: {1: 1}, 1: {0: 5}})
    labels[scores[:, 1].argmin()] = 1
    costs = {True: {False: 1e9}, False: {True: 1}}
    with pytest.warns(sparkcm.SparkcmWarning, match="every tuning row the same decision"):
        sparkcm.tune(scores[:, 1], labels == 1, "cost", costs=costs)


def test_several_group_columns_are_their_combinations():
    scores, labels = calibrated(2_000, 2, 0)
    groups = pd.DataFrame({"sex": np.arange(2_000) % 2, "old": np.arange(2_000) % 3 == 0})
    options = {"constraints": ["demographic_parity <= 0.01"], "group_rule": "per_group"}
    rule = sparkcm.tune(scores, labels, "f1", groups=groups, **options)
    rates = groups.assign(x=rule.predict(scores, groups=groups)).groupby(["sex", "old"])["x"].mean()
    assert len(rates) == 4
    assert np.ptp(rates) <= 0.01 + 1e-9
