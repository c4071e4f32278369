"""Named actions, spend and bounds within groups, recounted from `predict` and from the SQL."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from chispa import assert_column_equality
from pyspark.ml import Pipeline, PipelineModel

import sparkcm
from tests.actions.problems import ACTIONS, COSTS, FLAGS, SPEND, loans, prices, recount

ROWS, LATER = loans(0, 4_000), loans(1, 3_000)
BOUNDS = ["rate(action=refuse) <= 20%", "share(class=1, action=approve) <= 7%"]
OFFERS = {"actions": ACTIONS, "costs": COSTS, "constraints": BOUNDS}
FLOORS = ["recall(group=*) >= 0.8", "review_rate(group=*) <= 5%"]


def tuned(rows=ROWS, **options):
    return sparkcm.tune(rows["p"], rows["label"], "cost", columns=rows, **OFFERS | options)


def bounded(constraints):
    return [part for each in constraints for part in ("--constraint", each)]


def values(part):
    return [each["value"] for each in part["constraints"]]


def by_sql(cli, model, rows):
    sql = cli("export", model, "--format", "sql", "--output", "decision").out
    return duckdb.from_df(rows).project(f"{sql} AS decision").df()["decision"]


@pytest.mark.focused
@pytest.mark.parametrize("review", [[], ["review_rate <= 4%"]], ids=["alone", "with review"])
def test_the_report_equals_a_recount_of_predict_and_of_the_sql(cli, as_csv, tmp_path, review):
    model, out, later = tmp_path / "m", tmp_path / "out.csv", as_csv(LATER, "later.csv")
    flags = [*FLAGS, *bounded([*BOUNDS, "spend <= 400", *review]), "--test", later, "--json"]
    flags += ["--review-cost", 3] if review else []
    report = cli("tune", as_csv(ROWS), "--scores", "p", *flags, "--out", model).report
    assert cli("predict", model, later, "--out", out).status == 0
    decided = pd.read_csv(out).sort_values("id", ignore_index=True)
    decisions = decided["prediction"].mask(decided["review"], "review") if review else None
    decisions = decided["prediction"] if decisions is None else decisions
    assert decisions.tolist() == by_sql(cli, model, LATER).tolist()

    costs, spend = recount(LATER, decisions, fee=3)
    expected = [(decisions == "refuse").mean(), LATER["label"][decisions == "approve"].mean()]
    expected += [spend.mean(), *((decisions == "review").mean() for _ in review)]
    assert report["actions"] == ACTIONS
    assert report["test"]["total"] == pytest.approx(costs.sum())
    assert values(report["test"]) == pytest.approx(expected)
    assert (
        report["test"]["confusion"]
        == pd.crosstab(LATER["label"], decisions)[ACTIONS].values.tolist()
    )
    assert all(each["met"] for each in report["tuning"]["constraints"])

    watched = cli("monitor", model, later, "--by", "day", "--json").report
    for period in watched["periods"]:
        inside = LATER["day"] == int(period["period"])
        assert period["value"] == pytest.approx(costs[inside].mean())
        assert period["constraints"][2]["value"] == pytest.approx(spend[inside].mean())


@pytest.mark.focused
def test_bounds_in_each_group_equal_a_recount(cli, as_csv, tmp_path):
    model, out, rows = tmp_path / "m", tmp_path / "out.csv", as_csv(ROWS)
    flags = ["--metric", "cost", "--cost", 1, 0, "loss", "--cost", 0, 1, "margin", *bounded(FLOORS)]
    flags += ["--group", "segment", "--group-rule", "per_group", "--review-cost", 3, "--json"]
    report = cli("tune", rows, "--scores", "p", "--test-fraction", 0, *flags, "--out", model).report
    assert cli("predict", model, rows, "--out", out).status == 0
    decided = pd.read_csv(out).sort_values("id", ignore_index=True)
    caught = (decided["prediction"] == 1) | decided["review"]
    recalls = caught[ROWS["label"] == 1].groupby(ROWS["segment"]).mean()
    reviews = decided["review"].groupby(ROWS["segment"]).mean()
    assert recalls.min() >= 0.8
    assert reviews.max() <= 0.05
    assert values(report["tuning"]) == pytest.approx([*recalls, *reviews])
    decisions = decided["prediction"].astype(str).mask(decided["review"], "review")
    assert decisions.tolist() == by_sql(cli, model, ROWS).tolist()


def test_without_bounds_each_row_gets_the_action_of_least_expected_cost():
    rows = loans(2, 40_000)
    expected = np.einsum("rt,rta->ra", np.c_[1 - rows["p"], rows["p"]], prices(rows)[0])
    costs = {0: COSTS[0] | {"small": "0.3 * margin"}, 1: COSTS[1]}
    expected[:, 1] -= 0.1 * rows["margin"] * (1 - rows["p"])
    decided = tuned(rows, costs=costs, constraints=None).predict(rows["p"], columns=rows)
    assert set(decided) == set(ACTIONS)
    assert (decided == np.take(ACTIONS, expected.argmin(axis=1))).mean() > 0.98


def test_three_classes_take_two_actions():
    random = np.random.default_rng(0)
    scores = random.dirichlet([2, 1, 1], 20_000)
    labels = (random.random((20_000, 1)) > scores.cumsum(axis=1)).sum(axis=1)
    costs = {0: {"treat": 2}, 1: {"wait": 1}, 2: {"wait": 9}}
    options = {"actions": ["wait", "treat"], "costs": costs}
    rule = sparkcm.tune(
        scores, labels, "cost", constraints=["rate(action=treat) <= 30%"], **options
    )
    gains = scores @ [-2, 1, 9]
    assert ((rule.predict(scores) == "treat") == (gains > np.quantile(gains, 0.7))).mean() > 0.97
    assert sparkcm.Rule.from_json(rule.to_json()) == rule


def test_the_stages_take_actions_and_a_budget_and_are_saved(spark, tmp_path):
    options = {"actions": ACTIONS, "costs": COSTS, "spend": SPEND, "constraints": BOUNDS}
    tuner = sparkcm.DecisionTuner(metric="cost", probabilityCol="p", **options)
    Pipeline(stages=[tuner]).fit(spark.createDataFrame(ROWS)).save(str(tmp_path / "saved"))
    (stage,) = PipelineModel.load(str(tmp_path / "saved")).stages
    later = LATER.assign(expected=stage.rule.predict(LATER["p"], columns=LATER))
    decided = stage.transform(spark.createDataFrame(later))
    assert_column_equality(decided, "prediction", "expected")
    capped = stage.setBudget(100_000).transform(spark.createDataFrame(LATER)).toPandas()
    assert 98_000 < recount(capped, capped["prediction"])[1].sum() <= 100_000


def test_the_scikit_learn_class_predicts_the_actions():
    pytest.importorskip("sklearn", "1.6")
    from sklearn.linear_model import LogisticRegression

    from sparkcm.sklearn import TunedDecisionClassifier

    costs = {0: {"refuse": 100, "small": 30}, 1: {"approve": 600, "small": 240}}
    model = TunedDecisionClassifier(
        LogisticRegression(), metric="cost", actions=ACTIONS, costs=costs
    )
    assert set(model.fit(ROWS[["p"]], ROWS["label"]).predict(LATER[["p"]])) == set(ACTIONS)


def test_a_job_file_names_actions_and_spend(local_cli, as_csv, tmp_path):
    (tmp_path / "costs.csv").write_text("true,predicted,cost\n0,refuse,margin\n1,approve,loss\n")
    lines = ['actions = ["approve", "refuse"]', 'spend = {approve = "loss"}', 'metric = "cost"']
    (tmp_path / "job.toml").write_text("\n".join([*lines, 'constraints = ["spend <= 99"]']))
    flags = "--config", tmp_path / "job.toml", "--costs", tmp_path / "costs.csv", "--scores", "p"
    report = local_cli("tune", as_csv(ROWS), *flags, "--json", "--out", tmp_path / "m").report
    assert 90 < values(report["tuning"])[0] <= 99


def test_a_baseline_column_may_name_actions_and_review(local_cli, as_csv, tmp_path):
    today = pd.cut(
        LATER["p"], [0, 0.1, 0.2, 0.25, 1], labels=["approve", "small", "review", "refuse"]
    )
    flags = [*FLAGS, "--scores", "p", "--review-cost", 30, "--out", tmp_path / "m"]
    assert local_cli("tune", as_csv(ROWS), *flags).status == 0
    later = as_csv(LATER.assign(today=today), "later.csv")
    report = local_cli("evaluate", tmp_path / "m", later, "--baseline", "today", "--json").report
    assert report["test"]["baseline"] == pytest.approx(recount(LATER, today, fee=30)[0].mean())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"costs": {0: COSTS[0], 1: {"approve": "loss"}}}, r"(?s)(?=.*small)(?=.*refuse).*1"),
        ({"costs": {0: COSTS[0] | {"smal": 1}, 1: COSTS[1]}}, "smal'"),
        ({"actions": [*ACTIONS, "wait"]}, "wait"),
        ({"actions": [*ACTIONS, "review"]}, "review"),
        ({"actions": ["approve", "approve"]}, "approve"),
        ({"constraints": ["rate(action=deny) <= 1%"]}, "deny"),
        ({"constraints": ["recall >= 0.5"]}, "recall"),
        ({"constraints": ["spend <= 5"]}, "--spend"),
        ({"constraints": ["rate(action=refuse, group=*) <= 1%"]}, "group"),
        ({"spend": {"big": 1}}, "big"),
        ({"spend": {"review": 1}}, "nothing turns on"),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(sparkcm.SparkcmError, match=cause):
        tuned(ROWS[:500], **options)


def test_a_priced_rule_prints_as_its_policy():
    rows = loans(3, 30_000)
    text = str(
        tuned(rows, actions=None, constraints=None, costs={0: {1: "margin"}, 1: {0: "loss"}})
    )
    assert "when p is above margin / (margin + loss)" in text


def test_the_printed_cut_offs_give_the_decisions_from_the_calibrated_probability():
    rows = loans(4, 12_000).assign(p=lambda x: x["p"] ** 2)
    options = {"costs": {0: {1: "margin"}, 1: {0: "loss"}}, "review_cost": 3, "features": ["p"]}
    bounds = ["review_rate <= 5%", "recall >= 0.9"]
    model = sparkcm.train(rows, "cost", constraints=bounds, learner="linear", **options)
    decided, text = model.decide(rows, probabilities=True), str(model.rule)
    formulas = re.search(
        r"0 when p is above (.*)\.\nReview when p is above (.*) and below (.*)\.", text
    )
    cut, low, high = (rows.eval(x.replace("×", "*").replace("−", "-")) for x in formulas.groups())
    p = decided["calibrated_p_1"]
    assert ((p > cut) == decided["prediction"]).mean() > 0.999
    assert (p.between(low, high) == decided["review"]).mean() > 0.999


def test_a_gap_that_only_one_action_for_all_can_close_is_warned_of():
    rule_options = {"groups": ROWS["segment"], "group_rule": "shared"}
    rule = tuned(constraints=["gap(rate(action=approve)) <= 0.1%"], **rule_options)
    shares = pd.Series(rule.predict(ROWS["p"], columns=ROWS)).eq("approve").mean()
    assert min(shares, 1 - shares) < 0.02
    assert "bound" in " ".join(x["message"] for x in rule.report.to_dict()["warnings"])


@pytest.mark.slow
def test_the_intervals_of_rates_shares_and_spend_cover():
    rule_rows, fresh = loans(0, 3_000), loans(1, 400_000)
    options = {"spend": SPEND, "constraints": [*BOUNDS, "spend <= 400"], "features": ["p"]}
    model = sparkcm.train(rule_rows, "cost", learner="linear", **OFFERS | options)
    truth = values(model.evaluate(fresh).to_dict()["test"])
    covered = []
    for seed in range(2, 152):
        found = model.evaluate(loans(seed, 1_000)).to_dict()["test"]["constraints"]
        pairs = zip((each["interval"] for each in found), truth, strict=True)
        covered.append([low <= value <= high for (low, high), value in pairs])
    assert (np.mean(covered, axis=0) > 0.9).all()


@pytest.mark.parametrize("accuracy", [1, 0.8])
def test_what_review_is_worth_equals_a_recount(accuracy):
    options = {"costs": {0: {1: "margin"}, 1: {0: "loss"}}, "actions": None, "review_cost": 3}
    rule = tuned(constraints=["review_rate <= 10%"], review_accuracy=accuracy, **options)
    decided, part = rule.decide(ROWS["p"], columns=ROWS), rule.report.to_dict()["tuning"]
    stakes = ROWS["loss"].where(ROWS["label"] == 1, ROWS["margin"])
    automatic, sent = stakes * (decided["prediction"] != ROWS["label"]), decided["review"]
    assert part["total"] == pytest.approx(automatic.mask(sent, 3 + (1 - accuracy) * stakes).sum())
    assert part["review"]["total_without"] == pytest.approx(automatic.sum())
    even = 1 - (automatic[sent] - 3).sum() / stakes[sent].sum()
    assert part["review"]["break_even_accuracy"] == pytest.approx(even, abs=2e-3)
    assert part["review"]["one_more"] == pytest.approx(decided["gain"][~sent].max(), rel=0.05)
