import pandas as pd
import pytest


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("name", "metric", "floor"),
    [
        ("tabular/pageblocks.csv.gz", "gmean", 0.88),
        pytest.param("tabular/credit_default.csv.gz", "f1", 0.50, marks=pytest.mark.slow),
        pytest.param("sparse/rcv1_binary.libsvm.gz", "f1", 0.955, marks=pytest.mark.slow),
    ],
)
def test_the_default_reaches_its_floor_on_the_test_rows(cli, data, tmp_path, name, metric, floor):
    report = cli("train", data / name, "--metric", metric, "--out", tmp_path / "m", "--json").report
    assert report["test"]["value"] >= floor


@pytest.mark.slow
def test_logistic_regression_reaches_its_floor_on_covtype(cli, data, tmp_path):
    flags = "--metric", "gmean", "--learner", "logistic", "--out", tmp_path / "m", "--json"
    assert cli("train", data / "tabular/covtype.csv.gz", *flags).report["test"]["value"] >= 0.68


@pytest.mark.slow
def test_the_local_default_does_far_better_on_a_tenth_of_covtype(local_cli, data, as_csv, tmp_path):
    rows = as_csv(pd.read_csv(data / "tabular/covtype.csv.gz")[::10])
    report = local_cli("train", rows, "--metric", "gmean", "--out", tmp_path / "m", "--json").report
    assert report["test"]["value"] >= 0.8
