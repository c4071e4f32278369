"""Flags for reading, costs files and job files, as people save them."""

import pandas as pd
import pytest

from sparkcm.cli.arguments import parse
from sparkcm.core.errors import SparkcmError
from sparkcm.pipeline.costs import read_costs
from tests.test_saved import SAVED


def test_the_flags_for_reading_settle_what_a_file_leaves_open(cli, tmp_path):
    (tmp_path / "rows").write_bytes("да:1.000\nнет:500\nда:2.000\n".encode("cp1251"))
    report = cli(
        *("tune", tmp_path / "rows", "--out", tmp_path / "model", "--json", "--metric", "f1"),
        *("--input-format", "csv", "--no-header", "--delimiter", ":", "--decimal", ","),
        *("--encoding", "cp1251", "--label", "_c0", "--scores", "_c1", "--positive", "да"),
    ).report
    assert 500 < report["rule"]["atoms"][0]["threshold"] <= 1_000


def test_columns_may_be_named_like_ours_and_a_test_file_must_have_them(cli, tmp_path):
    rows = pd.DataFrame({"probability": range(60), "prediction": list("abc") * 20})
    rows.assign(label=rows.probability > 29).to_csv(tmp_path / "rows.csv")
    rows.assign(label=True).drop(columns="prediction").to_csv(tmp_path / "narrow.csv")
    command = ["train", tmp_path / "rows.csv", "--metric", "f1", "--out", tmp_path / "model"]
    refused = cli(*command, "--test", tmp_path / "narrow.csv").err
    assert "no input column 'prediction'" in refused
    assert "Fitting" not in refused
    assert cli(*command, "--json").report["features"] == ["probability", "prediction"]


def test_a_table_that_cannot_last_is_reported(spark_cli):
    command = ["predict", SAVED / "scores-1", SAVED / "rows.csv", "--out"]
    assert "no metastore" in spark_cli(*command, "table:fleeting").err
    assert "database does not exist" in spark_cli(*command, "table:absent.decided").err


@pytest.mark.parametrize(
    ("content", "decimal"),
    [
        ("Cost,True,Predicted\r\n1000, café ,b\r\n".encode("utf-16"), None),
        ("true;predicted;cost\ncafé;b;1.000\n".encode("cp1252"), ","),
    ],
)
def test_a_costs_file_is_read_like_any_other(engine, tmp_path, content, decimal):
    (tmp_path / "costs.csv").write_bytes(content)
    assert read_costs(engine, str(tmp_path / "costs.csv"), decimal) == {"café": {"b": 1_000}}


@pytest.mark.parametrize(("rows", "message"), [("a,b,\n", "no cost"), ("a,b,2\n" * 2, "two rows")])
def test_a_missing_or_repeated_cost_is_named(engine, tmp_path, rows, message):
    (tmp_path / "costs.csv").write_text("true,predicted,cost\nb,a,1\n" + rows)
    with pytest.raises(SparkcmError, match=f"{message} for true 'a' and predicted 'b'"):
        read_costs(engine, str(tmp_path / "costs.csv"))


@pytest.mark.parametrize("command", [("train",), ("tune", "--scores", "x")])
def test_a_misspelt_label_that_stops_the_job_is_named(cli, tmp_path, command):
    labels = ["FRAUD", *["fraud", "ok"] * 10]
    pd.DataFrame({"x": range(21), "label": labels}).to_csv(tmp_path / "rows.csv", index=False)
    flags = "--metric", "f1", "--positive", "fraud", "--out", tmp_path / "model"
    outcome = cli(*command, tmp_path / "rows.csv", *flags)
    assert outcome.status == 2
    assert "(FRAUD, fraud, ok)" in outcome.err
    assert "differ only in letter case" in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_job_file_may_come_from_windows(tmp_path, encoding):
    text = 'data = "é.csv"\nmetric = "f1"\nout = "m"\nfeatures = """a,\nb"""\nno_header = true\n'
    (tmp_path / "job.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    args = parse(["train", "--config", str(tmp_path / "job.toml")])
    assert (args.data, args.features, args.no_header) == ("é.csv", ["a", "b"], True)
