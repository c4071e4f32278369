"""A file as people save it gives the clean file's result, or an error that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import sparkcm
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.reading import read_table
from sparkcm.files import text
from sparkcm.files.formats import ReadOptions
from tests.frames import tuples


@pytest.fixture
def random():
    return np.random.default_rng(2)


def train(rows, **options):
    return sparkcm.train(rows, "accuracy", learner="linear", holdout=0.3, **options)


def read(engine, path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return tuples(read_table(engine, str(path), ReadOptions(**options)).rows)


def test_an_instant_is_the_same_in_any_zone_and_as_a_timestamp(random):
    minutes = pd.to_timedelta(random.integers(500_000, size=600), unit="min")
    instants = pd.Timestamp("2024-01-01", tz="UTC") + minutes
    model = train(pd.DataFrame({"at": instants, "label": instants.hour < 9}))
    expected = model.predict_proba({"at": instants})
    for zone, form in (("Asia/Kolkata", "%Y-%m-%dT%H:%M:%S%z"), ("America/Lima", "%F %R %z")):
        written = instants.tz_convert(zone).strftime(form)
        assert np.array_equal(model.predict_proba({"at": written}), expected)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_respelt_dates_are_read_where_the_days_show_the_order(cli, tmp_path, random, form):
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(700, size=500), unit="D")
    rows = pd.DataFrame({"day": days.strftime("%Y-%m-%d"), "label": days.month > 6})
    (model := train(rows)).save(tmp_path / "model")
    rows.assign(day=days.strftime(form)).to_csv(path := tmp_path / "new.csv", index=False)
    assert cli("predict", tmp_path / "model", path, "--out", tmp_path / "out.csv").status == 0
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == model.predict(rows).tolist()
    assert model.predict(pd.read_csv(path)).tolist() == model.predict(rows).tolist()
    by_month = cli("monitor", tmp_path / "model", path, "--by", "day", "--every", "month", "--json")
    assert len(by_month.report["periods"]) == days.to_period("M").nunique()


@pytest.mark.parametrize(
    ("name", "count"), [("a.csv", 50), ("a.csv", 40_000), ("a.csv.gz", 40_000)]
)
def test_a_row_of_totals_is_skipped(engine, tmp_path, name, count):
    content = "shop,sold\n" + "north,2\n" * count + f"Total,{2 * count}\n"
    packed = gzip.compress(content.encode()) if name.endswith("gz") else content
    assert read(engine, tmp_path / name, packed) == [("north", "2")] * count


def test_totals_and_an_average_are_skipped_together(tmp_path):
    content = "shop,sold\n" + "north,2\n" * 9 + "Total (9 rows),18\nAverage,2\n"
    assert read(LocalEngine(), tmp_path / "a.csv", content) == [("north", "2")] * 9


def test_a_last_row_that_is_only_named_total_is_data(tmp_path):
    rows = read(LocalEngine(), tmp_path / "a.csv", "firm,sold\n" + "Shell,20\n" * 9 + "Total,21\n")
    assert rows[-1] == ("Total", "21")


def test_a_row_of_dashes_under_the_header_is_skipped(engine, tmp_path):
    assert read(engine, tmp_path / "a.csv", "a,b\n-,---\n1,2\n3,4\n") == [("1", "2"), ("3", "4")]


def test_columns_aligned_with_spaces_are_read(engine, tmp_path):
    content = '  18.0   8  "ford torino"\n   9.5  12\t"fiat"  \n 21.0   4  "vw"\n'
    assert read(engine, tmp_path / "a.data", content, header=False) == [
        ("18.0", "8", "ford torino"),
        ("9.5", "12", "fiat"),
        ("21.0", "4", "vw"),
    ]
    assert read(engine, tmp_path / "b.csv", "full name\nAda King\nTom Lee\n")[0] == ("Ada King",)
    assert read(engine, tmp_path / "c.csv", "plan name\nTier 1\nTier 2\n")[0] == ("Tier 1",)


@pytest.mark.parametrize("tick", ["yes", "no", "1", "7.5"])
def test_a_tick_or_a_blank_is_learned_from(random, tick):
    ticked = random.random(800) < 0.4
    rows = pd.DataFrame({"box": np.where(ticked, tick, ""), "x": random.random(800)})
    model = train(rows.assign(label=ticked ^ (random.random(800) < 0.1)))
    assert model.predict(rows).tolist() == ticked.tolist()


def test_codes_that_differ_in_a_last_zero_stay_apart(tmp_path, random):
    codes = random.choice(["1.1", "1.10", "2.50"], 600)
    rows = pd.DataFrame({"part": codes, "label": (codes != "1.1") ^ (random.random(600) < 0.1)})
    model = train(rows, categorical=["part"])
    assert model.predict({"part": ["1.1", "1.10"]}).tolist() == [False, True]
    assert model.predict({"part": [1.1, 2.5]}).tolist() == [False, True]
    rows.assign(x=random.random(600)).to_csv(tmp_path / "a.csv", index=False)
    assert train(tmp_path / "a.csv", label="part", ignore="label").rule.classes == sorted(
        set(codes)
    )


def test_spellings_of_a_category_are_one_in_training_and_after(random):
    city = random.choice(["Paris", "Orléans", "Nice"], 900)
    rows = pd.DataFrame({"city": city, "label": (city == "Paris") ^ (random.random(900) < 0.2)})
    rows["n"] = random.integers(900, size=900).astype(str)
    odd = {"Paris": "PARIS", "Orléans": "Orle\u0301ans.", "Nice": "Ｎｉｃｅ"}
    wide = str.maketrans("0123456789", "０１２３４５６７８９")
    messy = rows.copy()
    messy.loc[::7, "city"], messy.loc[::5, "n"] = (
        rows.city[::7].map(odd),
        rows.n[::5].str.translate(wide),
    )
    assert np.array_equal(train(messy).predict_proba(messy), train(rows).predict_proba(rows))


@pytest.mark.parametrize("labels", [("0", "1", "N"), ("no", "yes", "y"), ("cat", "dog", "Dog")])
def test_stray_labels_are_refused_or_skipped(random, labels):
    rows = pd.DataFrame({"x": random.random(900), "label": random.choice(labels[:2], 900)})
    rows.loc[:2, "label"] = labels[2]
    with pytest.raises(sparkcm.SparkcmError, match=f"'{labels[2]}' is the label of only 3 rows"):
        train(rows)
    model = train(rows, skip_invalid=True)
    assert (model.rule.classes, model.report.to_dict()["skipped_rows"]) == (list(labels[:2]), 3)
    assert len(train(rows, classes=labels).rule.classes) == 3


def test_scores_are_paired_with_labels_by_the_words_of_their_names(random):
    scores = pd.DataFrame(random.random((500, 3)), columns=["sales", "billing", "shipping"])
    truth = (scores > 0.5).add_prefix("is_")[["is_billing", "is_shipping", "is_sales"]]
    rule = sparkcm.tune(scores.add_suffix("_score"), truth, "macro_f1")
    assert rule.report.to_dict()["tuning"]["value"] == 1
    named = sparkcm.tune(scores.add_suffix("Prob"), scores.idxmax(axis=1), "accuracy")
    assert named.classes == list(scores)


@pytest.mark.parametrize("classes", [2, 3, 8])
def test_sorted_scores_and_confidences_are_refused(random, classes):
    labels = random.integers(classes, size=2_000)
    scores = softmax(random.normal(size=(2_000, classes)) + 2 * np.eye(classes)[labels], axis=1)
    with pytest.raises(sparkcm.SparkcmError, match=r"sorted|confidence in a predicted"):
        sparkcm.tune(-np.sort(-scores), labels, "accuracy")
    with pytest.raises(sparkcm.SparkcmError, match="confidence in a predicted"):
        sparkcm.tune(scores.max(axis=1), labels, "accuracy")


def test_scores_of_alerts_alone_are_taken(random):
    scores = expit(3 * np.abs(random.normal(size=2_000)))
    assert sparkcm.tune(scores, random.random(2_000) < scores, "mcc").threshold > 0.5


@pytest.mark.parametrize(
    "start", ["a,b\n" + "1,2\n" * 90_000 + "3,", '{"a": 1}\n{"a": '], ids=["csv", "json"]
)
def test_an_endless_cell_is_refused_before_it_is_read(tmp_path, monkeypatch, start):
    monkeypatch.setattr(text, "LONGEST_LINE", 1 << 20)
    with pytest.raises(sparkcm.SparkcmError, match="line of over 1 MiB"):
        read(LocalEngine(), tmp_path / "a.txt", start + "9" * (5 << 20))


def test_odd_frames_get_a_model_or_a_plain_error(random):
    rows = pd.DataFrame({"x": random.normal(size=300), "age": pd.cut(random.random(300), 3)})
    rows["label"] = rows.x > 0
    assert len(train(rows, group="age").report.to_dict()["test"]["groups"]) == 3
    with pytest.raises(sparkcm.SparkcmError, match="'note' has text with a lone surrogate"):
        train(rows.assign(note=pd.Series("\ud83d", rows.index, object)))
    with pytest.raises(sparkcm.SparkcmError, match="seed"):
        train(rows, seed=-1)
    huge = rows.assign(x=rows.x.mask(rows.x > 2, 1e39))
    assert sparkcm.train(huge, "f1", learner="xgboost").predict(huge[rows.x > 2]).all()


@pytest.mark.parametrize(("low", "high"), [(0.1, 0.5), (0.62, 0.99)])
def test_weak_scores_on_one_side_of_a_half_are_not_taken_for_a_confidence(random, low, high):
    scores = random.uniform(low, high, 4_000)
    labels = random.random(4_000) < 0.3 + 0.3 * (scores - scores.mean())
    assert low < sparkcm.tune(scores, labels, "balanced_accuracy").threshold < high
