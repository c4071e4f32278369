"""A new rule on an earlier learner."""

import numpy as np
import pandas as pd
import pytest

import sparkcm
from sparkcm.table import key_sketch
from tests.actions.problems import ACTIONS, COSTS, loans, recount
from tests.conftest import ROOT

FIRST, NEXT = loans(0, 4_000), loans(1, 3_000).assign(id=lambda rows: rows["id"] + 4_000)
TEST = loans(2, 2_000).assign(id=lambda rows: rows["id"] + 9_000)
LEARNER = {"features": ["p", "loss"], "learner": "linear"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    options = {"actions": ACTIONS, "costs": COSTS, "constraints": ["rate(action=refuse) <= 30%"]}
    sparkcm.train(FIRST, "cost", id="id", **LEARNER, **options).save(folder / "offers")
    sparkcm.train(FIRST, "f1", **LEARNER).save(folder / "plain")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def codes(report):
    return {each["code"]: each["message"] for each in report["warnings"]}


@pytest.mark.focused
def test_a_new_cost_on_the_same_learner_against_the_earlier_rule(cli, folder, as_csv, tmp_path):
    before, new = contents(folder), tmp_path / "new"
    flags = "--cost", 1, "approve", "2 * loss", "--test", as_csv(TEST, "test.csv"), "--json"
    report = cli("retune", folder / "offers", as_csv(NEXT), *flags, "--out", new).report
    assert contents(folder) == before

    models = sparkcm.load(folder / "offers"), sparkcm.load(new)
    np.testing.assert_array_equal(*(each.predict_proba(TEST) for each in models))
    old, now = (pd.Series(each.predict(TEST)) for each in models)
    for key, decided in (("baseline", old), ("value", now)):
        dearer = TEST["loss"] * TEST["label"] * (decided == "approve")
        assert report["test"][key] == pytest.approx((recount(TEST, decided)[0] + dearer).mean())
    assert report["comparison"]["changed_rows"] == (old != now).sum() > 100
    assert [x["constraint"] for x in report["test"]["constraints"]] == [
        "rate(action=refuse) <= 30%"
    ]
    assert models[1].evaluate(TEST).to_dict()["test"]["value"] == pytest.approx(
        report["test"]["value"]
    )


def test_given_constraints_replace_the_earlier_and_a_retuned_model_is_retuned(folder):
    model = sparkcm.load(folder / "offers").retune(
        NEXT, constraints=["rate(action=approve) >= 90%"]
    )
    (bound,) = model.retune(TEST).report.to_dict()["tuning"]["constraints"]
    assert bound["value"] >= 0.9
    assert "trained_rows" in codes(model.retune(FIRST).report.to_dict())


def test_a_threshold_is_adopted(cli, folder, as_csv, tmp_path):
    flags = "--threshold", 0.2, "--json", "--out", tmp_path / "new"
    report = cli("retune", folder / "plain", as_csv(NEXT), *flags).report
    model = sparkcm.load(tmp_path / "new")
    chosen = model.predict_proba(NEXT)[:, 1] >= 0.2
    assert model.rule.threshold == 0.2
    assert report["test"]["confusion"] == pd.crosstab(NEXT["label"], chosen).values.tolist()


@pytest.mark.parametrize("name", ["offers", "plain"], ids=["by id", "by features"])
@pytest.mark.parametrize("fresh", [0, 1_000])
def test_the_training_rows_are_left_out(cli, folder, as_csv, tmp_path, name, fresh):
    earlier = sparkcm.load(folder / name).report.to_dict()["test"]["rows"]
    rows = as_csv(pd.concat([FIRST, NEXT[:fresh]]))
    report = cli("retune", folder / name, rows, "--json", "--out", tmp_path / "new").report
    assert f"{4_000 - earlier:,} of the" in codes(report)["trained_rows"]
    assert report["tuning"]["rows"] + report["test"]["rows"] == earlier + fresh
    assert 0.15 < report["test"]["rows"] / (earlier + fresh) < 0.25


def test_training_rows_that_were_numbered_anew_are_left_out(folder):
    report = sparkcm.load(folder / "offers").retune(FIRST.assign(id=FIRST["id"] + 10**6)).report
    assert "by their features" in codes(report.to_dict())["trained_rows"]


def test_a_new_spend_for_one_action_keeps_that_of_the_others(folder):
    model = sparkcm.load(folder / "offers").retune(NEXT, spend={"approve": 5, "small": 2})
    spend = model.retune(NEXT, spend={"small": 3}).report.to_dict()["params"]["spend"]
    assert dict(spend) == {"approve": 5, "small": 3}


def test_it_says_when_a_withdrawn_action_leaves_nothing_to_compare(folder):
    costs = {0: {"refuse": "margin"}, 1: {"approve": "loss"}}
    model = sparkcm.load(folder / "offers").retune(NEXT, actions=["approve", "refuse"], costs=costs)
    assert "no_comparison" in codes(model.report.to_dict())


def test_beyond_the_size_of_the_sketch_they_are_refused(monkeypatch):
    monkeypatch.setattr(key_sketch, "MOST_KEYS", 500)
    model = sparkcm.train(FIRST, "f1", **LEARNER)
    assert model.retune(NEXT).report.to_dict()["tuning"]["rows"] > 2_000
    with pytest.raises(sparkcm.SparkcmError, match=r"trained on about [34]\d%"):
        model.retune(pd.concat([FIRST[:3_000], NEXT]))


@pytest.mark.parametrize("digits", [1, 4])
@pytest.mark.parametrize("ids", [None, "id"])
def test_rows_that_only_look_alike_are_kept(digits, ids):
    first, later = (x.assign(p=x["p"].round(digits), loss=x["day"]) for x in (FIRST, NEXT))
    report = sparkcm.train(first, "f1", id=ids, **LEARNER).retune(later).report.to_dict()
    assert report["tuning"]["rows"] + report["test"]["rows"] == len(later)


def test_label_sets_are_retuned():
    first, later = (x.assign(a=x["label"], b=1 * (x["loss"] > 600)) for x in (FIRST, NEXT))
    model = sparkcm.train(first, "macro_f1", labels=["a", "b"], **LEARNER)
    new = model.retune(later, "hamming_loss")
    np.testing.assert_array_equal(model.predict_proba(later), new.predict_proba(later))
    tested = new.report.to_dict()["test"]
    assert tested["value"] < tested["baseline"]


@pytest.mark.parametrize("name", ["dense-1", "scores-2", "lightgbm-4"])
def test_a_folder_of_an_earlier_release_is_retuned(name):
    rows = pd.read_csv(ROOT / "tests/saved/rows.csv")
    model = sparkcm.load(ROOT / "tests/saved" / name).retune(rows, "gmean", test_fraction=0)
    assert ("unchecked_rows" in codes(model.report.to_dict())) == (name != "scores-2")


def test_mistakes_are_named_and_nothing_is_written(local_cli, folder, as_csv, tmp_path):
    rows, new = as_csv(NEXT), tmp_path / "new"
    for flags, cause in (
        (["--out", folder / "offers", "--overwrite"], "another --out"),
        (["--out", folder / "offers" / "within"], "another --out"),
        (["--out", new, "--threshold", 8], "from 0 to 1"),
        (["--out", new, "--threshold", 0.1], "3 actions"),
        (["--out", new, "--cost", 1, "aprove", 1], "aprove"),
    ):
        assert cause in local_cli("retune", folder / "offers", rows, *flags).err
    assert not new.exists()
