import numpy as np
import pytest
from scipy.optimize import linprog, minimize

import sparkcm
from tests.problems import (
    GAUSSIAN_OPTIMA,
    all_matrices,
    bound,
    calibrated,
    count,
    expected_counts,
    finite_space,
    gaussian,
    value,
)

CONCAVE = ["gmean", "hmean", "qmean", "min_recall"]


def best_randomised(name, table):
    """The optimum over every way of sharing each point among the classes."""
    points, classes = table.shape
    shares_to_recalls = np.einsum("pi,ij->ipj", table / table.sum(axis=0), np.eye(classes))
    to_recalls = shares_to_recalls.reshape(classes, -1)
    sums = np.kron(np.eye(points), np.ones(classes))
    if name == "min_recall":
        return -linprog(
            np.r_[np.zeros(table.size), -1],
            np.c_[-to_recalls, np.ones(classes)],
            np.zeros(classes),
            np.c_[sums, np.zeros(points)],
            np.ones(points),
        ).fun
    metric = bound(name, classes)
    return -minimize(
        lambda shares: -metric(table.T @ shares.reshape(table.shape)),
        np.full(table.size, 1 / classes),
        bounds=[(0, 1)] * table.size,
        constraints={"type": "eq", "fun": lambda shares: sums @ shares - 1},
        options={"ftol": 1e-12, "maxiter": 500},
    ).fun


@pytest.mark.quick_cases(10)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", CONCAVE)
@pytest.mark.parametrize(
    ("solver", "slack"), [("frank_wolfe", 1e-5), ("frank_wolfe_classic", 0.01)]
)
def test_frank_wolfe_reaches_the_best_mixture(solver, slack, name, seed):
    table, probabilities, labels = finite_space(seed)
    rule = sparkcm.tune(probabilities, labels, name, solver=solver)
    assert value(name, rule, probabilities, labels) == pytest.approx(
        best_randomised(name, table), abs=slack
    )


@pytest.mark.quick_cases(12)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("solver", "name", "classes", "slack"),
    [
        ("threshold", "f1", 2, 1e-12),
        ("bisection", "f1", 2, 1e-12),
        ("bisection", "micro_f1(default=0)", 3, 1e-12),
        ("bisection", "micro_f1_parambath(default=0)", 3, 1e-12),
        ("bisection", "jaccard(class=2)", 3, 1e-12),
        ("auto", "accuracy", 3, 1e-12),
        ("auto", "balanced_accuracy", 3, 1e-12),
        ("soft_ascent", "gmean", 3, 0.01),
        ("soft_ascent", "macro_f1", 3, 0.01),
        ("soft_ascent", "mcc", 3, 0.01),
    ],
)
def test_one_rule_reaches_the_best_of_all_rules(solver, name, classes, slack, seed):
    table, probabilities, labels = finite_space(seed, classes=classes)
    rule = sparkcm.tune(probabilities, labels, name, solver=solver)
    best = bound(name, classes)(all_matrices(table)).max()
    assert not rule.randomized
    assert value(name, rule, probabilities, labels) == pytest.approx(best, abs=slack)


def test_costs_reach_the_least_of_all_rules():
    table, probabilities, labels = finite_space(0)
    costs = {0: {1: 1, 2: 3}, 1: {0: 4, 2: 1}, 2: {0: 12, 1: 2}}
    rule, metric = (
        sparkcm.tune(probabilities, labels, "cost", costs=costs),
        bound("cost", 3, costs=costs),
    )
    assert metric(expected_counts(rule, probabilities, labels)) == metric(all_matrices(table)).min()


@pytest.mark.parametrize("solver", ["frank_wolfe", "frank_wolfe_classic"])
def test_one_point_gets_its_even_mixture(solver):
    probabilities, labels = np.full((10, 2), 0.5), np.arange(10) % 2
    with pytest.warns(sparkcm.SparkcmWarning):
        rule = sparkcm.tune(probabilities, labels, "gmean", solver=solver)
    assert expected_counts(rule, probabilities, labels) == pytest.approx(
        np.full((2, 2), 2.5), abs=0.05
    )


