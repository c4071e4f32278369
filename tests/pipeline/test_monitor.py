import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score

import sparkcm
from sparkcm.cli.main import main
from sparkcm.core.reports.moved_priors import shifted
from tests.loans import AXES, OPTIONS, loans, teams
from tests.test_saved import SAVED


def tuned(rows, folder, *flags):
    rows.to_parquet(folder / "tuning.parquet")
    flags = "--engine", "local", "--out", str(folder / "model"), *flags
    assert main(["tune", str(folder / "tuning.parquet"), *flags]) == 0
    return sparkcm.load(folder / "model")


def periods_of(model, rows, by=None, every=None):
    return model.monitor(rows, by=by, every=every).to_dict()["periods"]


def codes(period):
    return [each["code"] for each in period["warnings"]]


def test_each_period_has_its_rates_its_estimate_and_what_its_labels_show(cli, lender, as_csv):
    rows, model = loans(6_000, seed=1), sparkcm.load(lender)
    rows["at"] = ["2025-01-31T23:30:00-02:00", "2025-01-15", "2025-03-01 08:00"] * 2_000
    rows["decided"] = model.predict(rows)
    given = rows.assign(label=rows.label.where(rows.index % 6 < 2))
    flags = "--by", "at", "--every", "month", "--json"
    periods = cli("monitor", lender, as_csv(given), *flags).report["periods"]
    assert [(x["period"], x["rows"], x["labelled_rows"]) for x in periods] == [
        ("2025-01", 2_000, 1_000),
        ("2025-02", 2_000, 1_000),
        ("2025-03", 2_000, 0),
    ]
    for period, start in zip(periods, (1, 0, 2), strict=True):
        own, (constraint,) = rows[start::3], period["constraints"]
        assert period["predicted_rate"] == pytest.approx(
            dict(own.decided.value_counts(normalize=True))
        )
        low, high = period["estimate_interval"]
        assert low < f1_score(own.label, own.decided, pos_label="bad") < high < low + 0.15
        if period["labelled_rows"]:
            pair = own.label[::2], own.decided[::2]
            assert period["value"] == pytest.approx(f1_score(*pair, pos_label="bad"))
            assert constraint["value"] == pytest.approx(precision_score(*pair, pos_label="bad"))
        else:
            assert (period["value"], constraint["value"]) == (None, None)
        assert period["warnings"] == []
    blind = periods_of(model, rows.drop(columns="label"), "at", "month")
    assert [x["estimate"] for x in blind] == pytest.approx([x["estimate"] for x in periods])


