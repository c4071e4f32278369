import json

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import sparkcm
from tests.label_sets import (
    NAMES,
    as_lists,
    as_matrix,
    as_table,
    featured,
    reference,
    scored,
)

FEATURES, TRUTH = featured()
TEAMS = NAMES[:3]


def frame(**labels):
    return pd.DataFrame(FEATURES, columns=["x", "y", "z"]).assign(**labels)


def indicators():
    return frame(**dict(zip(TEAMS, TRUTH.T, strict=True)))


def split(cells):
    return [cell.split(",") if cell else [] for cell in cells]


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.quick_cases(1)
def test_libsvm_is_trained_on_decided_and_evaluated(cli, local_cli, tmp_path):
    order = np.argsort(TRUTH.sum(axis=1) != 1, kind="stable")  # so that the first lines do not tell
    rows, model, out = tmp_path / "rows.libsvm", tmp_path / "model", tmp_path / "out.csv"
    dump_svmlight_file(FEATURES[order], TRUTH[order], str(rows), multilabel=True)
    report = cli("train", rows, "--metric", "macro_f1", "--out", model, "--json").report
    assert (report["classes"], report["test"]["rows"]) == ([0, 1, 2], 120)
    assert report["test"]["value"] > 0.7
    local = sparkcm.train(rows, "macro_f1", engine="local").report.to_dict()
    assert (report["rule"], report["test"]) == (local["rule"], local["test"])

    assert cli("predict", model, rows, "--out", out).status == 0
    true, decided = (as_matrix(split(read_csv(out)[x]), "012") for x in ("label", "prediction"))
    assert (true == TRUTH[order]).all()
    value = cli("evaluate", model, rows, "--json").report["test"]["value"]
    assert value == pytest.approx(reference("macro_f1", true, decided))
    assert "SUBSTR" in local_cli("export", model, "--format", "sql").out


@pytest.mark.parametrize("top", [None, 2])
def test_sparse_vectors_are_tuned_on_as_a_matrix_is(cli, tmp_path, top):
    scores, truth = scored(kept=3)
    rows, model, out = tmp_path / "rows.parquet", tmp_path / "model", tmp_path / "out.parquet"
    parquet.write_table(as_table(scores, truth), rows)
    flags = ["--scores", "probability", "--metric", "macro_f1", *(["--top", top] if top else [])]
    report = cli("tune", rows, *flags, "--out", model, "--json").report
    rule = sparkcm.tune(scores, truth, "macro_f1", top=top)
    assert report["tuning"] == rule.report.to_dict()["tuning"]
    assert cli("predict", model, rows, "--out", out).status == 0
    decided = parquet.read_table(out).sort_by("id")["prediction"].to_pylist()
    assert decided == as_lists(rule.predict(scores))


def test_columns_of_0_and_1_get_a_prediction_each_and_their_probabilities_can_be_tuned_on(
    local_cli, tmp_path
):
    rows, model, out = tmp_path / "rows.csv", tmp_path / "model", tmp_path / "out.csv"
    indicators().to_csv(rows, index=False)
    flags = ["--labels", ",".join(TEAMS), "--metric", "micro_f1", "--json"]
    assert local_cli("train", rows, *flags, "--out", model).report["features"] == ["x", "y", "z"]
    assert local_cli("predict", model, rows, "--probabilities", "--out", out).status == 0
    decided = pd.read_csv(out)[[f"prediction_{name}" for name in TEAMS]].to_numpy()
    assert (decided == sparkcm.load(model).predict(frame())).all()
    assert reference("micro_f1", TRUTH, decided) > 0.7
    backwards = ",".join(f"p_{name}" for name in TEAMS[::-1])
    tuned = local_cli(
        "tune", out, *flags, "--scores", backwards, "--out", tmp_path / "tuned"
    ).report
    assert tuned["tuning"]["value"] >= reference("micro_f1", TRUTH, decided)


@pytest.mark.parametrize("form", ["csv", "json", "lists", "printed"])
def test_every_form_of_sets_gives_one_model(tmp_path, form):
    sets = as_lists(TRUTH, TEAMS)
    rows = frame(label=list(map(", ".join, sets)) if form == "csv" else sets)
    if form != "lists":
        path = tmp_path / ("rows.jsonl" if form == "json" else "rows.csv")
        rows.to_json(path, orient="records", lines=True) if form == "json" else rows.to_csv(
            path, index=False
        )
        rows = path
    model = sparkcm.train(rows, "sample_f1")
    assert model.rule.classes == TEAMS
    expected = sparkcm.train(indicators(), "sample_f1", labels=TEAMS).predict(frame())
    assert model.predict(frame()).tolist() == as_lists(expected, TEAMS)


def test_each_label_gets_scikit_learns_logistic_regression():
    model = sparkcm.train(indicators(), "micro_f1", labels=TEAMS, test_fraction=0)
    strength = model.report.to_dict()["learner"]["penalty"]
    scaled = StandardScaler().fit_transform(FEATURES)
    fits = (LogisticRegression(C=1 / strength, tol=1e-9).fit(scaled, y) for y in TRUTH.T)
    expected = np.column_stack([fit.predict_proba(scaled)[:, 1] for fit in fits])
    np.testing.assert_allclose(model.predict_proba(frame()), expected, atol=2e-3)


