import csv
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, f1_score

import sparkcm
from sparkcm.cli.main import main
from tests.problems import GAUSSIAN_OPTIMA, calibrated, loans
from tests.test_saved import SAVED


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds train.csv, new.csv, scores.csv, and a model of the first."""
    folder = tmp_path_factory.mktemp("loans")
    loans(1_000, seed=0).to_csv(folder / "train.csv", index=False)
    loans(300, seed=1).to_csv(folder / "new.csv", index=False)
    probabilities, labels = calibrated(400, 3, seed=0)
    scores = pd.DataFrame(probabilities, columns=["p_ok", "p_<b>", "p_lost"])
    scores.assign(label=np.array(["ok", "<b>", "lost"])[labels]).to_csv(
        folder / "scores.csv", index=False
    )
    flags = [
        "--label",
        "late",
        "--id",
        "account",
        "--metric",
        "f1",
        "--holdout",
        "0.4",
        "--engine=local",
    ]
    assert main(["train", str(folder / "train.csv"), *flags, "--out", str(folder / "model")]) == 0
    return folder


def test_train_saves_a_rule_and_a_tested_report(folder):
    report = json.loads((folder / "model" / "report.json").read_text())
    assert report["features"] == ["income.k", "features"]
    assert report["positive_label"] == "yes"
    assert report["test"]["rows"] == pytest.approx(200, abs=40)
    assert report["test"]["interval"][0] < report["test"]["value"] < report["test"]["interval"][1]
    assert (
        0.1 < sparkcm.Rule.from_json((folder / "model" / "rule.json").read_text()).threshold < 0.6
    )


@pytest.mark.quick_cases(1)
def test_predict_evaluate_and_load_agree_and_keep_the_rows_as_typed(cli, spark, folder, tmp_path):
    assert (
        cli("predict", folder / "model", folder / "new.csv", "--out", tmp_path / "out.csv").status
        == 0
    )
    with (folder / "new.csv").open() as source, (tmp_path / "out.csv").open() as result:
        given, written = list(csv.reader(source)), list(csv.reader(result))
    assert [row[:-1] for row in written] == given
    truth, decided = [row[-2] for row in written[1:]], [row[-1] for row in written[1:]]

    test = cli("evaluate", folder / "model", folder / "new.csv", "--json").report["test"]
    assert test["confusion"] == confusion_matrix(truth, decided).tolist()
    assert test["value"] == pytest.approx(f1_score(truth, decided, pos_label="yes"))

    typed = spark.read.csv(str(folder / "new.csv"), header=True, inferSchema=True).drop("late")
    assert [
        row.prediction for row in sparkcm.load(folder / "model").transform(typed).collect()
    ] == decided


def test_tune_equals_tuning_in_memory_and_escapes_its_labels(cli, folder, tmp_path):
    flags = ["--scores", "p_ok,p_<b>,p_lost", "--metric", "gmean", "--out", tmp_path / "model"]
    shown = cli("tune", folder / "scores.csv", *flags).out
    scores = pd.read_csv(folder / "scores.csv", float_precision="round_trip")
    labels = scores.pop("label")
    rule = sparkcm.Rule.from_json((tmp_path / "model" / "rule.json").read_text())
    assert (rule.predict(scores) == sparkcm.tune(scores, labels, "gmean").predict(scores)).all()
    assert "for the most probable class" in shown
    assert max(map(len, shown.splitlines())) <= 100
    page = (tmp_path / "model" / "report.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_a_job_file_gives_flags_and_the_command_line_wins(cli, folder, tmp_path):
    (tmp_path / "costs.csv").write_text("true,predicted,cost\nlost,ok,10\nok,lost,1\nok,<b>,1\n")
    (tmp_path / "job.toml").write_text(
        f"data = '{folder / 'scores.csv'}'\nscores = ['p_ok', 'p_<b>', 'p_lost']\njson = true\n"
        f"metric = 'gmean'\nseed = 5\ntest = 'absent.csv'\nout = '{tmp_path / 'model'}'\n"
    )
    flags = ["--metric", "cost", "--costs", tmp_path / "costs.csv", "--test-fraction", "0.25"]
    report = cli("tune", "--config", tmp_path / "job.toml", *flags).report
    assert (report["metric"], report["params"]["seed"]) == ("cost", 5)
    amounts = np.array([[0, 1, 1], [0, 0, 0], [10, 0, 0]])
    assert report["test"]["rows"] == pytest.approx(100, abs=2)
    paid = (amounts * report["test"]["confusion"]).sum()
    assert report["test"]["value"] == pytest.approx(paid / report["test"]["rows"])


@pytest.mark.quick_cases(1)
def test_the_split_does_not_depend_on_the_files_format(cli, folder, tmp_path):
    scores = pd.read_csv(folder / "scores.csv").round(6)
    scores.to_parquet(tmp_path / "a.parquet")
    scores[::-1].to_csv(tmp_path / "b.csv", sep=";", decimal=",", index=False)
    flags = [
        "--scores",
        "p_ok,p_<b>,p_lost",
        "--metric",
        "accuracy",
        "--test-fraction",
        "0.5",
        "--json",
    ]
    first, second = (
        cli("tune", tmp_path / name, *flags, "--out", tmp_path / name[0]).report["test"]
        for name in ("a.parquet", "b.csv")
    )
    assert first | {"calibration": None} == second | {"calibration": None}  # its sums are floats


@pytest.mark.slow
def test_generated_rows_give_the_known_optima(local_cli, tmp_path):
    paths = [tmp_path / "tune.parquet", tmp_path / "fresh.parquet"]
    for seed, path in enumerate(paths):
        assert (
            local_cli("generate", "gaussian", "--rows", 10**6, "--seed", seed, "--out", path).status
            == 0
        )
    tuning, fresh = map(pd.read_parquet, paths)
    scores = ["p0", "p1", "p2"]
    for metric, best in GAUSSIAN_OPTIMA.items():
        rule = sparkcm.tune(tuning[scores], tuning["label"], metric)
        report = rule.evaluate(fresh[scores], fresh["label"], metric)
        assert report.metrics()["test_value"] == pytest.approx(best, abs=0.005)


@pytest.mark.quick_cases(1)
def test_kdd_shaped_data_goes_from_text_to_predictions(cli, tmp_path):
    rows, model, out = tmp_path / "kdd.libsvm", tmp_path / "model", tmp_path / "out.parquet"
    assert cli("generate", "kddb", "--rows", 20_000, "--out", rows).status == 0
    report = cli(
        "train", rows, "--metric", "hmean", "--holdout", 0.2, "--out", model, "--json"
    ).report
    assert report["classes"] == [0, 1]
    assert report["test"]["value"] > report["test"]["baseline"] + 0.1
    assert cli("predict", model, rows, "--out", out).status == 0
    counts = sparkcm.confusion_matrix(pd.read_parquet(out)).to_numpy().tolist()
    assert cli("evaluate", model, rows, "--json").report["test"]["confusion"] == counts


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (None, [], "rows.csv"),
        ("", [], "is empty"),
        ("label,p\n", [], "no rows"),
        ("label,score\n0,.1\n1,.9\n", [], "no score column 'p'"),
        ("label,p\n1,.1\n1,.9\n", [], "only one class"),
        ("label,p\n0,NaN\n1,.9\n0,.2\n", [], "in 1 row of column 'p'"),
        ("label,p\n0,high\n1,.9\n", [], "such as 'high'"),
        ("label,p,q\n0,-.1,1.1\n1,.1,.9\n", ["--scores", "p,q"], "negative"),
        ("label,p,q\n0,.9,.1\n1,.1,.9\n2,.5,.5\n", ["--scores", "p,q"], "holds 3 classes"),
        ("label,p\n" + "".join(f"{i},.5\n" for i in range(99)), [], "an id or a measurement"),
        ("label,p\n0,.1\n1,.9\n", ["--metric", "f2"], "no metric 'f2'"),
        ("label,p\n0,.1\n1,.9\n", ["--metric", "roc_auc"], "no decision rule changes it"),
        ("label,p\n0,.1\n1,.9\n", ["--solver", "frank_wolfe"], "does not fit f1"),
        ("label,p\n0,.1\n1,.9\n", ["--test-fraction", "2"], "a share from 0"),
        ("label,p\n0,.1\n1,.9\n", ["--config", "absent.toml"], "Cannot read the job file"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(cli, tmp_path, text, flags, message):
    if text is not None:
        (tmp_path / "rows.csv").write_text(text)
    outcome = cli(
        "tune",
        tmp_path / "rows.csv",
        "--scores",
        "p",
        "--metric",
        "f1",
        "--out",
        tmp_path / "model",
        *flags,
    )
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert {path.name for path in tmp_path.iterdir()} <= {"rows.csv"}


def test_a_failed_run_leaves_the_old_model_whole(cli, folder):
    before = (folder / "model" / "report.json").read_text()
    flags = ["train", folder / "train.csv", "--metric", "f1", "--out", folder / "model"]
    assert "--overwrite" in cli(*flags, "--label", "late").err
    assert "an id or a measurement" in cli(*flags, "--label", "account", "--overwrite").err
    assert (folder / "model" / "report.json").read_text() == before


def test_predict_names_a_missing_or_clashing_column(cli, folder, tmp_path):
    flags = ["predict", folder / "model", "--out", tmp_path / "out.csv"]
    assert "no feature column 'income.k'" in cli(*flags, folder / "scores.csv").err
    assert "--prediction-col" in cli(*flags, folder / "new.csv", "--prediction-col", "late").err
    assert list(tmp_path.iterdir()) == []


def test_predict_counts_the_invalid_rows_or_leaves_them_undecided(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("id,score\n1,0.9\n2,\n3,NaN\n")
    flags = ["predict", SAVED / "scores-1", tmp_path / "rows.csv", "--out", tmp_path / "out.csv"]
    assert "in 2 rows of column 'score" in cli(*flags).err
    shown = cli(*flags, "--skip-invalid").out.splitlines()
    assert [line.split()[::2] for line in shown[1:]] == [
        ["1", "yes"],
        ["0", "no"],
        ["2", "(invalid,", "none)"],
    ]
    assert (tmp_path / "out.csv").read_text() == "id,score,prediction\n1,0.9,yes\n2,,\n3,NaN,\n"


def test_predict_writes_the_probabilities_and_counts_the_decisions(cli, folder, tmp_path):
    out = tmp_path / "out.csv"
    shown = cli(
        "predict", folder / "model", folder / "new.csv", "--probabilities", "--out", out
    ).out
    decided, model = pd.read_csv(out, float_precision="round_trip"), sparkcm.load(folder / "model")
    assert list(decided)[-3:] == ["prediction", "p_no", "p_yes"]
    assert (decided[["p_no", "p_yes"]] == model.predict_proba(decided)).all(axis=None)
    assert ((decided.p_yes >= model.rule.threshold) == (decided.prediction == "yes")).all()
    counts = {label: int(rows) for rows, _, label in map(str.split, shown.splitlines()[1:])}
    assert counts == decided.prediction.value_counts().to_dict()