@pytest.mark.parametrize("size", [2_000, 30_000])
def test_the_estimate_follows_the_mix_of_rows_through_scores_that_are_no_probabilities(
    size, tmp_path
):
    def scored(rows, seed, centre):
        random = np.random.default_rng(seed)
        margins = random.normal(centre, 1.5, rows)
        return pd.DataFrame({"s": 600 + 40 * margins, "label": random.logistic(margins) > 0})

    model = tuned(scored(size, 0, -1), tmp_path, "--scores", "s", "--metric", "f1")
    centres = np.repeat(np.linspace(-2, 0.5, 60), 1_000)
    rows = scored(len(centres), 1, centres).assign(run=np.arange(len(centres)) // 1_000)
    periods = periods_of(model, rows, "run")
    estimates, values = (np.array([x[key] for x in periods]) for key in ("estimate", "value"))
    assert np.ptp(values) > 0.25
    assert np.abs(estimates - values).mean() < 0.025
    low, high = np.transpose([x["estimate_interval"] for x in periods])
    assert np.mean((low <= values) & (values <= high)) >= 0.88


def test_many_classes_are_calibrated_and_moved_priors_are_found(tmp_path):
    def overconfident(rows):
        scores = rows.filter(like="p_") ** 2 * [1, 2, 4, 8]
        return scores.div(scores.sum(axis=1), axis=0).assign(label=rows.label)

    flags = "--scores", "p_a,p_b,p_c,p_d", "--metric", "macro_f1"
    model = tuned(overconfident(teams(10_000)), tmp_path, *flags)
    (same,) = periods_of(model, overconfident(teams(20_000, seed=1)))
    assert same["estimate"] == pytest.approx(same["value"], abs=0.015)
    assert same["warnings"] == []
    later = overconfident(teams(20_000, 2, (0.2, 0.3, 0.15, 0.35)))
    (moved,) = periods_of(model, later)
    assert codes(moved) == ["decision_rates", "priors_moved", "estimate_off"]
    assert f"to {(later.label == 'd').mean():.1%}" in moved["warnings"][1]["message"]
    message = periods_of(model, later.drop(columns="label"))[0]["warnings"][1]["message"]
    assert float(re.search(r"'d' from [\d.]+% to ([\d.]+)%", message)[1]) == pytest.approx(
        35, abs=3
    )
    assert float(re.search(r"about (0\.\d+)", message)[1]) == pytest.approx(
        moved["value"], abs=0.015
    )


def test_labels_that_show_the_usual_priors_overrule_scores_that_suggest_others(lender):
    rows, model = loans(6_000, seed=1), sparkcm.load(lender)
    labels = rows.pop("label")
    riskiest = rows[model.predict(rows) == "bad"]
    assert "priors_moved" in codes(periods_of(model, riskiest)[0])
    labelled = riskiest.assign(label=labels[: len(riskiest)].to_numpy())
    assert "priors_moved" not in codes(periods_of(model, labelled)[0])


def test_em_recovers_the_counts_after_a_pure_shift_of_priors():
    likelihoods, before, after = (
        np.array([[0.7, 0.1], [0.2, 0.3], [0.1, 0.6]]),
        [0.9, 0.1],
        [0.6, 0.4],
    )
    chances = likelihoods * before / (likelihoods @ before)[:, None]
    expected = chances * (likelihoods @ after)[:, None]
    assert shifted(expected, np.array(before)) == pytest.approx(likelihoods * after, abs=1e-4)


def test_a_broken_input_is_laid_to_its_own_period(lender):
    rows = loans(3_000, seed=1).assign(year=[2023, 2024, 2025] * 1_000)
    rows.loc[rows.year == 2024, "age"] *= 12
    periods = periods_of(sparkcm.load(lender), rows, "year")
    assert [(x["period"], codes(x)[:1]) for x in periods] == [
        (2023, []),
        (2024, ["out_of_range"]),
        (2025, []),
    ]


def test_status_4_is_for_a_clear_miss_in_the_latest_period(local_cli, lender, as_csv):
    good, bad = loans(2_000, seed=1), loans(2_000, seed=2)
    bad["label"] = np.random.default_rng(0).permutation(bad.label)

    def outcome(*parts):
        rows = pd.concat([each.assign(run=f"run {9 + at}") for at, each in enumerate(parts)])
        return local_cli(
            "monitor", lender, as_csv(rows), "--by", "run", "--require-constraints", "--json"
        )

    assert outcome(bad, good).status == 0
    assert outcome(good, bad[:8]).status == 0
    missed = outcome(good, bad)
    assert (missed.status, len(json.loads(missed.out)["periods"])) == (4, 2)
    assert "(run 10) clearly misses 'precision >= 0.5'" in missed.err
    flags = SAVED / "dense-2", SAVED / "rows.csv", "--require-constraints"
    assert "tuned with --constraint" in local_cli("monitor", *flags).err


def test_groups_weights_and_labels_that_come_for_one_decision_only():
    def with_roles(rows):
        return rows.assign(sex=np.where(rows.noise > 0, "f", "m"), w=1 + rows.index % 3)

    bounds = ["demographic_parity <= 0.1", "predicted_rate >= 0.2"]
    options = {"group": "sex", "group_rule": "shared", "weight": "w", "constraints": bounds}
    model = sparkcm.train(with_roles(loans(4_000)), "f1", **options, **OPTIONS)
    rows = with_roles(loans(4_000, seed=1))
    rows["debt"] += 1.0 * (rows.sex == "m")
    refused = model.predict(rows) == "bad"
    (period,) = periods_of(model, rows.assign(label=rows.label.mask(refused)))
    rates = [np.average(refused[rows.sex == x], weights=rows.w[rows.sex == x]) for x in "fm"]
    overall = pytest.approx(np.average(refused, weights=rows.w))
    parity, rate = period["constraints"]
    assert (parity["estimate"], parity["clearly_missed"]) == (pytest.approx(np.ptp(rates)), True)
    assert (rate["value"], rate["met"], rate["judged_by"]) == (overall, True, "decisions")
    assert "uneven_labels" in codes(period)
    assert "Weighted by column 'w'" in str(model.monitor(rows))
    assert codes(model.monitor(rows.drop(columns="w")).to_dict()) == ["no_weights"]


@pytest.mark.parametrize(
    ("cells", "every", "expected"),
    [
        (["10", "9", "09.0"], None, [9, 10]),
        (["13/01/2025", "01/02/2025"], None, ["13/01/2025", "01/02/2025"]),
        (["2024-12-29", "2024-12-30", "2025-01-05"], "week", ["2024-12-23", "2024-12-30"]),
        (pd.to_datetime(["2025-01-01 09:00", "2025-01-01 10:00"]).tolist(), None, ["2025-01-01"]),
        ([pd.Timestamp("2025-01-01 00:30", tz="Europe/Paris")], "day", ["2024-12-31"]),
        ([True, False], None, ["false", "true"]),
    ],
)
def test_periods_come_in_order(lender, cells, every, expected):
    periods = periods_of(sparkcm.load(lender), loans(len(cells)).assign(t=cells), "t", every)
    assert [each["period"] for each in periods] == expected


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"t": [1, None]}, {"by": "t"}, "period is missing in 1 row of column 't'"),
        ({"t": ["2025-01-01", "01/02/2025"]}, {"by": "t", "every": "day"}, "ISO 8601, in 1 row"),
        ({"t": ["02/01/2025", "01/02/2025"]}, {"by": "t"}, "whether day or month"),
        ({"t": [1, 2]}, {"by": "t", "every": "month"}, "of type int64"),
        ({"label": ["bad", "late"]}, {}, "neither empty nor a class"),
        ({}, {"by": "mnth"}, "no period column 'mnth'"),
        ({}, {"every": "day"}, "needs --by"),
        ({}, {"by": "age", "every": "year"}, "day, week or month"),
    ],
)
def test_bad_input_gets_a_clear_error(lender, change, options, words):
    with pytest.raises(sparkcm.SparkcmError, match=words):
        sparkcm.load(lender).monitor(loans(2).assign(**change), **options)


