"""The hard cap on the spend."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparkcm
from tests.actions.problems import ACTIONS, COSTS, SPEND, Exact, loans, prices, recount
from tests.loans import loans as applicants

LATER = loans(1, 1_500).assign(branch=lambda rows: rows["id"] % 2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("offers") / "m"
    options = {"actions": ACTIONS, "costs": COSTS, "spend": SPEND, "features": ["p"]}
    sparkcm.train(loans(0, 4_000), "cost", learner="linear", **options).save(folder)
    return folder


def spend(rows, decided):
    return pd.Series(recount(rows, decided["prediction"])[1], rows.index)


@given(st.integers(0, 999), st.floats(0, 1.2), st.sampled_from([None, "day", ["day", "branch"]]))
def test_the_cap_is_never_exceeded_and_little_of_it_is_left(folder, seed, share, per):
    model, rows = sparkcm.load(folder), LATER.sample(200, replace=True, random_state=seed)
    rows = rows.reset_index(drop=True)
    periods = rows.groupby(per or (lambda _: 0)).ngroup()
    wanted = spend(rows, model.decide(rows)).groupby(periods).sum()
    budget = share * wanted.mean()
    spent = spend(rows, model.decide(rows, budget=budget, per=per)).groupby(periods).sum()
    assert (spent <= budget).all()
    assert (spent >= np.minimum(wanted, budget) - rows["loss"].max()).all()


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_the_budget_is_spent_as_a_linear_programme_would(folder, share):
    model = sparkcm.load(folder)
    budget = share * spend(LATER, model.decide(LATER)).sum()
    decided = model.decide(LATER, budget=budget, probabilities=True)
    costs, spends = prices(LATER)
    risk = decided["p_1"]
    if line := json.loads(model.rule.to_json())["pricing"]["calibration"]:
        risk = np.interp(risk, line["scores"], line["chances"])
    losses = np.einsum("rt,rta->ra", np.c_[1 - risk, risk], costs)
    optimum = Exact(LATER).least(losses, [spends - budget / len(LATER)])
    reached = losses[np.arange(len(LATER)), decided["prediction"].map(ACTIONS.index)].mean()
    assert optimum <= reached <= optimum * 1.001


def test_ties_and_copies_fall_alike_however_rows_are_partitioned(spark, folder):
    rows = pd.concat([LATER[:300].assign(p=0.01, margin=90.0, loss=100.0)] * 2, ignore_index=True)
    model = sparkcm.load(folder)
    local = rows.join(model.decide(rows, budget=2_550, per="day"))
    assert spend(local, local).groupby(local["day"]).sum().between(2_450, 2_550).all()
    for parts in (1, 5):
        frame = spark.createDataFrame(rows[::-1]).repartition(parts)
        there = model.setBudget(2_550, "day").transform(frame).toPandas()
        pairs = (sorted(zip(x["id"], x["prediction"], strict=True)) for x in (local, there))
        assert next(pairs) == next(pairs)


@pytest.mark.focused
def test_evaluate_equals_a_recount_of_predict(cli, folder, as_csv, tmp_path):
    rows, flags = as_csv(LATER), ["--budget", 20_000, "--per", "day,branch"]
    outcome = cli("predict", folder, rows, *flags, "--reasons", 1, "--out", tmp_path / "out.csv")
    assert outcome.status == 0, outcome.err
    decided = pd.read_csv(tmp_path / "out.csv")
    costs, spent = map(pd.Series, recount(decided, decided["prediction"]))
    tested = cli("evaluate", folder, rows, *flags, "--json").report["test"]
    by_period = spent.groupby([decided["day"], decided["branch"]]).sum()
    assert by_period.between(17_000, 20_000).all()
    assert [each["spend"] for each in tested["periods"]] == pytest.approx(by_period.tolist())
    assert tested["total"] == pytest.approx(costs.sum())


def test_with_weights_a_periods_spend_is_what_the_cap_counts():
    options = {"spend": {1: "margin"}, "features": ["p"], "weight": "day", "learner": "linear"}
    model = sparkcm.train(loans(0, 3_000), "f1", **options)
    (period,) = model.evaluate(LATER, budget=5_000).to_dict()["test"]["periods"]
    assert 4_850 <= period["spend"] <= 5_000


def test_a_predicted_class_may_spend():
    rows = loans(0, 3_000)
    model = sparkcm.train(rows, "f1", spend={1: "margin"}, features=["p"], learner="linear")
    chosen = model.decide(LATER, budget=5_000)["prediction"] == 1
    assert 4_850 <= LATER["margin"][chosen].sum() <= 5_000


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": -1}, "budget"),
        ({"budget": 9, "limit": 9}, "limit"),
        ({"budget": 9, "per": "x"}, "'x'"),
    ],
)
def test_a_mistake_is_named(folder, options, cause):
    with pytest.raises(sparkcm.SparkcmError, match=cause):
        sparkcm.load(folder).decide(LATER, **options)


def test_a_model_without_spend_has_no_budget(lender, local_cli, as_csv, tmp_path):
    flags = "--budget", 5, "--out", tmp_path / "out.csv"
    assert "--spend" in local_cli("predict", lender, as_csv(applicants(50)), *flags).err
