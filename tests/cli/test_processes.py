"""What a new process needs, and what it leaves alone."""

import json
import shlex
import sys

import pytest

import sparkcm
from sparkcm.cli.arguments import parse
from tests.conftest import ROOT
from tests.processes import run, sparkcm_command
from tests.test_saved import SAVED


@pytest.mark.parametrize("version", [None, "11.0.2"])
def test_missing_or_old_java_gets_a_one_line_fix(tmp_path, version):
    if version:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "java").write_text(f"#!/bin/sh\necho 'version \"{version}\"' >&2\n")
        (tmp_path / "bin" / "java").chmod(0o755)
    outcome = sparkcm_command("demo", "--engine", "spark", folder=tmp_path, JAVA_HOME=str(tmp_path))
    assert outcome.returncode == 2
    (line,) = outcome.stderr.splitlines()
    assert "needs Java 17" in line
    assert "apt install" in line


@pytest.mark.slow  # .ci/package runs the demo too
def test_the_demo_runs_and_leaves_a_session_that_it_did_not_start(
    spark_cli, spark, tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    test = spark_cli("demo", "--json").report["test"]
    assert test["value"] > 0.44 > test["baseline"]
    assert spark.range(3).count() == 3


def test_executors_need_only_numpy_pandas_and_pyarrow(tmp_path):
    modules = "sparkcm.engines.spark.tasks, sparkcm.pipeline.train, sparkcm.pipeline.predict"
    others = {"scipy", "jinja2", "rich", "clevercsv", "charset_normalizer"}
    program = f"import sys, {modules}; sys.exit(bool({others} & set(sys.modules)))"
    assert run(sys.executable, "-c", program, folder=tmp_path).returncode == 0


def test_tuning_in_memory_needs_no_pyspark():
    program = (
        "import sys, sparkcm; rule = sparkcm.tune([0.2, 0.7], [0, 1], 'f1');"
        "sparkcm.Rule.from_json(rule.to_json()).to_sql('p'); sys.exit('pyspark' in sys.modules)"
    )
    assert run(sys.executable, "-c", program).returncode == 0


def test_the_version_is_printed():
    assert sparkcm_command("--version").stdout == f"sparkcm {sparkcm.__version__}\n"


@pytest.mark.parametrize("job", sorted(path.stem for path in ROOT.glob("jobs/*.py")))
def test_each_commands_help_has_an_example_that_is_accepted(job, capsys):
    with pytest.raises(SystemExit):
        parse([job, "--help"])
    example = shlex.split(capsys.readouterr().out.partition("example:")[2])
    assert parse(example[1:]).command == job


_WITHOUT_SPARK = """
import sys
from sparkcm.cli.main import main

assert main(["generate", "gaussian", "--rows", "2000", "--out", "rows.csv"]) == 0
assert main(["train", "rows.csv", "--features", "x1,x2", "--metric", "gmean", "--out", "m"]) == 0
assert main(["predict", "m", "rows.csv", "--out", "out.parquet"]) == 0
assert main(["evaluate", "m", "out.parquet", "--json"]) == 0
sys.exit("pyspark" in sys.modules)
"""


def test_local_files_need_no_java_and_load_no_pyspark(tmp_path):
    outcome = run(sys.executable, "-c", _WITHOUT_SPARK, folder=tmp_path, JAVA_HOME="none", PATH="")
    assert outcome.returncode == 0, outcome.stderr
    assert '"engine": "local"' in outcome.stdout


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["dense-1", "spark35-1", "online-1", "dense-2"])
def test_a_saved_model_serves_without_java(name):
    program = (
        f"import pandas, sparkcm; rows = pandas.read_csv({str(SAVED / 'rows.csv')!r});"
        f"print(sparkcm.load({str(SAVED / name)!r}).evaluate(rows).to_dict()['test']['confusion'])"
    )
    outcome = run(sys.executable, "-c", program, JAVA_HOME="none", PATH="")
    saved = json.loads((SAVED / name / "report.json").read_text())
    assert json.loads(outcome.stdout) == saved["test"]["confusion"]


def test_data_too_large_goes_to_spark_and_says_so_and_what_to_install(tmp_path):
    program = (
        "import sys; from sparkcm.cli.main import main; from sparkcm.core.runtime import machine;"
        "machine.memory = lambda: 1_000; sys.exit(main(sys.argv[1:]))"
    )
    command = "train", SAVED / "rows.csv", "--metric", "f1", "--out", tmp_path / "m"
    outcome = run(sys.executable, "-c", program, *command, JAVA_HOME=str(tmp_path))
    reason, error = outcome.stderr.splitlines()
    assert (outcome.returncode, "goes to Spark" in reason, "apt install" in error) == (
        2,
        True,
        True,
    )
