import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import sparkcm
from sparkcm.core.scores.array_curve import ArrayCurve
from tests.core.search.constrained.reference import all_cuts, figures, meets, rates, two_groups
from tests.problems import counts_by_group

BRIEFS = [
    ("recall", ["precision >= 0.8"]),
    ("precision", ["recall >= 0.6"]),
    ("f1", ["predicted_rate <= 0.1"]),
    ("accuracy", ["fpr <= 0.05", "recall >= 0.3"]),
    ("recall", ["gmean >= 0.7", "precision <= 0.7"]),
    ("accuracy", ["demographic_parity <= 0.1"]),
    ("f1", ["equalized_odds <= 0.12"]),
    ("gmean", ["equal_opportunity <= 0.05", "fpr <= 0.5"]),
    ("accuracy", ["disparate_impact >= 0.8"]),
]


@pytest.fixture(autouse=True, scope="module")
def few_bins():
    """So that a few hundred rows take the same path as millions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ArrayCurve, "_COARSE_BINS", 8)
        patch.setattr("sparkcm.core.scores.curve.MOST_CELLS", 100)
        yield


def reached(scores, labels, groups, metric, constraints, **options):
    """The delivered rule's value, once a recount shows that it keeps the constraints."""
    try:
        rule = sparkcm.tune(
            scores, labels, metric, constraints=constraints, groups=groups, **options
        )
    except sparkcm.InfeasibleError:
        return -np.inf
    values = figures(counts_by_group(rule, scores, labels, groups))
    assert meets(constraints, values)
    assert options.get("randomized") or not rule.randomized
    return values[metric]


def brute_force(counts, metric, constraints):
    values = figures(counts)
    return np.where(meets(constraints, values), values[metric], -np.inf).max()


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(("metric", "constraints"), BRIEFS)
@given(seed=st.integers(0, 10_000), digits=st.sampled_from([1, 2, 9]))
def test_one_threshold_equals_brute_force(metric, constraints, seed, digits):
    scores, labels, groups = two_groups(250, seed)
    scores = scores.round(digits)
    best = brute_force(all_cuts(scores, labels, groups), metric, constraints)
    found = reached(scores, labels, groups, metric, constraints, group_rule="shared")
    assert found == pytest.approx(best, abs=1e-12)


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize(("metric", "constraints"), BRIEFS)
@pytest.mark.parametrize("seed", range(3))
def test_a_threshold_for_each_of_two_groups_equals_brute_force(metric, constraints, seed):
    scores, labels, groups = two_groups(200, seed)
    cuts = all_cuts(scores, labels, groups)
    pairs = np.stack(np.broadcast_arrays(cuts[:, None, 0], cuts[None, :, 1]), axis=2)
    found = reached(scores, labels, groups, metric, constraints, group_rule="per_group")
    assert found == pytest.approx(brute_force(pairs, metric, constraints), abs=1e-12)
    options = {"group_rule": "per_group", "randomized": True}
    assert reached(scores, labels, groups, metric, constraints, **options) >= found - 1e-4


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("rows", [300, 30_000])
def test_a_mixture_of_thresholds_equals_the_linear_programme(rows):
    scores, labels, groups = two_groups(rows, 0)
    scores = scores.round(3)
    cuts = all_cuts(scores, labels, groups)
    by_group, pooled = rates(cuts)["predicted_rate"], rates(cuts.sum(axis=1))
    gap = by_group[:, 1] - by_group[:, 0]
    best = -linprog(-pooled["accuracy"], [gap, -gap], [0.1, 0.1], [np.ones(len(gap))], [1]).fun
    options = {"group_rule": "shared", "randomized": True}
    found = reached(scores, labels, groups, "accuracy", ["demographic_parity <= 0.1"], **options)
    assert found == pytest.approx(best, abs=1e-5)


def test_many_groups_each_get_a_threshold():
    scores, labels, _ = two_groups(40_000, 0)
    groups = np.digitize(
        scores + np.random.default_rng(0).normal(0, 1, 40_000), np.linspace(-1, 2, 11)
    )
    brief = "accuracy", ["demographic_parity <= 0.01"]
    one, mixed = (
        reached(scores, labels, groups, *brief, group_rule="per_group", randomized=each)
        for each in (False, True)
    )
    assert one == pytest.approx(mixed, abs=0.002)


