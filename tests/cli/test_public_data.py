import pytest


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("name", "metric", "floor"),
    [
        pytest.param("tabular/covtype.csv.gz", "gmean", 0.68, marks=pytest.mark.slow),
        ("tabular/pageblocks.csv.gz", "gmean", 0.88),
        pytest.param("tabular/credit_default.csv.gz", "f1", 0.50, marks=pytest.mark.slow),
        pytest.param("sparse/rcv1_binary.libsvm.gz", "f1", 0.955, marks=pytest.mark.slow),
    ],
)
def test_the_default_reaches_its_floor_on_the_test_rows(cli, data, tmp_path, name, metric, floor):
    report = cli("train", data / name, "--metric", metric, "--out", tmp_path / "m", "--json").report
    assert report["test"]["value"] >= floor