def test_too_many_periods_or_no_rows_are_refused(cli, lender, as_csv):
    outcome = cli("monitor", lender, as_csv(loans(3_000)), "--by", "debt")
    assert (outcome.status, "more than 2,000 periods" in outcome.err) == (2, True)
    with pytest.raises(sparkcm.SparkcmError, match="nothing to monitor"):
        sparkcm.load(lender).monitor(loans(0))


def test_a_spark_frame_gives_the_same_however_it_is_partitioned(spark, lender):
    model, rows = sparkcm.load(lender), loans(2_000, seed=1)
    theirs = periods_of(model, spark.createDataFrame(rows).repartition(3), "shop")
    for one, other in zip(periods_of(model, rows, "shop"), theirs, strict=True):
        for key in ("rows", "estimate", "estimate_interval", "value", "interval", "predicted_rate"):
            assert one[key] == pytest.approx(other[key])


@pytest.mark.parametrize("name", ["dense-1", "scores-1", "scores-2", "groups-1"])
def test_a_model_from_an_earlier_release_can_be_monitored(name):
    model = sparkcm.load(SAVED / name)
    (period,) = periods_of(
        model, pd.read_csv(SAVED / ("groups.csv" if "groups" in name else "rows.csv"))
    )
    assert period["value"] == pytest.approx(model.report.metrics()["test_value"])
    assert period["estimate"] == pytest.approx(period["value"], abs=0.15)


def test_the_page_has_charts_and_the_assumption_and_users_text_stays_text():
    rows = teams(600).replace({"label": {"a": "<b>$a$ \x1b[31m" + "long " * 20}})
    model = sparkcm.train(rows, "gmean", features=AXES, constraints=["recall(class=b) >= 0.3"])
    monitored = model.monitor(rows.assign(t=["<script>", "[red]"] * 300), by="t")
    page, text = monitored.to_html(), str(monitored)
    assert re.findall('(?:src|href)="(.{10})', page) == ["data:image"] * 3
    assert ("<b>" in page, "<script" in page, "\x1b" in text) == (False, False, False)
    assert "It assumes that" in page
    assert "[red]" in text
    assert max(map(len, text.splitlines())) <= 100


def test_on_the_census_the_estimate_is_as_good_as_isotonic_regressions(data, tmp_path):
    from sklearn.isotonic import IsotonicRegression

    reference, later = (
        pd.read_parquet(data / "monitoring" / f"employment_{x}.parquet")
        for x in ("reference", "later")
    )
    model = tuned(reference, tmp_path, "--scores", "score", "--metric", "f1")
    isotonic = IsotonicRegression(out_of_bounds="clip").fit(reference.score, reference.label)
    later = later.assign(p=isotonic.predict(later.score), yes=later.score >= model.rule.threshold)
    expected = [2 * x.p[x.yes].sum() / (x.p.sum() + x.yes.sum()) for _, x in later.groupby("year")]
    realised = [f1_score(x.label, x.yes) for _, x in later.groupby("year")]
    ours = [x["estimate"] for x in periods_of(model, later.drop(columns="label"), "year")]
    errors = [np.abs(np.subtract(each, realised)).mean() for each in (ours, expected)]
    assert errors[0] <= errors[1] + 5e-4
