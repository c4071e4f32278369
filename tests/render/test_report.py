import html
import json
import re
import shutil
from datetime import datetime, timezone

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, f1_score, precision_score, roc_auc_score

import sparkcm
from tests.loans import AXES, OPTIONS, loans, teams
from tests.render.browser import NEEDS_CHROMIUM, shown_by
from tests.test_saved import SAVED

TUNING = "--metric", "f1", "--positive", "bad", "--json"


def f1(rows, decided, weights=None):
    return f1_score(rows.label, decided, pos_label="bad", sample_weight=weights)


def test_it_gives_the_date_the_data_each_rate_and_the_area(cli, lender, as_csv, tmp_path):
    rows, model = loans(3_000, seed=1), sparkcm.load(lender)
    page, today = tmp_path / "june.html", datetime.now(timezone.utc)
    report = cli("evaluate", lender, path := as_csv(rows), "--json", "--out", page).report
    area = roc_auc_score(rows.label == "bad", model.predict_proba(rows)[:, 0])
    assert report["test"]["roc_auc"] == pytest.approx(area, abs=1e-4)
    assert report["test"]["gini"] == pytest.approx(2 * area - 1, abs=2e-4)
    rate = np.mean(model.predict(rows) == "bad")
    assert report["test"]["per_class"][0]["predicted_rate"] == pytest.approx(rate)
    date = datetime.fromisoformat(report["diagnostics"]["date"])
    assert abs((date - today).total_seconds()) < 3_600
    for words in (f"{date:%Y-%m-%d}", f"3,000 test rows, from {path}", "(Gini 0.", f"{rate:.3f}"):
        assert words in page.read_text()
    assert "eighted" not in page.read_text()


def test_the_area_of_many_classes_is_their_mean_against_the_rest():
    rows = teams(3_000)
    scores = rows.filter(like="p_")
    report = sparkcm.tune(scores, rows.label, "gmean").evaluate(scores, rows.label, "gmean")
    area = roc_auc_score(rows.label, scores, multi_class="ovr")
    assert report.metrics()["test_roc_auc"] == pytest.approx(area, abs=2e-4)


def test_every_weighted_table_and_plot_says_so_and_by_what():
    rows = loans(2_000).assign(amount=1_000.0 + np.arange(2_000))
    model = sparkcm.train(rows, "f1", weight="amount", constraints=["recall >= 0.5"], **OPTIONS)
    page = html.unescape(model.report.to_html())
    sections = {each.split("</h2>")[0]: each for each in page.split("<h2>")[1:]}
    silent = [title for title, x in sections.items() if "Weighted by column 'amount'" not in x]
    assert silent == ["Rule", "The columns that matter most", "To repeat this run"]
    assert all("weighted" in x for x in re.findall("<figcaption>((?!The effect).*?)<", page))
    assert "Weighted by column 'amount': 400 rows count as" in str(model.report)
    area = roc_auc_score(rows.label == "bad", rows.debt, sample_weight=rows.amount)
    rule = sparkcm.tune(rows.debt, rows.label == "bad", "f1", weights=rows.amount)
    assert rule.report.metrics()["tuning_roc_auc"] == pytest.approx(area, abs=1e-4)
    assert "Weighted by the given weights" in str(rule.report)


def test_a_baseline_column_is_compared_row_by_row(cli, lender, as_csv):
    rows = loans(3_000, seed=1)
    report = cli("evaluate", lender, as_csv(rows), "--baseline", "old", "--json").report
    new, test = sparkcm.load(lender).predict(rows), report["test"]
    assert (test["value"], test["baseline"]) == pytest.approx((f1(rows, new), f1(rows, rows.old)))
    assert test["baseline_confusion"] == confusion_matrix(rows.label, rows.old).tolist()
    assert report["comparison"]["changed_rows"] == (new != rows.old).sum()
    refused = (rows.old == "good") & (new == "bad")
    assert report["comparison"]["changes"][0] == {
        "from": "good",
        "to": "bad",
        "rows": refused.sum(),
        "right_before": (refused & (rows.label == "good")).sum(),
        "right_now": (refused & (rows.label == "bad")).sum(),
    }
    drawn = np.random.default_rng(0).integers(0, len(rows), (1_000, len(rows)))
    true, *decided = ((np.asarray(each) == "bad")[drawn] for each in (rows.label, new, rows.old))
    ours, theirs = (2 * (true & x).sum(1) / (true.sum(1) + x.sum(1)) for x in decided)
    assert test["gain_interval"] == pytest.approx(
        np.quantile(ours - theirs, [0.025, 0.975]), abs=0.008
    )


