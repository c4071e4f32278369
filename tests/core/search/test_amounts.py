"""Costs from columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.special import expit, logit

import sparkcm
from tests.priced_loans import COSTS, expected_costs, loans, row_costs
from tests.problems import calibrated

ROWS, FRESH = loans(20_000, 0), loans(100_000, 1)


def tuned(rows=ROWS, metric="cost", scores=None, **options):
    scores = rows["score"] if scores is None else scores
    return sparkcm.tune(scores, rows["label"], metric, costs=COSTS, columns=rows, **options)


def fresh_cost(decisions):
    """Expected, so that the labels' noise is out of it."""
    return expected_costs(FRESH)[np.arange(len(FRESH)), decisions].mean()


@pytest.mark.parametrize(("slope", "shift"), [(1, 0), (1, 2.5), (4, 0), (0.3, -1)])
def test_the_rule_is_near_that_of_bayes_however_the_scores_are_distorted(slope, shift):
    seen, fresh = (expit(slope * logit(rows["score"]) + shift) for rows in (ROWS, FRESH))
    decisions = tuned(scores=seen).predict(fresh, columns=FRESH)
    assert fresh_cost(decisions) < 1.01 * expected_costs(FRESH).min(axis=1).mean()


def test_one_cut_is_kept_where_the_amounts_mislead():
    """Small loans default here, so the score's chance is wrong once the amount is known."""
    rows = ROWS.assign(line=np.where(ROWS["label"] == 1, 100, ROWS["line"] * 5))
    spent = row_costs(rows, tuned(rows).predict(rows["score"], columns=rows)).mean()
    cuts = np.quantile(rows["score"], np.linspace(0, 1, 200))
    assert spent <= 1.001 * min(row_costs(rows, 1 * (rows["score"] >= x)).mean() for x in cuts)


def test_the_report_has_the_total_and_the_savings():
    rule = tuned()
    spent = row_costs(ROWS, rule.predict(ROWS["score"], columns=ROWS))
    constant = min(row_costs(ROWS, each).sum() for each in (0, 1))
    part = rule.report.to_dict()["tuning"]
    assert part["value"] == pytest.approx(spent.mean())
    assert part["total"] == pytest.approx(spent.sum())
    assert part["savings"] == pytest.approx(1 - spent.sum() / constant)
    width = 2 * 1.96 * spent.std() * len(spent) ** 0.5
    assert np.diff(part["total_interval"])[0] == pytest.approx(width, rel=0.25)
    assert rule.report.metrics()["tuning_savings"] == part["savings"]
    assert f"{spent.sum():,.0f}" in str(rule.report)


def test_constrained_cost_is_near_a_linear_programme_that_knows_each_chance():
    rule = tuned(constraints=["predicted_rate <= 0.1"])
    refused = rule.predict(FRESH["score"], columns=FRESH)
    assert rule.predict(ROWS["score"], columns=ROWS).mean() <= 0.1
    assert refused.mean() > 0.09
    approve, refuse = expected_costs(FRESH)[:5_000].T
    best = linprog(refuse - approve, [np.ones(5_000)], [refused[:5_000].sum()], bounds=(0, 1))
    ours = np.where(refused[:5_000], refuse, approve).sum()
    assert ours < 1.01 * (best.fun + approve.sum())


def test_cost_can_be_a_constraint():
    least = tuned().report.metrics()["tuning_value"]
    rule = tuned(metric="f1", constraints=[f"cost <= {1.1 * least}"])
    decisions = rule.predict(ROWS["score"], columns=ROWS)
    assert row_costs(ROWS, decisions).mean() <= 1.1 * least + 1e-9
    cheapest = tuned().predict(ROWS["score"], columns=ROWS)
    f1, before = (
        2 * (each @ ROWS["label"]) / (each.sum() + ROWS["label"].sum())
        for each in (decisions, cheapest)
    )
    assert f1 > before + 0.02


@pytest.mark.parametrize("group_rule", ["shared", "per_group"])
def test_amounts_go_with_a_gap_between_groups(group_rule):
    rows = ROWS.assign(line=ROWS["line"] * np.where(ROWS["region"] == "north", 3, 1))
    options = {"groups": rows["region"], "group_rule": group_rule}
    rule = tuned(rows, constraints=["demographic_parity <= 0.05"], **options)
    decisions = rule.predict(rows["score"], groups=rows["region"], columns=rows)
    assert np.ptp(pd.Series(decisions).groupby(rows["region"]).mean()) <= 0.05 + 1e-9
    assert row_costs(rows, decisions).sum() < 0.7 * min(row_costs(rows, x).sum() for x in (0, 1))


def test_many_classes_and_utility():
    scores, labels = calibrated(20_000, 3, 0)
    value = np.random.default_rng(1).lognormal(0, 1, len(labels))
    gains = {0: {0: 1}, 1: {1: "2 * value", 0: -1}, 2: {2: "5 * value", 1: "-value"}}
    rule = sparkcm.tune(scores, labels, "utility", costs=gains, columns={"value": value})
    table = np.zeros((len(labels), 3, 3))
    table[:, 0, 0], table[:, 1, 0] = 1, -1
    table[:, 1, 1], table[:, 2, 2], table[:, 2, 1] = 2 * value, 5 * value, -value
    expected, rows = np.einsum("ri,rij->rj", scores, table), np.arange(len(labels))
    decisions = rule.predict(scores, columns={"value": value})
    assert expected[rows, decisions].mean() > 0.995 * expected.max(axis=1).mean()
    total = rule.report.to_dict()["tuning"]["total"]
    assert total == pytest.approx(table[rows, labels, decisions].sum())


@pytest.mark.parametrize("bad", [np.nan, np.inf, "much", None])
def test_a_bad_amount_is_an_invalid_row(bad):
    rows = ROWS[:500].astype({"line": object})
    rows.loc[3, "line"] = bad
    with pytest.raises(sparkcm.SparkcmError, match=r"amount.* 1 row"):
        tuned(rows)
    skipped = tuned(rows, handle_invalid="skip")
    assert skipped.to_json() == tuned(ROWS[:500].drop(3)).to_json()


@pytest.mark.parametrize("amount", ["line * margin", "line +", "__import__('os').getpid()", ""])
def test_an_amount_is_only_ever_a_sum_of_terms(amount):
    with pytest.raises(sparkcm.SparkcmError, match=r"amount|column"):
        sparkcm.tune(
            ROWS["score"], ROWS["label"], "cost", costs={1: {0: amount}, 0: {1: 1}}, columns=ROWS
        )


def test_a_rule_with_amounts_asks_for_them():
    with pytest.raises(sparkcm.SparkcmError, match="columns"):
        tuned(ROWS[:500]).predict([0.2])


def test_net_benefit_has_a_decision_curve():
    rule = sparkcm.tune(ROWS["score"], ROWS["label"], "net_benefit(threshold=0.2)")
    assert rule.threshold == pytest.approx(0.2, abs=0.05)
    curve = pd.DataFrame(rule.report.to_dict()["tuning"]["decision_curve"])
    odds, sick = curve["threshold"] / (1 - curve["threshold"]), ROWS["label"].to_numpy()
    np.testing.assert_allclose(curve["all"], sick.mean() - (1 - sick.mean()) * odds)
    treated = ROWS["score"].to_numpy() >= curve["threshold"].to_numpy()[:, None]
    wanted = (treated @ sick - treated @ (1 - sick) * odds) / len(sick)
    np.testing.assert_allclose(curve["scores"], wanted, atol=0.002)
    assert "The decision curve" in rule.report.to_html()
