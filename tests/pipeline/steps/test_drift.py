import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest

import sparkcm
from sparkcm.engines.local.rows import LocalRows
from tests.loans import loans
from tests.test_saved import SAVED


def warned(model, rows):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(rows)
    return [str(each.message) for each in caught]


def test_a_wrong_unit_is_named_and_the_rows_are_still_written(cli, lender, as_csv, tmp_path):
    rows = loans(2_000, seed=1)
    outcome = cli(
        "predict", lender, as_csv(rows.assign(age=rows.age * 12)), "--out", tmp_path / "o.csv"
    )
    first, second = (line for line in outcome.err.splitlines() if line.startswith("Warning"))
    assert "'age' is outside its usual range, 18 to 79, in 100.0% of the rows" in first
    assert "decision rates are far" in second
    assert (outcome.status, len(pd.read_csv(tmp_path / "o.csv"))) == (0, 2_000)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("noise", np.nan, "'noise' is missing in 20.0% of the rows, against 0.0%"),
        ("noise", 4, "'noise' is outside its usual range"),
        ("shop", "kiosk", "'shop' has an unseen category in 20.0%"),
    ],
)
def test_a_fault_in_a_fifth_of_one_column_gives_one_warning(lender, column, value, words):
    rows = loans(1_000, seed=1)
    rows.loc[::5, column] = value
    (message,) = warned(sparkcm.load(lender), rows)
    assert words in message


def awkward(rows, seed):
    """With holes, a heavy tail, a long tail of categories, dates that move on, and weights."""
    random, frame = np.random.default_rng([seed, 1]), loans(rows, seed)
    return frame.assign(
        income=np.where(random.random(rows) < 0.6, np.nan, random.pareto(1, rows)),
        town=[f"t{each}" for each in random.zipf(1.3, rows)],
        job=random.choice(["", "clerk", "nurse"], rows),
        day=pd.Timestamp(2020 + seed, 1, 1) + pd.to_timedelta(random.integers(0, 365, rows), "D"),
        weight=np.where(frame.label == "good", 8.0, 1.0),
    )


@pytest.mark.parametrize(("size", "weight"), [(300, None), (4_000, None), (4_000, "weight")])
def test_fresh_rows_from_the_same_source_give_no_warning(size, weight):
    options = {"positive": "bad", "ignore": ["old", "weight"], "learner": "linear"}
    model = sparkcm.train(awkward(size, 0), "f1", weight=weight, **options)
    for seed, rows in enumerate([25, 100, 100, 1_000, 20_000], 1):
        assert warned(model, awkward(rows, seed)) == []
    broken = warned(model, awkward(1_000, 1).assign(job="", income=np.nan, debt=13))
    assert [x.split()[1] for x in broken] == ["'income'", "'job'", "'debt'", "decision"]


def test_a_few_rows_picked_by_hand_give_no_warning(lender):
    assert warned(sparkcm.load(lender), loans(5).assign(debt=14)) == []


def test_the_checks_take_no_pass_of_their_own(local_cli, lender, as_csv, tmp_path, monkeypatch):
    passes, each = [], LocalRows._each
    monkeypatch.setattr(LocalRows, "_each", lambda *x: passes.append(1) or each(*x))
    loans(500).assign(age=900).to_parquet(tmp_path / "rows.parquet")
    outcome = local_cli("predict", lender, tmp_path / "rows.parquet", "--out", tmp_path / "o.csv")
    assert ("'age'" in outcome.err, len(passes)) == (True, 1)


def test_a_model_from_an_earlier_release_checks_its_rates_and_categories(lender, tmp_path):
    model, rows = sparkcm.load(SAVED / "dense-1"), pd.concat([pd.read_csv(SAVED / "rows.csv")] * 5)
    assert warned(model, rows) == []
    (rates,) = warned(model, rows[model.predict(rows) == model.rule.positive_label])
    assert "decision rates are far" in rates


def test_an_edited_rule_is_not_held_to_the_old_rules_rates(lender, tmp_path):
    folder = shutil.copytree(lender, tmp_path / "model")
    rule = json.loads((folder / "rule.json").read_text())
    rule["atoms"][0]["threshold"] = 0.95
    (folder / "rule.json").write_text(json.dumps(rule))
    assert warned(sparkcm.load(folder), loans(2_000, seed=1)) == []