def test_train_does_not_learn_from_the_baseline_and_tune_needs_no_test(local_cli, as_csv, tmp_path):
    rows = loans(2_000).assign(w=np.arange(2_000) % 3, g=["x", "y"] * 1_000)
    flags = *TUNING, "--baseline", "old", "--weight", "w", "--group", "g", "--overwrite"
    flags += "--out", tmp_path / "model"
    trained = local_cli("train", as_csv(rows), *flags).report
    assert "old" not in trained["features"]
    assert trained["tuning"]["baseline"] is None
    assert trained["test"]["gain_interval"][0] > 0
    tuning = local_cli("tune", as_csv(rows), "--scores", "debt", *flags).report["tuning"]
    assert tuning["baseline"] == pytest.approx(f1(rows, rows.old, rows.w))
    assert (
        tuning["gain_interval"][0]
        < tuning["value"] - tuning["baseline"]
        < tuning["gain_interval"][1]
    )
    by_group = [f1(each, each.old, each.w) for _, each in rows.groupby("g")]
    assert [each["baseline"] for each in tuning["groups"]] == pytest.approx(by_group)
    assert "for column &#39;old&#39;" in (tmp_path / "model" / "report.html").read_text()


def test_only_the_test_rows_need_the_baseline():
    test = loans(500, seed=1)
    model = sparkcm.train(
        loans(500).drop(columns="old"), "f1", positive="bad", baseline="old", test=test
    )
    assert model.report.metrics()["test_baseline"] == pytest.approx(f1(test, test.old))


@pytest.mark.quick_cases(1)
def test_another_model_is_compared_on_its_own_columns(cli, as_csv, tmp_path):
    training, rows = teams(1_000), teams(1_000, seed=1)
    new, old = (
        sparkcm.train(training, "macro_f1", features=x, learner="linear")
        for x in (AXES[1:], AXES[:2])
    )
    new.save(tmp_path / "new")
    old.save(tmp_path / "old")
    flags = "--against", tmp_path / "old", "--json"
    report = cli("evaluate", tmp_path / "new", as_csv(rows), *flags).report
    assert (
        report["test"]["baseline_confusion"]
        == confusion_matrix(rows.label, old.predict(rows)).tolist()
    )
    assert report["comparison"]["changed_rows"] == (new.predict(rows) != old.predict(rows)).sum()
    same = new.evaluate(rows, against=new).to_dict()
    assert same["comparison"]["changed_rows"] == 0
    assert same["test"]["gain_interval"] == pytest.approx([0, 0], abs=0.01)


def test_a_baseline_that_is_missing_or_no_class_is_refused(lender):
    model, rows = sparkcm.load(lender), loans(500)
    holed = rows.assign(old=rows.old.where(rows.index >= 7))
    with pytest.raises(sparkcm.SparkcmError, match="decision is missing in 7 rows of column 'old'"):
        model.evaluate(holed, baseline="old")
    report = model.setHandleInvalid("skip").evaluate(holed, baseline="old").to_dict()
    assert (report["skipped_rows"], report["test"]["rows"]) == (7, 493)
    assert report["test"]["value"] == pytest.approx(f1(rows[7:], model.predict(rows[7:])))
    with pytest.raises(sparkcm.SparkcmError, match=r"\('refer'\) are not among the classes"):
        model.evaluate(rows.replace({"old": {"bad": "refer"}}), baseline="old")
    with pytest.raises(sparkcm.SparkcmError, match="holds 'bad'"):
        sparkcm.train(rows.assign(label=rows.label == "bad"), "f1", baseline="old")
    with pytest.raises(sparkcm.SparkcmError, match="cannot be compared"):
        model.evaluate(rows, against=sparkcm.train(teams(300), "gmean", features=AXES))


def test_a_page_replaces_only_an_earlier_page(local_cli, lender, as_csv, tmp_path):
    rows, theirs = as_csv(loans(200)), tmp_path / "notes.html"
    theirs.write_text("<!doctype html><title>mine</title>")
    for out in (theirs, lender / "report.html", tmp_path / "report.json"):
        assert local_cli("evaluate", lender, rows, "--out", out).status == 2
    assert "mine" in theirs.read_text()
    for command in ("evaluate", "monitor"):
        assert local_cli(command, lender, rows, "--out", tmp_path / "new" / "a.html").status == 0