@pytest.mark.parametrize(
    ("options", "mixes"),
    [
        ({}, False),
        ({"randomized": True}, True),
        ({"solver": "frank_wolfe"}, True),
        ({"solver": "frank_wolfe", "randomized": False}, False),
        ({"solver": "frank_wolfe_classic", "randomized": False}, False),
    ],
)
def test_nobody_gets_a_coin_toss_by_default(options, mixes):
    _, probabilities, labels = finite_space(0)
    assert sparkcm.tune(probabilities, labels, "min_recall", **options).randomized == mixes


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", GAUSSIAN_OPTIMA)
def test_the_gaussian_optimum_is_reached_on_fresh_rows(name):
    rule = sparkcm.tune(*gaussian(100_000, seed=0), name)
    assert value(name, rule, *gaussian(1_000_000, seed=1)) > GAUSSIAN_OPTIMA[name] - 0.008


@pytest.mark.parametrize("name", ["gmean", "min_recall", "macro_f1", "micro_f1(default=0)"])
def test_a_weight_of_two_equals_a_repeated_row(name):
    probabilities, labels = calibrated(600, 3, seed=1)
    copies = np.random.default_rng(0).integers(0, 3, 600)
    weighted = sparkcm.tune(probabilities, labels, name, weights=copies)
    repeated = sparkcm.tune(probabilities.repeat(copies, axis=0), labels.repeat(copies), name)
    assert (weighted.predict(probabilities) == repeated.predict(probabilities)).all()


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("name", ["gmean", "qmean", "macro_f1", "kappa", "accuracy"])
@pytest.mark.parametrize("seed", range(4))
def test_tuning_never_loses_to_the_most_probable_class(name, seed):
    probabilities, labels = calibrated(80, 4, seed)
    probabilities = probabilities**3 / (probabilities**3).sum(axis=1, keepdims=True)
    usual = bound(name, 4)(count(labels, probabilities.argmax(axis=1), 4))
    assert value(name, sparkcm.tune(probabilities, labels, name), probabilities, labels) >= usual


def test_miscalibrated_scores_are_corrected_by_the_labels():
    probabilities, labels = calibrated(20_000, 4, seed=0)
    skewed = probabilities * [1, 6, 0.3, 2]
    skewed /= skewed.sum(axis=1, keepdims=True)
    best, found = (
        value("gmean", sparkcm.tune(p, labels, "gmean"), p, labels) for p in (probabilities, skewed)
    )
    assert found == pytest.approx(best, abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "frank_wolfe"])
def test_a_custom_metric_does_as_well_as_its_built_in_twin(solver):
    probabilities, labels = calibrated(5_000, 3, seed=0)
    own = sparkcm.metrics.custom(lambda c: np.prod(np.diag(c) / c.sum(axis=1)) ** (1 / 3))
    built_in, found = (
        value("gmean", sparkcm.tune(probabilities, labels, m, solver=solver), probabilities, labels)
        for m in ("gmean", own)
    )
    assert found == pytest.approx(built_in, abs=0.002)


@pytest.mark.parametrize("solver", ["threshold", "gradient"])
@pytest.mark.parametrize(
    ("metric", "cut_at"),
    [
        ("f1", lambda best: best / 2),
        ("fbeta(beta=2)", lambda best: best / 5),
        ("jaccard", lambda best: best / (1 + best)),
        ("sokal_sneath", lambda best: 0.5),
        ("cost", lambda best: 1 / (1 + 4)),
    ],
)
def test_calibrated_scores_get_the_threshold_of_the_closed_form(solver, metric, cut_at):
    grid = (np.arange(2_000) + 0.5) / 2_000
    scores, labels = np.tile(grid, 2), np.repeat([0, 1], 2_000)
    weights = np.where(labels, scores, 1 - scores) * (1 - scores) ** 2
    costs = {"costs": {1: {0: 4}, 0: {1: 1}}} if metric == "cost" else {}
    rule = sparkcm.tune(scores, labels, metric, weights=weights, solver=solver, **costs)
    decisions = rule.predict(scores)
    best = bound(metric, 2, **costs)(count(labels, decisions, 2, weights))
    assert scores[decisions == 1].min() == pytest.approx(cut_at(best), abs=0.001)


def test_classes_that_the_metric_cannot_tell_apart_go_by_their_probabilities():
    probabilities, labels = calibrated(2_000, 4, seed=0)
    decided = sparkcm.tune(probabilities, labels, "f1(class=3)").predict(probabilities)
    assert (decided == probabilities[:, :3].argmax(axis=1))[decided != 3].all()
