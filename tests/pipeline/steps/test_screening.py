"""The test figure must be what fresh rows get, and no rare value may leave in a saved file."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import sparkcm


@pytest.fixture
def random():
    return np.random.default_rng(1)


def noise(random, rows):
    """Nothing predicts the label, but the texts are enough to remember a row by."""
    texts = {name: [f"{name}{i}" for i in random.integers(120, size=rows)] for name in "abc"}
    return pd.DataFrame(
        {**texts, "x": random.normal(size=rows), "label": random.integers(2, size=rows)}
    )


def trained(cli, tmp_path, rows, *flags):
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = "--metric", "accuracy", "--learner", "linear", "--holdout", 0.3, *flags
    return cli("train", path, *flags, "--out", tmp_path / "model", "--json").report


def figure(rows, **options):
    return sparkcm.train(rows, "accuracy", learner="linear", **options).report.to_dict()


def codes(report):
    return {each["code"] for each in report["warnings"]}


def test_many_copies_with_their_own_row_numbers_stay_together(cli, tmp_path, random):
    rows = pd.concat([noise(random, 300)] * 9).assign(row_id=range(2_700))
    report = trained(cli, tmp_path, rows)
    low, high = report["test"]["interval"]
    assert low < 0.5 < high
    assert high - low > 0.18  # that of 60 rows, and not of 540
    assert "copied_rows" in codes(report)


def test_an_oversampled_class_does_not_flatter_beside_one_common_row(random):
    rows = noise(random, 2_000).assign(label=np.arange(2_000) < 100)
    more = [rows[rows.label].sample(1_800, replace=True, random_state=0), *[rows[-1:]] * 200]
    per_class = figure(pd.concat([rows, *more]))["test"]["per_class"]
    assert per_class[1]["recall"] + per_class[0]["recall"] < 1.3


def test_rows_that_repeat_by_chance_are_split_like_any_others(random):
    risks, places = random.choice([0.1, 0.9], 300), random.integers(300, size=9_000)
    rows = pd.DataFrame({"postcode": [f"N{i}" for i in places]})
    report = figure(rows.assign(label=random.random(9_000) < risks[places]))
    assert report["test"]["value"] == pytest.approx(0.9, abs=0.025)
    assert not codes(report) & {"copied_rows", "id_column"}


@pytest.mark.parametrize("name", ["customer_id", "userID", "account_no", "loan_key", "who"])
def test_a_repeating_id_is_split_by_and_not_learned_from(random, name):
    people = random.integers(400, size=3_000)
    ids = people + 7_000 if name in ("userID", "account_no") else [f"P{i}" for i in people]
    rows = pd.DataFrame(
        {name: ids, "x": random.normal(size=400)[people], "z": random.random(3_000)}
    )
    report = figure(rows.assign(label=random.integers(2, size=400)[people]))
    assert (report["features"], report["params"]["idCol"]) == (["x", "z"], name)
    assert report["test"]["value"] < 0.68  # 80 people's coin tosses; remembering them gives 1


@pytest.mark.parametrize(
    ("name", "count"), [("email_address", 300), ("who", 300), ("loan_id", 20), ("loan_id", 30)]
)
def test_an_id_is_found_though_it_has_few_values_or_some_labels_differ(random, name, count):
    people = random.integers(count, size=3_000)
    labels = (people % 2 == 1) ^ (random.random(3_000) < 0.05)
    rows = pd.DataFrame({name: [f"P{i}" for i in people], "x": random.random(3_000)})
    assert figure(rows.assign(label=labels))["params"]["idCol"] == name


def test_a_copy_of_the_label_with_blanks_or_finer_values_is_left_out(random):
    rows = noise(random, 900)
    rows["copy"] = rows.label.where(random.random(900) > 0.1)
    rows["loan_status"] = np.array(["paid", "current", "late", "lost"])[
        2 * rows.label + random.integers(2, size=900)
    ]
    assert figure(rows)["features"] == ["a", "b", "c", "x"]


def test_an_id_is_found_on_both_engines_and_a_store_stays_a_category(cli, tmp_path, random):
    people, stores = random.integers(300, size=1_500), random.integers(40, size=1_500)
    rows = pd.DataFrame(
        {"customer": [f"C{i}" for i in people], "store_id": [f"S{i}" for i in stores]}
    )
    report = trained(cli, tmp_path, rows.assign(label=random.random(1_500) < expit(stores - 20)))
    assert (report["features"], report["params"]["idCol"]) == (["store_id"], "customer")


@pytest.mark.parametrize("name", ["__index_level_0__", "Unnamed: 0", "index"])
def test_a_repeating_index_is_no_feature(random, name):
    rows = pd.concat([noise(random, 400).sort_values("label", ignore_index=True) for _ in "ab"])
    assert name not in figure(rows.assign(**{name: rows.index}))["features"]


@pytest.mark.parametrize("values", [(5, 0, 9), ("a", "b", "c"), ("", "x", "y")])
def test_the_label_under_another_name_is_left_out(random, values):
    rows = noise(random, 900).assign(label=np.arange(900) % 3)
    rows["status"] = np.array(values)[rows.label]
    rows.loc[:2, "status"] = values[0]
    report = figure(rows)
    assert "status" not in report["features"]
    assert "label_copy" in codes(report)
    assert figure(rows, features=["status"])["test"]["value"] > 0.98


def test_no_rare_text_is_saved(cli, tmp_path, random):
    rows = (
        noise(random, 600).assign(source=random.choice(["web", "app"], 600)).astype({"x": object})
    )
    rows.loc[:39, "source"] = [f"secret{i // 4}@example.com" for i in range(40)]
    rows.loc[::50, "x"] = [f"secret{i}" for i in range(12)]
    report = trained(cli, tmp_path, rows)
    saved = [path.read_bytes() for path in (tmp_path / "model").rglob("*") if path.is_file()]
    assert "stray_values" in codes(report)
    assert not any(b"secret" in each for each in saved)
    watched = sparkcm.load(tmp_path / "model").monitor(rows.assign(source="secret@example.com"))
    assert "secret" not in json.dumps(watched.to_dict())


def test_added_text_is_no_formula_and_reads_back_as_a_baseline(cli, tmp_path, random):
    labels = random.integers(4, size=400)
    rows = pd.DataFrame({"=x": 9 * labels + random.random(400), "note": "=A1"})
    trained(cli, tmp_path, rows.assign(label=np.array(["=a", "-b", "-2", "+"])[labels]))
    model, out = tmp_path / "model", tmp_path / "out.csv"
    assert cli("predict", model, tmp_path / "rows.csv", "--reasons", 1, "--out", out).status == 0
    decided = pd.read_csv(out, dtype=str)
    assert set(decided.prediction) == {"'=a", "'-b", "-2", "+"}
    assert (set(decided.reason_1.dropna()), set(decided.note)) == ({"'=x"}, {"=A1"})
    test = cli("evaluate", model, out, "--baseline", "prediction", "--json").report["test"]
    assert test["baseline"] == test["value"]
