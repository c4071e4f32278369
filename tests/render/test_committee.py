"""The page as someone reads it who must decide whether to switch."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import sparkcm
from tests.priced_loans import COSTS, loans, row_costs
from tests.problems import calibrated
from tests.render.browser import NEEDS_CHROMIUM, measured, printed

pytestmark = NEEDS_CHROMIUM

ROWS, LATER = (loans(4_000, seed).assign(today=lambda x: 1 * (x["debt"] > 2)) for seed in (0, 1))
OPENING = "return page.querySelector('h1 + p').innerText"


@pytest.fixture(scope="module")
def priced():
    options = {"costs": COSTS, "review_cost": 2, "features": ["debt", "line"]}
    options |= {"group": "region", "group_rule": "shared"}
    bounds = ["review_rate <= 5%", "recall(group=*) >= 0.5"]
    return sparkcm.train(ROWS, "cost", constraints=bounds, test=LATER, baseline="today", **options)


@pytest.fixture(scope="module")
def forty():
    scores, labels = calibrated(6_000, 40, seed=0)
    names = np.array([f"team {at:02}" for at in range(40)])
    rule = sparkcm.tune(scores, names[labels], "macro_f1", groups=np.arange(6_000) % 5)
    return rule.report, f1_score(names[labels], rule.predict(scores), average=None), names


def test_it_opens_with_the_money_against_todays_policy_and_the_bounds(priced, tmp_path):
    decided = priced.decide(LATER)
    before = row_costs(LATER, LATER["today"]).sum()
    saved = before - row_costs(LATER, decided["prediction"], decided["review"], 2).sum()
    page = priced.report.to_html()
    said = measured(page, OPENING, tmp_path)
    assert f"sends {decided['review'].mean():.1%} to review" in said
    assert (
        f"'today', it saves {saved:,.0f} on them, or {saved / before:.1%}, which is beyond" in said
    )
    assert re.search(r"review_rate <= 5%.*One more review is expected to save \d", said)
    assert "most probable" not in page
    assert "constant" not in page


@pytest.mark.parametrize(
    ("threshold", "words"),
    [(0.495, "noise could explain"), (0.3, "improves f1 .* beyond noise"), (0.9, "worsens f1")],
)
def test_it_says_whether_a_gain_is_beyond_noise(threshold, words):
    rule, bounds = sparkcm.Rule.from_threshold(threshold), ["predicted_rate <= 1%"]
    text = " ".join(
        str(rule.evaluate(ROWS["score"], ROWS["label"], "f1", constraints=bounds)).split()
    )
    assert re.search(words, text)
    assert ("'predicted_rate <= 1%' is missed." in text) == (threshold < 0.9)


SLIDE = """
  const range = page.querySelector('input'), shown = () => page.querySelector('output').textContent;
  const track = range.getBoundingClientRect();
  const mark = page.querySelector('.mark').getBoundingClientRect();
  const off = (mark.left + mark.width / 2 - track.left) / track.width - range.value / range.max;
  const own = shown();
  range.value = 30;
  range.dispatchEvent(new Event('input'));
  const [moved, command] = [shown(), page.querySelector('.control code').innerText];
  const cells = [...page.querySelectorAll('.slider table')[0].querySelectorAll('output')];
  const counts = cells.map(cell => +cell.textContent.replace(',', ''));
  page.querySelector('.reset').click();
  return {off, command, counts, moved: moved != own, is_back: shown() == own}"""


def test_the_slider_has_a_mark_a_way_back_and_a_command_that_works(local_cli, as_csv, tmp_path):
    flags = "--metric", "f1", "--features", "debt,line", "--out", tmp_path / "my model"
    assert local_cli("train", as_csv(ROWS), *flags).status == 0
    seen = measured((tmp_path / "my model" / "report.html").read_text(), SLIDE, tmp_path)
    assert abs(seen["off"]) < 0.01
    assert seen["moved"]
    assert seen["is_back"]
    report = local_cli(*shlex.split(seen["command"])[1:], "--json").report
    assert np.ravel(report["test"]["confusion"]).tolist() == seen["counts"]


def test_an_edited_rule_is_called_that(local_cli, as_csv, tmp_path):
    sparkcm.train(ROWS, "f1", features=["debt"], learner="linear").save(tmp_path / "m")
    rule = json.loads((file := tmp_path / "m" / "rule.json").read_text())
    rule["atoms"][0]["threshold"] = 0.4
    file.write_text(json.dumps(rule))
    outcome = local_cli("evaluate", tmp_path / "m", as_csv(LATER), "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "was edited" in measured(page, OPENING, tmp_path)
    assert "tuned rule" not in page + outcome.out
    local_cli("monitor", tmp_path / "m", as_csv(LATER), "--out", tmp_path / "page.html")
    assert "was edited" in (tmp_path / "page.html").read_text()


def test_the_command_on_a_page_of_evaluate_names_its_model_and_rows(local_cli, as_csv, tmp_path):
    sparkcm.train(ROWS, "f1", features=["debt"], learner="linear").save(tmp_path / "m")
    local_cli("evaluate", tmp_path / "m", as_csv(LATER), "--out", tmp_path / "page.html")
    seen = measured((tmp_path / "page.html").read_text(), SLIDE, tmp_path)
    report = local_cli(*shlex.split(seen["command"])[1:], "--json").report
    assert np.ravel(report["test"]["confusion"]).tolist() == seen["counts"]


def test_the_worst_class_and_group_come_first(forty, tmp_path):
    report, f1, names = forty
    script = """return [...page.querySelectorAll('section')].map(each =>
      [each.firstElementChild.innerText,
       [...each.querySelectorAll('tbody th')].map(x => x.textContent)])"""
    found = {title[:10]: rows for title, rows in measured(report.to_html(), script, tmp_path)}
    assert found["Each class"] == names[np.argsort(f1, kind="stable")].tolist()
    worst = min(report.to_dict()["tuning"]["groups"], key=lambda each: each["value"])
    assert found["Each group"][0] == str(worst["group"])
    assert " → " in found["The common"][0]


def test_a_monitors_page_begins_with_the_alarm_and_the_newest_period(tmp_path):
    options = {"constraints": ["predicted_rate <= 30%"], "features": ["debt"], "learner": "linear"}
    log = pd.concat([LATER] * 3, ignore_index=True).assign(week=lambda x: x.index // 200)
    log["debt"] += 3 * (log["week"] == 59)
    page = sparkcm.train(ROWS, "f1", **options).monitor(log, by="week").to_html()
    script = """const row = page.querySelector('tbody th');
      const alarm = page.querySelector('h1 + p').innerText;
      return [alarm, row.innerText, row.getBoundingClientRect().top]"""
    alarm, first, top = measured(page, script, tmp_path)
    assert alarm.startswith("'predicted_rate <= 30%' is missed in period 59")
    assert first == "59"
    assert top < 800


def test_in_print_the_decision_is_first_and_no_column_is_cut(priced, forty, tmp_path):
    sheets = printed(priced.report.to_html(), tmp_path)
    assert len(sheets) <= 5
    assert all(each in sheets[0] for each in ("it saves", "when p is above", "review_rate <= 5%"))
    for group in priced.report.to_dict()["test"]["groups"]:
        assert f"{group['changed_rows']:,}" in "".join(sheets)  # the widest table's last column
    assert len(printed(forty[0].to_html(), tmp_path)) <= 5


@pytest.mark.parametrize("is_dark", [False, True])
def test_it_follows_the_systems_theme(priced, tmp_path, is_dark):
    script = """const style = getComputedStyle(page.querySelector('.sparkcm'));
      return [style.backgroundColor, style.color].map(x => +x.match(/\\d+/)[0])"""
    theme = f"--blink-settings=preferredColorScheme={int(not is_dark)}"
    paper, ink = measured(priced.report.to_html(), script, tmp_path, theme)
    assert (ink - paper if is_dark else paper - ink) > 150
