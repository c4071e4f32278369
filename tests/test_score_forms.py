"""Logits, scores that carry names, and "none of the above": in Python, on files and in SQL."""

import json
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.special import softmax
from sklearn.metrics import f1_score

import sparkcm
from tests.frames import from_arrow

NAMES = np.array(["card", "fee's", "loan", "pin"])
LAYOUTS = ["logits", "map", "struct", "pairs", "lists", "answer", "label"]


def routed(rows, seed=0, with_other=False):
    """Return logits and labels. Rows of the other class look like no class."""
    random = np.random.default_rng(seed)
    truth = random.choice(4, rows, p=[0.55, 0.25, 0.12, 0.08])
    is_other = random.random(rows) < 0.2 * with_other
    logits = (
        random.normal(size=(rows, 4)) + (2 + with_other) * np.eye(4)[truth] * ~is_other[:, None]
    )
    return logits, np.where(is_other, "none", NAMES[truth])


def as_given(layout, logits):
    """Return the scores and any labels beside them, as Arrow."""
    scores = softmax(logits, axis=1)
    order = np.argsort(-scores, axis=1)
    names, values = NAMES[order].tolist(), np.take_along_axis(scores, order, 1).tolist()
    pairs = [list(zip(*each, strict=True)) for each in zip(names, values, strict=True)]
    return {
        "logits": lambda: (pa.array(logits.tolist()), None),
        "map": lambda: (pa.array(pairs, pa.map_(pa.string(), pa.float64())), None),
        "struct": lambda: (pa.array(list(map(dict, pairs))), None),
        "pairs": lambda: (
            pa.array([[{"label": x, "score": y} for x, y in r] for r in pairs]),
            None,
        ),
        "lists": lambda: (pa.array(values), pa.array(names)),
        "answer": lambda: (
            pa.array([{"labels": x, "scores": y} for x, y in zip(names, values, strict=True)]),
            None,
        ),
        "label": lambda: (pa.array([x[0] for x in values]), pa.array([x[0] for x in names])),
    }[layout]()


def in_python(layout, logits):
    scores, names = as_given(layout, logits)
    rows = scores.to_pylist()
    return list(map(dict, rows)) if layout == "map" else rows, names and names.to_pylist()


def tuned(layout, logits, labels, metric="gmean", **options):
    scores, names = in_python(layout, logits)
    options |= {"logits": layout == "logits", "score_labels": names}
    return sparkcm.tune(scores, labels, metric, **options)


def table(layout, logits, labels):
    scores, names = as_given(layout, logits)
    columns = {"n": np.arange(len(labels)), "label": labels, "s": scores}
    return pa.table(columns | ({} if names is None else {"names": names}))


@pytest.mark.parametrize("layout", LAYOUTS[:-1])
def test_every_layout_decides_as_plain_probabilities_do(layout):
    (logits, labels), (later, truth) = routed(1_500), routed(500, 1)
    plain = sparkcm.tune(softmax(logits, axis=1), labels, "gmean")
    rule = sparkcm.Rule.from_json(tuned(layout, logits, labels).to_json())
    scores, names = in_python(layout, later)
    expected = plain.predict(softmax(later, axis=1))
    assert (rule.predict(scores, score_labels=names) == expected).all()
    report = rule.evaluate(scores, truth, "accuracy", score_labels=names)
    assert report.metrics()["test_value"] == pytest.approx((expected == truth).mean())


def test_a_label_with_its_confidence_is_the_positive_class_s_probability_folded():
    random = np.random.default_rng(0)
    positive = random.random(2_000)
    labels = np.where(random.random(2_000) < positive, "yes", "no")
    top, confidence = np.where(positive > 0.5, "yes", "no"), np.maximum(positive, 1 - positive)
    rule = sparkcm.tune(confidence, labels, "f1", score_labels=top)
    expected = sparkcm.tune(positive, labels, "f1").predict(positive)
    assert (rule.predict(confidence, score_labels=top) == expected).all()


