import pytest


@pytest.mark.parametrize(
    ("name", "metric", "floor"),
    [
        pytest.param("tabular/covtype.csv.gz", "gmean", 0.68, marks=pytest.mark.slow),
        ("tabular/pageblocks.csv.gz", "gmean", 0.88),
        ("tabular/credit_default.csv.gz", "f1", 0.50),
        ("sparse/rcv1_binary.libsvm.gz", "f1", 0.955),
    ],
)
def test_the_default_reaches_its_floor_on_the_test_rows(cli, data, tmp_path, name, metric, floor):
    report = cli("train", data / name, "--metric", metric, "--out", tmp_path / "m", "--json").report
    assert report["test"]["value"] >= floor
