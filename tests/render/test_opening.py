"""The opening sentences are true of the rows that they speak of."""

import re

import pandas as pd
import pytest

import sparkcm
from tests.priced_loans import loans

ROWS, LATER = loans(4_000, 0), loans(4_000, 1)


def in_one_line(text):
    return " ".join(str(text).split())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("opening") / "model"
    options = {"features": ["debt", "line"], "learner": "linear", "test_fraction": 0}
    sparkcm.train(ROWS, "f1", **options).save(path)
    return path


def test_under_a_cap_it_names_the_cap_and_neither_a_threshold_nor_a_slider(
    local_cli, folder, as_csv, tmp_path
):
    page = tmp_path / "page.html"
    outcome = local_cli("evaluate", folder, as_csv(LATER), "--limit", 100, "--out", page)
    said = "At a limit of 100, the tuned rule predicts 1 for 2.5% of the 4,000 test rows. "
    assert said in in_one_line(outcome.out)
    assert 'type="range"' not in page.read_text()


def test_rows_that_the_learner_was_trained_on_are_no_proof(cli, folder, as_csv):
    mixed = cli("evaluate", folder, as_csv(pd.concat([ROWS[:1_000], LATER[:3_000]]))).out
    assert "learnt from about 25% of these rows" in in_one_line(mixed)
    assert "beyond noise" not in in_one_line(mixed)
    assert "beyond noise" in in_one_line(sparkcm.load(folder).evaluate(LATER))


def test_a_weighted_share_is_called_that():
    rule = sparkcm.Rule.from_threshold(0.3)
    report = rule.evaluate(ROWS["score"], ROWS["label"], "f1", weights=ROWS["line"])
    share = ROWS["line"][ROWS["score"] >= 0.3].sum() / ROWS["line"].sum()
    assert f"{share:.1%} of the 4,000 test rows (by weight)" in in_one_line(report)


def test_a_tiny_group_comes_last_and_has_no_rate_without_rows():
    groups = ["tiny" if at == ROWS["label"].argmin() else "large" for at in range(len(ROWS))]
    report = sparkcm.Rule.from_threshold(0.99).evaluate(
        ROWS["score"], ROWS["label"], "f1", groups=groups
    )
    lines = re.findall("(?m)^(?:tiny|large) .*", str(report))
    assert [line.split()[0] for line in lines] == ["large", "tiny"]
    assert lines[1].split()[-3:] == ["–", "–", "0.0000"]


def test_a_monitor_says_when_its_newest_period_has_few_rows(folder):
    log = LATER.assign(day=lambda x: 1 * (x.index < 2))
    assert "in period 1, from only 2 rows:" in str(sparkcm.load(folder).monitor(log, by="day"))