@pytest.mark.parametrize("layout", ["logits", "pairs", "label"])
def test_none_of_the_above_is_as_good_as_the_best_cut_on_the_top_score(layout):
    (logits, labels), (later, truth) = routed(4_000, 0, True), routed(20_000, 1, True)
    rule = tuned(layout, logits, labels, "accuracy", other="none")
    scores, names = in_python(layout, later)
    decided, top = rule.predict(scores, score_labels=names), softmax(later, axis=1).max(axis=1)
    by_cuts = (np.where(top < x, "none", NAMES[later.argmax(axis=1)]) for x in np.arange(50) / 50)
    assert (decided == truth).mean() > max((each == truth).mean() for each in by_cuts) - 0.005
    report = rule.evaluate(scores, truth, "macro_f1", score_labels=names).to_dict()["test"]
    assert report["value"] == pytest.approx(f1_score(truth, decided, average="macro"))
    plain = NAMES[later.argmax(axis=1)]
    assert report["baseline"] == pytest.approx(f1_score(truth, plain, average="macro"))


@pytest.mark.parametrize(
    "options",
    [
        {"constraints": ["recall(class=none) >= 0.8"]},
        {"constraints": ["review_rate <= 10%"]},
        {"priors": {"none": 0.5}},
    ],
)
def test_none_of_the_above_goes_with_other_options(options):
    logits, labels = routed(2_000, 0, True)
    rule = tuned("logits", logits, labels, "accuracy", other="none", **options)
    decided, part = rule.decide(logits), rule.report.to_dict()["tuning"]
    assert all(each["met"] for each in part["constraints"])
    is_right = decided["review"] | (decided["prediction"] == labels)
    is_none = labels == "none"
    weights = np.where(is_none, 1 / is_none.sum(), 1 / (~is_none).sum())
    expected = np.average(is_right, weights=weights if "priors" in options else None)
    assert part["value"] == pytest.approx(expected)
    assert is_right[is_none].mean() > 0.4


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("other", [None, "none"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_commands_read_every_layout(cli, tmp_path, layout, other):
    logits, labels = routed(600, 0, bool(other))
    rows, path = table(layout, logits, labels), tmp_path / "rows.parquet"
    parquet.write_table(rows, path)
    flags = ["--scores", "s", "--metric", "gmean", "--test-fraction", 0.3, "--out", tmp_path / "m"]
    flags += ["--logits", "--classes", ",".join(NAMES)] if layout == "logits" else []
    flags += ["--score-labels", "names"] if "names" in rows.column_names else []
    report = cli("tune", path, *flags, *(["--other", other] if other else []), "--json").report
    assert report["test"]["value"] > 0.6
    assert cli("predict", tmp_path / "m", path, "--out", tmp_path / "out.parquet").status == 0
    decided = pd.read_parquet(tmp_path / "out.parquet").sort_values("n")["prediction"]
    scores, names = in_python(layout, logits)
    assert (sparkcm.load(tmp_path / "m").rule.predict(scores, score_labels=names) == decided).all()
    assert cli("monitor", tmp_path / "m", path).status == 0
    if layout != "logits":
        sql = cli("export", tmp_path / "m", "--format", "sql", "--dialect", "duckdb").out
        assert [x for (x,) in duckdb.sql(f"SELECT {sql} FROM rows").fetchall()] == list(decided)


def test_a_pipelines_answers_are_read_from_json_lines(local_cli, tmp_path):
    logits, labels = routed(500)
    rows = table("answer", logits, labels).to_pylist()
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = "--scores", "s", "--metric", "gmean", "--out", tmp_path / "m", "--json"
    expected = sparkcm.tune(softmax(logits, axis=1), labels, "gmean").report.to_dict()
    assert local_cli("tune", path, *flags).report["tuning"]["value"] == expected["tuning"]["value"]


@pytest.mark.focused
@pytest.mark.parametrize("layout", ["logits", "map", "lists"])
def test_the_stage_reads_them_and_is_saved(spark, tmp_path, layout):
    logits, labels = routed(500, 0, True)
    frame = from_arrow(spark, rows := table(layout, logits, labels))
    params = {"logits": True, "classes": list(NAMES)} if layout == "logits" else {}
    params |= {"scoreLabels": "names"} if "names" in rows.column_names else {}
    stage = sparkcm.DecisionTuner(metric="gmean", probabilityCol="s", other="none", **params)
    stage.fit(frame).save(str(tmp_path / "m"))
    model = sparkcm.DecisionModel.load(str(tmp_path / "m"))
    decided = [row.prediction for row in model.transform(frame).orderBy("n").collect()]
    scores, names = in_python(layout, logits)
    assert decided == model.rule.predict(scores, score_labels=names).tolist()
    assert "none" in decided


def in_sql(request, dialect, rows, sql):
    if dialect == "duckdb":
        return [x for (x,) in duckdb.sql(f"SELECT {sql} FROM rows ORDER BY n").fetchall()]
    if dialect == "spark":
        frame = from_arrow(request.getfixturevalue("spark"), rows).orderBy("n")
        return [x for (x,) in frame.selectExpr(sql).collect()]
    frame = pd.DataFrame(rows.to_pylist())
    for name, kind in zip(rows.column_names, rows.schema.types, strict=True):
        if pa.types.is_nested(kind):
            frame[name] = (frame[name].map(dict) if pa.types.is_map(kind) else frame[name]).map(
                json.dumps
            )
    frame.to_sql("rows", database := sqlite3.connect(":memory:"))
    return [x for (x,) in database.execute(f"SELECT {sql} FROM rows ORDER BY n")]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "spark"])
