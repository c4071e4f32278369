"""`sparkcm.train` and `sparkcm.load`, on rows in memory."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import confusion_matrix, f1_score

import sparkcm
from sparkcm import SparkcmError, SparkcmWarning
from tests.problems import loans
from tests.test_saved import SAVED

ROWS, NEW = loans(1_500, seed=0), loans(200, seed=1).set_axis(range(500, 700))
OPTIONS = {"metric": "f1", "label": "late", "id": "account"}


@pytest.fixture(scope="module")
def model():
    return sparkcm.train(ROWS, **OPTIONS)


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_frame_a_table_and_a_path_give_the_commands_model(model, local_cli, tmp_path):
    ROWS.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = (f"--{name}={value}" for name, value in OPTIONS.items())
    report = local_cli("train", path, *flags, "--out", tmp_path / "model", "--json").report
    others = [sparkcm.train(each, **OPTIONS, engine="local") for each in (pa.table(ROWS), path)]
    for each in (model, *others):
        assert each.rule == sparkcm.load(tmp_path / "model").rule
        assert each.report.to_dict()["test"]["confusion"] == report["test"]["confusion"]


@pytest.mark.slow
def test_a_spark_frame_is_trained_on_spark_and_tested_on_the_same_rows(model, spark):
    report = sparkcm.train(spark.createDataFrame(ROWS), **OPTIONS).report.to_dict()
    assert report["diagnostics"]["engine"] == "spark"
    assert report["test"]["confusion"] == model.report.to_dict()["test"]["confusion"]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    "form",
    [
        pa.table,
        lambda rows: rows.to_dict("records"),
        lambda rows: rows.to_dict("list"),
        lambda rows: rows.iloc[:, ::-1].astype(str),
        lambda rows: rows.convert_dtypes().astype({"features": "category"}),
        lambda rows: rows.drop(columns=["late", "account"]).assign(unused=object()),
    ],
)
def test_rows_in_any_form_get_the_same_answers(model, folder, form):
    loaded = sparkcm.load(folder)
    assert (loaded.predict_proba(form(NEW)) == model.predict_proba(NEW)).all()
    assert (loaded.predict(form(NEW)) == model.predict(NEW)).all()


def test_the_answers_agree_with_each_other_and_with_scikit_learn(model):
    labels, probabilities = model.predict(NEW), model.predict_proba(NEW)
    assert model.rule.classes == ["no", "yes"]
    assert (model.rule.predict(probabilities) == labels).all()
    assert model.decide(NEW).equals(pd.DataFrame({"prediction": labels}, NEW.index, dtype=object))
    test = model.evaluate(NEW).to_dict()["test"]
    assert test["confusion"] == confusion_matrix(NEW.late, labels).tolist()
    assert test["value"] == pytest.approx(f1_score(NEW.late, labels, pos_label="yes"))
    matrix = sparkcm.confusion_matrix(NEW.join(model.decide(NEW)), "late")
    assert matrix.to_numpy().tolist() == test["confusion"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["dense-2", "online-1", "mixtures-1/assembled", "mixtures-1/id"])
def test_threads_that_each_ask_for_one_row_get_the_answers_of_the_batch(name):
    rows = pd.read_csv((SAVED / name).parent / "rows.csv", dtype={"case": str})[:80]
    whole, model = sparkcm.load(SAVED / name), sparkcm.load(SAVED / name)
    with ThreadPoolExecutor(8) as pool:
        for method in ("predict", "predict_proba"):
            answers = pool.map(getattr(model, method), rows.to_dict("records"))
            assert (np.concatenate(list(answers)) == getattr(whole, method)(rows)).all()


def test_no_rows_give_no_answers(model):
    assert (model.predict([]).shape, model.predict_proba(NEW[:0]).shape) == ((0,), (0, 2))


def test_an_invalid_row_is_refused_or_left_undecided():
    model, rows = sparkcm.load(SAVED / "scores-2"), [{"score": 0.9}, {"score": None}]
    with pytest.raises(SparkcmError, match="in 1 row of column 'score'"):
        model.predict(rows)
    assert model.setHandleInvalid("skip").predict(rows).tolist() == ["yes", None]


def test_a_word_among_numbers_is_a_warning_and_a_missing_column_an_error(model):
    with pytest.warns(SparkcmWarning, match="such cell is 'high'"):
        model.predict([{"income.k": x, "features": "north"} for x in (40, 50, "high")])
    with pytest.raises(SparkcmError, match=r"no feature column 'income\.k'"):
        model.predict([{"income": 40, "features": "north"}])


FILES = [
    "input.json",
    "report.json",
    "rule.json",
    "manifest.json",
    "spark/metadata/part-00000",
    "spark/scorer/part-00000.parquet",
]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("harm", ["missing", "cut short"])
def test_a_missing_or_cut_file_is_named(folder, name, harm):
    file = folder / name
    file.unlink() if harm == "missing" else file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(SparkcmError, match=name):
        sparkcm.load(folder)


def test_a_change_that_still_parses_is_named(folder):
    text = (folder / "input.json").read_text()
    (folder / "input.json").write_text(text.replace('"north"', '"nord"'))
    with pytest.raises(SparkcmError, match=r"input\.json' is damaged"):
        sparkcm.load(folder)


@pytest.mark.parametrize("name", ["dense-1", "sparse-1"])
@pytest.mark.parametrize("harm", ["missing", "cut short"])
def test_a_first_version_with_damaged_coefficients_is_refused(tmp_path, name, harm):
    (file,) = shutil.copytree(SAVED / name, tmp_path / name).rglob("*.parquet")
    file.unlink() if harm == "missing" else file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(SparkcmError, match="scorer"):
        sparkcm.load(tmp_path / name)


def test_line_ends_from_windows_are_no_damage(model, folder):
    for file in folder.glob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert (sparkcm.load(folder).predict(NEW) == model.predict(NEW)).all()


def test_an_edited_rule_decides_with_a_warning(folder):
    rule = json.loads((folder / "rule.json").read_text())
    rule["atoms"][0]["threshold"] = 0
    (folder / "rule.json").write_text(json.dumps(rule))
    with pytest.warns(SparkcmWarning, match="has changed since it was saved"):
        assert set(sparkcm.load(folder).predict(NEW)) == {"yes"}


def test_only_a_model_is_replaced_and_only_if_asked(folder, tmp_path):
    other = sparkcm.load(SAVED / "dense-1")
    with pytest.raises(SparkcmError, match="already exists"):
        other.save(folder)
    other.save(folder, overwrite=True)
    assert sparkcm.load(folder).rule == other.rule
    with pytest.raises(SparkcmError, match="sparkcm did not write it"):
        other.save(tmp_path, overwrite=True)


def test_the_folder_still_holds_a_stage_that_spark_loads(model, folder, spark):
    stage = sparkcm.TunedClassifierModel.load(str(folder / "spark"))
    rows = spark.createDataFrame([([20.0, 0.0, 1.0],)], "features array<double>")
    expected = model.predict_proba({"income.k": 20, "features": "south"})[0]
    assert list(stage.transform(rows).first().probability) == expected.tolist()