@pytest.mark.parametrize("saved", ["dense-1", "dense-2"])
def test_after_an_edit_the_report_says_that_it_is_of_another_rule(saved, tmp_path):
    folder = shutil.copytree(SAVED / saved, tmp_path / "model")
    rule = json.loads((folder / "rule.json").read_text())
    (folder / "rule.json").write_text(json.dumps(rule))
    assert "another rule" not in sparkcm.load(folder).report.to_html()
    rule["atoms"][0]["threshold"] = 0.99
    (folder / "rule.json").write_text(json.dumps(rule))
    sparkcm.load(folder).save(tmp_path / "copy")
    for model in map(sparkcm.load, (folder, tmp_path / "copy")):
        assert model.report.to_html().count("another rule") == 1
    assert "another rule" not in model.evaluate(pd.read_csv(SAVED / "rows.csv")).to_html()


@pytest.mark.parametrize(
    ("metric", "change", "words"),
    [
        ("cost", -0.25, "would lower it by 0.2500"),
        ("cost", 1e-9, "would do no better"),
        ("f1", 0.25, "would add 0.2500"),
    ],
)
def test_a_mixtures_gain_is_told_in_the_metrics_own_direction(metric, change, words):
    costs = {0: {1: 1}, 1: {0: 3}} if metric == "cost" else None
    data = sparkcm.tune(
        [0.1, 0.4, 0.3, 0.8] * 9, [0, 0, 1, 1] * 9, metric, costs=costs
    ).report.to_dict()
    data["mixture_value"] = data["tuning"]["value"] + change
    data["tuning"]["gain_interval"] = [-1e-9, -0.0]
    report = sparkcm.Report(data)
    assert words in str(report)
    assert "-0.0000" not in str(report) + report.to_html()


SLIDE = """<iframe srcdoc="{page}" onload="
  const page = this.contentDocument, slider = page.querySelector('input[type=range]');
  const read = () =>
    [...page.querySelectorAll(':not(code) > output')].map(x => [x.textContent, x.className]);
  const seen = [read()];
  for (let stop = 0; stop <= slider.max; stop++) {{
    slider.value = stop;
    slider.dispatchEvent(new Event('input'));
    seen.push(read());
  }}
  document.body.textContent = JSON.stringify(seen)"></iframe>"""


@NEEDS_CHROMIUM
def test_in_a_browser_the_slider_moves_the_matrix_the_metric_and_each_verdict(tmp_path):
    rows = loans(600)
    scores, true, groups = rows.debt.round(2), rows.label == "bad", rows.shop == "web"
    bounds = ["precision >= 0.5", "demographic_parity <= 0.02"]
    report = sparkcm.Rule.from_threshold(10.705, [False, True]).evaluate(
        scores, true, "f1", constraints=bounds, groups=groups
    )
    first, *stops = shown_by(SLIDE.format(page=html.escape(report.to_html())), tmp_path)
    assert first[0][0] == "10.705 (the tuned rule)"
    assert len(stops) > 50
    for stop in (first, *stops):
        threshold, *counts, value, _, precision, verdict, gap, fair = (text for text, _ in stop)
        decided = scores >= float(threshold.split()[0])
        assert list(map(int, counts)) == confusion_matrix(true, decided).ravel().tolist()
        expected = (
            precision_score(true, decided),
            abs(decided[groups].mean() - decided[~groups].mean()),
        )
        assert list(map(float, (value, precision, gap))) == pytest.approx(
            [f1_score(true, decided), *expected], abs=6e-5
        )
        assert [x in ("met", "close, met") for x in (verdict, fair)] == [
            expected[0] >= 0.5,
            expected[1] <= 0.02,
        ]
        assert stop[-1][1] == fair.lower().replace(" ", "-")
    assert {stop[-3][0] for stop in stops} == {"met", "MISSED", "not met"}


WITHOUT_SCRIPTS = """<iframe sandbox="allow-same-origin" srcdoc="{page}" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({{
    slider: page.querySelector('input').offsetWidth,
    text: page.querySelector('.slider').innerText,
  }})"></iframe>"""


@NEEDS_CHROMIUM
def test_without_scripts_the_page_shows_the_rules_own_figures(lender, tmp_path):
    page = html.escape((lender / "report.html").read_text())
    shown = shown_by(WITHOUT_SCRIPTS.format(page=page), tmp_path)
    assert shown["slider"] == 0
    assert f"{sparkcm.load(lender).report.metrics()['test_value']:.4f}" in shown["text"]