@pytest.mark.parametrize("name", ["demographic_parity", "equalized_odds"])
def test_accuracy_is_no_lower_than_fairlearns(data, name):
    table = pd.read_csv(data / "tabular" / "credit_default.csv.gz")
    labels, groups = table.pop("label").to_numpy(), table.pop("SEX").to_numpy()
    features = scale(table.to_numpy(float))
    model = LogisticRegression().fit(features[:15_000], labels[:15_000])
    features, labels, groups = features[15_000:], labels[15_000:], groups[15_000:]
    peer = ThresholdOptimizer(
        estimator=model, constraints=name, prefit=True, predict_method="predict_proba"
    )
    peer.fit(features, labels, sensitive_features=groups)
    chances = peer._pmf_predict(features, sensitive_features=groups)
    options = {"group_rule": "per_group", "randomized": True}
    scores = model.predict_proba(features)[:, 1]
    ours = reached(scores, labels, groups, "accuracy", [f"{name} <= 0.001"], **options)
    assert ours >= chances[np.arange(len(labels)), labels].mean() - 0.001


def test_among_equals_the_threshold_that_gives_most_away_for_free_wins():
    scores, labels = np.arange(6) / 6, [0, 0, 1, 1, 1, 1]
    for metric, constraint in (("fpr", "recall >= 0.25"), ("recall", "fpr <= 1")):
        rule = sparkcm.tune(scores, labels, metric, constraints=[constraint])
        assert rule.predict(scores).tolist() == labels


@pytest.mark.parametrize("randomized", [False, True])
def test_predicting_nothing_meets_no_precision_floor(randomized):
    scores, labels = [0.1, 0.2, 0.8, 0.8, 0.8], [0, 0, 1, 1, 0]
    with pytest.raises(
        sparkcm.InfeasibleError, match=r"attainable precision is 0\.666667"
    ) as caught:
        sparkcm.tune(
            scores, labels, "recall", constraints=["precision >= 0.9"], randomized=randomized
        )
    assert caught.value.closest == pytest.approx(2 / 3)


def test_a_conflict_names_only_the_constraints_that_take_part():
    scores, labels, groups = two_groups(500, 0)
    constraints = ["fpr <= 0.9", "recall >= 0.9", "accuracy >= 0.1", "precision >= 0.9"]
    with pytest.raises(sparkcm.InfeasibleError, match="together") as caught:
        sparkcm.tune(scores, labels, "f1", constraints=constraints)
    assert caught.value.constraints == constraints[1::2]
    best = brute_force(all_cuts(scores, labels, groups), "precision", constraints[1:2])
    assert caught.value.closest == pytest.approx(best)


def test_it_says_when_only_a_mixture_is_feasible():
    options = {"constraints": ["predicted_rate >= 0.2", "predicted_rate <= 0.3"]}
    with pytest.raises(sparkcm.InfeasibleError, match="Only a mixture"):
        sparkcm.tune([0.2, 0.8], [0, 1], "recall", **options)
    assert sparkcm.tune([0.2, 0.8], [0, 1], "recall", randomized=True, **options).randomized


def test_a_constraint_may_be_on_the_costs():
    scores, labels, _ = two_groups(500, 0)
    rule = sparkcm.tune(scores, labels, "recall", constraints=["cost <= 0.2"], costs={0: {1: 4}})
    assert (rule.predict(scores)[labels == 0] == 1).sum() in range(20, 26)


@pytest.mark.parametrize("options", [{"randomized": True}, {"group_rule": "per_group"}])
def test_no_error_is_made_for_nothing(options):
    scores, groups = np.arange(100) / 100, np.arange(100) % 2
    rule = sparkcm.tune(
        scores, scores >= 0.8, "recall", constraints=["fpr <= 0.5"], groups=groups, **options
    )
    assert (rule.predict(scores, 0.5, groups) == (scores >= 0.8)).all()


def test_equalised_odds_over_many_groups_does_as_well_as_a_grid_of_windows():
    random = np.random.default_rng(0)
    groups = random.integers(8, size=4_000)
    scores = random.beta(1 + groups % 3 / 2, 2.5)
    labels = (random.random(4_000) < scores) * 1
    cuts = all_cuts(scores.round(3), labels, groups)
    each, right, best = rates(cuts), np.trace(cuts, 0, 2, 3), 0
    for recall, fpr in np.mgrid[0:0.8:0.02, 0:0.4:0.02].reshape(2, -1).T:
        inside = np.maximum(abs(each["recall"] - recall), abs(each["fpr"] - fpr)) < 0.025
        best = max(best, np.where(inside, right, -np.inf).max(axis=0).sum() / 4_000)
    found = reached(
        scores, labels, groups, "accuracy", ["equalized_odds <= 0.05"], group_rule="per_group"
    )
    assert found >= best - 0.005 > 0.7


def test_a_conflict_is_found_among_many_harmless_constraints():
    scores, labels, _ = two_groups(500, 0)
    conflict = ["precision >= 0.9", "recall >= 0.9"]
    constraints = [*(f"fpr <= 0.9{digit}" for digit in range(10)), *conflict, "npv >= 0.01"]
    with pytest.raises(sparkcm.InfeasibleError) as caught:
        sparkcm.tune(scores, labels, "f1", constraints=constraints)
    assert caught.value.constraints == conflict