def test_a_saved_model_decides_as_before_and_its_rule_may_be_edited(tmp_path):
    sets = as_lists(TRUTH, ["<b>", "b", "c"])
    model = sparkcm.train(frame(label=sets), "macro_f1", constraints=["recall(class=*) >= 0.9"])
    model.save(tmp_path / "model")
    loaded = sparkcm.load(tmp_path / "model")
    assert loaded.predict(frame()).tolist() == model.predict(frame()).tolist()
    assert list(loaded.decide(frame()[5:7], probabilities=True)) == [
        "prediction",
        "p_<b>",
        "p_b",
        "p_c",
    ]
    assert loaded.predict([]).tolist() == []
    assert "<b>" not in (page := (tmp_path / "model" / "report.html").read_text())
    assert "&lt;b&gt;" in page
    saved = json.loads(loaded.rule.to_json()) | {"thresholds": [2, 2, 1e-300]}
    (tmp_path / "model" / "rule.json").write_text(json.dumps(saved))
    assert sparkcm.load(tmp_path / "model").predict(frame()[:2]).tolist() == [["c"], ["c"]]


def test_weights_ids_and_times_are_honoured():
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(600), "D")
    rows = frame(
        label=as_lists(TRUTH), w=1.0 + np.arange(600) % 3, who=np.arange(600) // 4, day=days
    )
    model = sparkcm.train(rows, "micro_f1", weight="w", id="who", time="day", test_after=days[499])
    decided = as_matrix(model.predict(rows[500:]), range(3))
    expected = reference("micro_f1", TRUTH[500:], decided, rows["w"][500:])
    assert model.report.metrics()["test_value"] == pytest.approx(expected)
    assert model.report.to_dict()["features"] == ["x", "y", "z"]


def test_an_invalid_row_is_refused_or_gets_no_labels(local_cli, tmp_path):
    scores, truth = scored(50)
    scores[0, 0] = np.nan
    rows, model, out = tmp_path / "rows.parquet", tmp_path / "model", tmp_path / "out.parquet"
    parquet.write_table(as_table(scores, truth), rows)
    tune = ["tune", rows, "--scores", "probability", "--metric", "micro_f1", "--out", model]
    assert "in 1 row of column 'probability'" in local_cli(*tune).err
    assert local_cli(*tune, "--skip-invalid", "--json").report["skipped_rows"] == 1
    assert (local_cli("predict", model, rows, "--out", out).status, out.exists()) == (2, False)
    assert local_cli("predict", model, rows, "--out", out, "--skip-invalid").status == 0
    assert parquet.read_table(out)["prediction"].is_null().to_pylist() == [True] + [False] * 49


def test_a_label_that_the_model_never_saw_is_an_error():
    model = sparkcm.train(frame(label=as_lists(TRUTH, TEAMS)), "micro_f1")
    with pytest.raises(sparkcm.SparkcmError, match="not one of those known"):
        model.evaluate(frame(label=as_lists(TRUTH, ["billing", "legal", "other"])))


def test_sets_that_were_taken_for_classes_bring_a_warning():
    rows = frame(label=[",".join(each) or "none" for each in as_lists(TRUTH, TEAMS)])
    with pytest.warns(sparkcm.SparkcmWarning, match="--labels"):
        sparkcm.train(rows, "macro_f1", learner="linear")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": 1}, "does not cover"),
        ({"metric": "f1"}, "Those that do are"),
        ({"data": frame(label=TRUTH[:, 0])}, "has several labels"),
        (
            {"data": frame(label=[list(range(at, at + 4)) for at in range(0, 2400, 4)])},
            "takes 2,000",
        ),
        ({"data": frame(label=[[0, 1]] * 600)[:2]}, "too few|none is left"),
        ({"data": indicators().replace({"legal": {1: 7}}), "labels": TEAMS}, "neither 0 nor 1"),
    ],
)
def test_what_train_does_not_cover_is_refused(options, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        sparkcm.train(**{"data": frame(label=as_lists(TRUTH)), "metric": "micro_f1", **options})


@pytest.mark.parametrize(
    ("name", "micro", "macro"),
    [
        ("emotions", 0.672, 0.683),
        pytest.param("scene", 0.701, 0.712, marks=pytest.mark.slow),
        pytest.param("enron", 0.604, 0.240, marks=pytest.mark.slow),
        pytest.param("bibtex", 0.481, 0.400, marks=pytest.mark.slow),
    ],
)
def test_the_public_sets_reach_the_reference(data, name, micro, macro):
    train, test = (data / "multilabel" / f"{name}_{part}.libsvm.gz" for part in ("train", "test"))
    for metric, wanted in (("micro_f1", micro), ("macro_f1", macro)):
        model = sparkcm.train(train, metric, test=test, engine="local")
        assert model.report.metrics()["test_value"] > wanted - 0.005
