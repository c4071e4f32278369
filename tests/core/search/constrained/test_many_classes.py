import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.optimize import linprog

import sparkcm
from tests.core.search.constrained.reference import figures, meets, rates
from tests.problems import all_matrices, bound, calibrated, counts_by_group, finite_space


def tuned(probabilities, labels, groups, metric, constraints, **options):
    options |= {"constraints": constraints, "groups": groups}
    rule = sparkcm.tune(probabilities, labels, metric, **{"group_rule": "shared"} | options)
    counts = counts_by_group(rule, probabilities, labels, groups)
    assert meets(constraints, figures(counts, label=2))
    assert options.get("randomized") or not rule.randomized
    return float(bound(metric, probabilities.shape[1])(counts.sum(axis=0)))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("seed", range(6))
def test_a_mixture_reaches_the_linear_programme_over_all_rules(seed):
    table, probabilities, labels = finite_space(seed)
    every = all_matrices(table)
    recalls = np.diagonal(every, 0, 1, 2) / table.sum(axis=0)
    figures_of = rates(every, label=2)
    bounds = np.vstack([-recalls.T, figures_of["predicted_rate"]]), [-0.3, -0.3, -0.3, 0.28]
    best = -linprog(-figures_of["accuracy"], *bounds, [np.ones(len(every))], [1]).fun
    constraints = ["min_recall >= 0.3", "predicted_rate(class=2) <= 0.28"]
    found = tuned(probabilities, labels, 0 * labels, "accuracy", constraints, randomized=True)
    assert found == pytest.approx(best, abs=1e-5)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(4))
def test_mixtures_for_each_group_reach_the_linear_programme_over_all_rules(seed):
    tables, probabilities, labels = zip(
        *(finite_space(seed + 9 * g, 4) for g in (0, 1)), strict=True
    )
    every = [all_matrices(table) for table in tables]
    accuracy = np.concatenate([np.trace(each, 0, 1, 2) for each in every]) / np.sum(tables)
    first, second = (rates(each, label=2) for each in every)
    gaps = np.array([np.r_[first[name], -second[name]] for name in ("recall", "fpr")])
    floor = -np.concatenate([each[:, 2, 2] for each in every]) / np.sum(tables, axis=(0, 1))[2]
    sums = block_diag(*(np.ones(len(each)) for each in every))
    best = -linprog(-accuracy, [*gaps, *-gaps, floor], [0.02] * 4 + [-0.5], sums, [1, 1]).fun
    groups = np.repeat([0, 1], list(map(len, labels)))
    constraints = ["equalized_odds(class=2) <= 0.02", "recall(class=2) >= 0.5"]
    rows = np.vstack(probabilities), np.concatenate(labels), groups
    found = tuned(*rows, "accuracy", constraints, group_rule="per_group", randomized=True)
    assert found == pytest.approx(best, abs=1e-5)


BRIEFS = [
    ("accuracy", ["min_recall >= 0.5"], "shared"),
    ("accuracy", ["gmean >= 0.56"], "shared"),
    ("gmean", ["precision(class=2) >= 0.6"], "shared"),
    ("hmean", ["predicted_rate(class=2) <= 0.1", "accuracy >= 0.6"], "shared"),
    ("macro_f1", ["recall(class=2) >= 0.8"], "shared"),
    ("micro_f1(default=0)", ["fpr(class=2) <= 0.01"], "shared"),
    ("accuracy", ["demographic_parity(class=2) <= 0.01"], "per_group"),
    ("gmean", ["disparate_impact(class=2) >= 0.9"], "per_group"),
]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(("metric", "constraints", "group_rule"), BRIEFS)
@settings(max_examples=3)
@given(seed=st.integers(0, 10_000), classes=st.integers(3, 4))
def test_one_rule_keeps_the_constraints_and_comes_near_a_mixture(
    metric, constraints, group_rule, seed, classes
):
    probabilities, labels = calibrated(8_000, classes, seed)
    groups = (probabilities[:, 2] + np.random.default_rng(seed).normal(0, 0.4, 8_000) > 0.2) * 1
    skewed = probabilities**1.5 * np.linspace(1, 2, classes)
    skewed /= skewed.sum(axis=1, keepdims=True)
    one, mixed = (
        tuned(skewed, labels, groups, metric, constraints, group_rule=group_rule, randomized=each)
        for each in (False, True)
    )
    assert one == pytest.approx(mixed, abs=0.012)


def test_the_closest_attainable_value_is_that_of_tuning_for_it():
    probabilities, labels = calibrated(5_000, 3, seed=0)
    with pytest.raises(sparkcm.InfeasibleError, match="meets 'min_recall") as caught:
        sparkcm.tune(probabilities, labels, "accuracy", constraints=["min_recall >= 0.9"])
    best = tuned(probabilities, labels, 0 * labels, "min_recall", [])
    assert caught.value.closest == pytest.approx(best, abs=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_a_brief_about_one_class_does_as_well_as_a_threshold_however_calibrated(seed):
    probabilities, labels = calibrated(8_000, 3, seed)
    skewed = probabilities**2 * [1, 1, 4]
    skewed /= skewed.sum(axis=1, keepdims=True)
    rule = sparkcm.tune(
        skewed, labels, "recall(class=2)", constraints=["precision(class=2) >= 0.5"]
    )
    hits = np.cumsum(labels[np.argsort(-skewed[:, 2])] == 2)
    most = hits[hits >= 0.5 * np.arange(1, 8_001)].max()
    decided = rule.predict(skewed)
    assert (labels[decided == 2] == 2).sum() >= max(0.995 * most, 0.5 * (decided == 2).sum())
    assert (decided == skewed[:, :2].argmax(axis=1))[decided != 2].mean() > 0.9


def test_one_shared_rule_narrows_a_gap_without_giving_everyone_one_decision():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([1, 0.5, 0.3], 1_500)
    labels = (random.random((1_500, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    groups = (random.random(1_500) < 0.3 + 0.4 * probabilities[:, 0]) * 1
    found = tuned(probabilities, labels, groups, "accuracy", ["demographic_parity <= 0.05"])
    assert found > (labels == 0).mean() + 0.04
