import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparkcm
from sparkcm.core.scores.array_curve import ArrayCurve
from sparkcm.core.search.unconstrained.threshold import between
from tests.problems import AWKWARD_KINDS, awkward_scores, best_cut, bound, count

METRICS = ["f1", "fbeta(beta=0.3)", "gmean", "min_recall", "mcc", "kappa", "macro_f1", "fpr", "npv"]


@pytest.fixture(autouse=True, scope="module")
def few_bins():
    """So that a few hundred rows take the same path as millions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ArrayCurve, "_COARSE_BINS", 8)
        yield


@pytest.mark.parametrize("kind", AWKWARD_KINDS)
@given(name=st.sampled_from(METRICS), weighted=st.booleans(), seed=st.integers(0, 10_000))
def test_threshold_equals_brute_force(kind, name, weighted, seed):
    scores, labels = awkward_scores(kind, 300, seed)
    weights = (
        np.r_[1, 1, np.random.default_rng(seed).choice([0, 0.3, 1, 40], 298)] if weighted else None
    )
    rule, metric = sparkcm.tune(scores, labels, name, weights=weights), bound(name, 2)
    reached = metric.merit(count(labels, (scores >= rule.threshold).astype(int), 2, weights))
    assert reached == pytest.approx(best_cut(metric, scores, labels, weights), abs=1e-11)


def test_a_custom_metric_need_not_be_monotone():
    scores, labels = awkward_scores("smooth", 500, 0)
    near_a_third = sparkcm.metrics.custom(lambda c: -abs(c[:, 1].sum() - 0.334))
    assert sparkcm.tune(scores, labels, near_a_third).predict(scores).sum() == 167


def test_a_custom_metric_cannot_win_where_it_has_no_value():
    scores, labels = awkward_scores("smooth", 500, 0)
    cost = sparkcm.metrics.custom(lambda c: (c[0, 1] + 0.1) / c[1, 1], greater_is_better=False)
    assert sparkcm.tune(scores, labels, cost).predict(scores).any()


@pytest.mark.parametrize(
    ("metric", "closed_form"),
    [
        ("f1", lambda best: best / 2),
        ("fbeta(beta=2)", lambda best: best / 5),
        ("jaccard", lambda best: best / (1 + best)),
        ("sokal_sneath", lambda best: 0.5),
    ],
)
def test_calibrated_scores_give_the_closed_form(metric, closed_form):
    grid = np.linspace(0, 1, 2001)[1:-1]
    scores, labels = np.tile(grid, 2), np.repeat([1, 0], len(grid))
    weights = np.r_[grid, 1 - grid] * np.tile((1 - grid) ** 2, 2)
    rule = sparkcm.tune(scores, labels, metric, weights=weights)
    best = bound(metric, 2)(count(labels, rule.predict(scores), 2, weights))
    assert rule.threshold == pytest.approx(closed_form(best), abs=1e-3)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True)
)
def test_a_cut_parts_its_two_scores(pair):
    lower, upper = sorted(pair)
    assert lower < between(lower, upper) <= upper


def test_a_cut_parts_neighbouring_float32_scores_in_float32_too():
    lower = np.float32(0.5)
    upper = np.nextafter(lower, np.float32(1))
    assert lower < np.float32(between(float(lower), float(upper))) <= upper


def test_a_cut_is_a_short_decimal():
    assert between(0.29871, 0.30143) == 0.3001


def test_the_first_class_can_be_the_positive_one():
    rule = sparkcm.tune([0.9, 0.8, 0.2, 0.1], list("aabb"), "f1", positive_label="a")
    assert rule.classes == ["a", "b"]
    assert (
        list(rule.predict([0.85, 0.15]))
        == list(rule.predict([[0.85, 0.15], [0.15, 0.85]]))
        == ["a", "b"]
    )


@pytest.mark.parametrize("always", [0, 1])
def test_a_rule_that_always_decides_one_way_does_so_beyond_the_scores_seen(always):
    costs = {label: {always: 1} for label in (0, 1)}
    rule = sparkcm.tune(*awkward_scores("margins", 50, 0), "utility", costs=costs)
    assert rule.predict([-1e9, 1e9]).tolist() == [always, always]
