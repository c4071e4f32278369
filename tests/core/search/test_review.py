"""Review as an action."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.metrics import f1_score

import sparkcm
from tests.priced_loans import COSTS, expected_costs, loans, row_costs
from tests.problems import calibrated

ROWS = loans(20_000, 0)
FLAT = {1: {0: 5}, 0: {1: 1}}


def outcome(labels, refused, reviewed, accuracy=1.0):
    """The final matrix."""
    positive = np.where(reviewed, np.where(labels == 1, accuracy, 1 - accuracy), refused)
    truth = np.eye(2)[labels]
    return np.c_[truth.T @ (1 - positive), truth.T @ positive]


MERITS = {
    "f1": lambda c, _: 2 * c[1, 1] / (2 * c[1, 1] + c[0, 1] + c[1, 0]),
    "gmean": lambda c, _: np.sqrt(np.prod(np.diag(c) / c.sum(axis=1))),
    "cost": lambda c, reviewed: -(5 * c[1, 0] + c[0, 1] + 0.3 * reviewed.sum()) / c.sum(),
}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 10_000),
    st.sampled_from(list(MERITS)),
    st.sampled_from([0.05, 0.2, 0.5]),
    st.sampled_from([1.0, 0.9]),
)
def test_the_band_is_the_best_of_all_pairs_of_cuts(seed, metric, capacity, accuracy):
    rows = loans(60, seed)
    scores, labels = rows["score"].round(2).to_numpy(), rows["label"].to_numpy().copy()
    labels[[scores.argmin(), scores.argmax()]] = 0, 1

    def merit(refused, reviewed):
        return MERITS[metric](outcome(labels, refused, reviewed, accuracy), reviewed)

    pairs = combinations_with_replacement([*np.unique(scores), 2], 2)
    rules = [(scores >= high, (scores >= low) & (scores < high)) for low, high in pairs]
    best = max(merit(*each) for each in rules if each[1].mean() <= capacity)
    money = {"costs": FLAT, "review_cost": 0.3} if metric == "cost" else {}
    cap = [f"review_rate <= {capacity}"]
    rule = sparkcm.tune(scores, labels, metric, constraints=cap, review_accuracy=accuracy, **money)
    decided = rule.decide(scores)
    assert decided["review"].mean() <= capacity
    assert merit(decided["prediction"], decided["review"]) == pytest.approx(best)


def test_a_band_reads_as_people_say_it():
    labels = np.array(["approve", "refuse"])[ROWS["label"]]
    options = {"constraints": ["review_rate <= 10%"], "positive_label": "refuse"}
    rule = sparkcm.tune(ROWS["score"], labels, "f1", **options)
    said = str(rule).lower()
    assert said.index("approve") < said.index("review") < said.index("refuse")


def priced(capacity, **options):
    options |= {"constraints": [f"review_rate <= {capacity}"], "review_cost": 2}
    return sparkcm.tune(ROWS["score"], ROWS["label"], "cost", costs=COSTS, columns=ROWS, **options)


@pytest.mark.slow
def test_the_least_loss_is_near_a_linear_programme_that_knows_each_chance():
    decided = priced(0.03).decide(ROWS["score"], columns=ROWS)
    assert 0.029 < decided["review"].mean() <= 0.03
    expected = expected_costs(ROWS)
    automatic = expected.min(axis=1)
    best = linprog(2 - automatic, [np.ones(len(ROWS))], [0.03 * len(ROWS)], bounds=(0, 1))
    ours = np.where(decided["review"], 2, expected[np.arange(len(ROWS)), decided["prediction"]])
    assert ours.sum() < 1.005 * (best.fun + automatic.sum())
    assert decided["gain"][decided["review"]].min() >= decided["gain"][~decided["review"]].max()


def test_the_report_counts_the_reviewed_apart_and_prices_more_capacity():
    rule = priced(0.03)
    decided, part = rule.decide(ROWS["score"], columns=ROWS), rule.report.to_dict()["tuning"]
    reviewed = decided["review"]
    assert part["reviewed"] == np.bincount(ROWS["label"][reviewed]).tolist()
    assert np.sum(part["confusion"]) == (~reviewed).sum()
    assert part["total"] == pytest.approx(row_costs(ROWS, decided["prediction"], reviewed, 2).sum())
    ranks = decided["gain"].rank(ascending=False, pct=True)
    for point in part["capacity"]:
        spent = row_costs(ROWS, decided["prediction"], ranks <= point["review_rate"], 2)
        assert point["value"] == pytest.approx(spent.mean(), rel=0.01)
    assert "by the share that is reviewed" in rule.report.to_html()
    assert "Other review capacities" in str(rule.report)


def test_with_a_price_and_no_capacity_it_is_chows_rule():
    scores, labels = calibrated(30_000, 4, 0)
    costs = {i: {j: 1 for j in range(4) if j != i} for i in range(4)}
    decided = sparkcm.tune(scores, labels, "cost", costs=costs, review_cost=0.3).decide(scores)
    assert (decided["review"] == (scores.max(axis=1) < 0.7)).mean() > 0.97


def test_macro_f1_with_review_beats_reviewing_the_least_sure():
    scores, labels = calibrated(10_000, 5, 0)
    rule = sparkcm.tune(scores, labels, "macro_f1", constraints=["review_rate <= 5%"])
    decided = rule.decide(scores)
    ours = f1_score(
        labels, np.where(decided["review"], labels, decided["prediction"]), average="macro"
    )
    unsure = scores.max(axis=1) < np.quantile(scores.max(axis=1), 0.05)
    assert decided["review"].mean() <= 0.05
    assert ours == pytest.approx(rule.report.metrics()["tuning_value"])
    assert ours > f1_score(labels, np.where(unsure, labels, scores.argmax(axis=1)), average="macro")


@pytest.mark.parametrize("classes", [2, 4])
def test_the_least_review_keeps_each_automatic_precision_on_new_rows(classes):
    fresh, truth = calibrated(200_000, classes, 99, spread=3)
    floors, held, rates = ["precision(class=*, automatic=true) >= 0.9"], [], []
    for seed in range(20):
        seen = calibrated(4_000, classes, seed, spread=3)
        rule = sparkcm.tune(*seen, "review_rate", constraints=floors, confidence=0.95)
        decided = rule.decide(fresh)
        kept = decided[~decided["review"]]
        right = kept["prediction"] == truth[kept.index]
        held.append(right.groupby(kept["prediction"]).mean().min() >= 0.9)
        rates.append(decided["review"].mean())
    assert sum(held) >= 18
    assert np.mean(rates) < (fresh.max(axis=1) < 0.85).mean()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"review_cost": 2}, "Nothing limits review"),
        ({"review_accuracy": 0.9}, "nothing turns review on"),
        ({"constraints": ["review_rate <= 3%"], "review_accuracy": 90}, "at most 1"),
        ({"constraints": ["review_rate <= 3%"], "solver": "bisection"}, "Use 'auto'"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        sparkcm.tune(ROWS["score"], ROWS["label"], "f1", **options)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("amounts", [False, True])
def test_bounds_that_no_rule_meets_are_refused(classes, amounts):
    scores, labels = calibrated(2_000, classes, 0)
    cost = "line" if amounts else 3
    costs = {i: {j: cost for j in range(classes) if j != i} for i in range(classes)}
    options = {"costs": costs, "columns": ROWS[:2_000] if amounts else None}
    with pytest.raises(sparkcm.InfeasibleError, match="accuracy"):
        sparkcm.tune(
            scores, labels, "cost", constraints=["review_rate <= 1%", "accuracy >= 0.99"], **options
        )
