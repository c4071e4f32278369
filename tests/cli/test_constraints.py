import duckdb
import numpy as np
import pandas as pd
import pytest

from tests.core.search.constrained.reference import two_groups


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """After June the labels turn to noise."""
    scores, labels, groups = two_groups(1_200, 0)
    days = pd.date_range("2025-01-01", periods=1_200, freq="4h")
    labels = np.where(days > "2025-06-30", np.arange(1_200) % 2, labels)
    path = tmp_path_factory.mktemp("constraints") / "rows.csv"
    columns = {"score": scores, "label": labels, "sex": [f"{g}.0" for g in groups], "day": days}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def test_infeasible_constraints_exit_with_3_and_write_nothing(cli, rows, tmp_path):
    flags = ["--constraint", "recall >= 0.95", "--constraint", "precision >= 0.95"]
    outcome = cli(
        "tune", rows, "--scores", "score", "--metric", "f1", "--out", tmp_path / "m", *flags
    )
    assert outcome.status == 3
    assert "The closest attainable precision" in outcome.err
    assert list(tmp_path.iterdir()) == []


def test_a_constraint_missed_on_later_rows_exits_with_4_and_leaves_the_old_model(
    cli, rows, tmp_path
):
    (tmp_path / "job.toml").write_text(
        "metric = 'recall'\nconstraint = ['precision >= 0.85', 'fpr <= 0.5']\n"
        "time = 'day'\ntest-after = 2025-06-30\nscores = 'score'\noverwrite = true\n"
    )
    flags = ["tune", rows, "--config", tmp_path / "job.toml", "--out", tmp_path / "m"]
    report = cli(*flags, "--json").report
    assert (report["tuning"]["rows"], report["test"]["rows"]) == (1_081, 119)
    assert [each["met"] for each in report["test"]["constraints"]] == [False, True]
    before = (tmp_path / "m" / "report.json").read_text()
    outcome = cli(*flags, "--require-constraints")
    assert outcome.status == 4
    assert "MISSED" in outcome.out
    assert "Other thresholds" in outcome.out
    assert (tmp_path / "m" / "report.json").read_text() == before


def test_a_rule_for_each_group_predicts_rows_as_typed_and_exports_the_same(cli, rows, tmp_path):
    model, out = tmp_path / "m", tmp_path / "out.csv"
    fair = [
        "--group",
        "sex",
        "--group-rule",
        "per_group",
        "--constraint",
        "demographic_parity <= 0.02",
    ]
    outcome = cli("tune", rows, "--scores", "score", "--metric", "accuracy", "--out", model, *fair)
    assert "Each group on the tuning rows" in outcome.out
    assert cli("predict", model, rows, "--out", out).status == 0
    assert set(pd.read_csv(out, dtype=str)["sex"]) == {"0.0", "1.0"}
    decided = pd.read_csv(out)
    assert np.ptp(decided.groupby("sex")["prediction"].mean()) <= 0.02
    sql = cli("export", model, "--format", "sql", "--dialect", "duckdb").out
    assert duckdb.from_df(decided).filter(f"({sql}) IS DISTINCT FROM prediction").fetchall() == []
    assert cli("export", f"file://{model}").out == (model / "rule.json").read_text()