@pytest.mark.parametrize("other", [None, "none"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_sql_decides_as_python_does(request, layout, other, dialect):
    logits, labels = routed(400, 0, bool(other))
    rule = tuned(layout, logits, labels, "macro_f1", other=other, solver="soft_ascent")
    logits[:3] *= [[1e3], [-1e3], [0.01]] if layout == "logits" else 1
    rows, (scores, names) = table(layout, logits, labels), in_python(layout, logits)
    columns = list("abcd") if layout == "logits" else "s"
    if layout == "logits":
        rows = pa.table({"n": rows["n"], **dict(zip(columns, logits.T, strict=True))})
    sql = rule.to_sql(columns, dialect=dialect, score_labels=names and "names")
    assert in_sql(request, dialect, rows, sql) == rule.predict(scores, score_labels=names).tolist()


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (routed(40)[0], {}, "logits"),
        ([{"LABEL_0": 0.4, "LABEL_1": 0.6}] * 40, {}, "'LABEL_0'.*Spell them alike"),
        (softmax(routed(40)[0], axis=1), {"other": "nnoe"}, "no such row"),
        ([[0.5, 0.5]] * 40, {"score_labels": ["card"] * 40}, "does not go with their labels"),
        ([[0.5, 0.5]] * 40, {"score_labels": [["card", "card"]] * 40}, "named for no class"),
    ],
)
def test_a_mistake_is_named(scores, options, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        sparkcm.tune(scores, routed(40)[1], "accuracy", **options)


def test_a_map_that_pandas_has_read_is_still_a_map(local_cli, tmp_path):
    logits, labels = routed(600)
    parquet.write_table(table("map", logits, labels), file := tmp_path / "rows.parquet")
    frame, expected = pd.read_parquet(file), tuned("map", logits, labels)
    rule = sparkcm.tune(frame["s"], frame["label"], "gmean")
    decided = expected.predict(in_python("map", logits)[0]).tolist()
    assert rule.predict(frame["s"]).tolist() == decided
    flags = "--scores", "s", "--metric", "gmean", "--out", tmp_path / "m"
    assert local_cli("tune", file, *flags).status == 0
    model = sparkcm.load(tmp_path / "m")
    assert model.predict(frame).tolist() == model.predict(parquet.read_table(file)).tolist()
