"""Rules, reports, SQL and decisions stay as they are, unless a change corrects a named fault.

`pytest tests/golden --update-golden` writes the results again. Read the diff before you keep it.
"""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from tests.golden.jobs import JOBS, table

_NUMBER = re.compile(r"\d+\.\d+(?:e-?\d+)?")
_OF_A_REPORT = "metric", "solver", "classes", "rule", "comparison", "unconstrained_value"
_CHARTS = "calibration", "capacity"


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    table().to_csv(path := tmp_path_factory.mktemp("golden") / "rows.csv", index=False)
    return path


def result_of(cli, job, rows, folder):
    command, *flags = job.split()
    report = cli(command, rows, *flags, "--out", folder / "model", "--json").report
    result = {key: report[key] for key in _OF_A_REPORT}
    result["warnings"] = [each["code"] for each in report["warnings"]]
    for name in ("tuning", "test"):
        part = report[name] or {}
        result[name] = {key: x for key, x in part.items() if x is not None and key not in _CHARTS}
    sql = cli("export", folder / "model", "--format", "sql", "--draw", "u").out
    result["sql"] = [_NUMBER.sub("#", sql), [float(each) for each in _NUMBER.findall(sql)]]
    assert cli("predict", folder / "model", rows, "--out", folder / "out.csv").status == 0
    added = pd.read_csv(folder / "out.csv", dtype=str, nrows=150).filter(regex="prediction|review")
    result["decisions"] = {name: "".join(column.str[0]) for name, column in added.items()}
    return result


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, each in items for k, v in leaves(each, f"{path}/{key}").items()}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_gives_what_it_gave(request, local_cli, rows, tmp_path, name):
    if name == "many_confident":  # its programme has several optima, and HiGHS chooses
        pytest.importorskip("scipy", "1.15")
    found = result_of(local_cli, JOBS[name], rows, tmp_path)
    path = Path(__file__).parent / "results" / f"{name}.json"
    if request.config.getoption("update_golden"):
        short = json.loads(json.dumps(found), parse_float=lambda text: float(f"{float(text):.7g}"))
        lines = (f" {json.dumps(key)}: {json.dumps(each)}" for key, each in short.items())
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    expected = {
        key: pytest.approx(each, rel=1e-4, abs=1e-7) if isinstance(each, float) else each
        for key, each in leaves(json.loads(path.read_text())).items()
    }
    assert leaves(found) == expected
