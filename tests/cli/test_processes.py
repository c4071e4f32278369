"""The product in processes of its own: a fresh JVM, `spark-submit`, and separate executors."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyspark
import pytest

from sparkcm.cli.session import QUICK_START
from tests.conftest import ROOT

# What the tests' own session put in the environment must not reach a new one.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK")}
ENVIRONMENT["JAVA_TOOL_OPTIONS"] = QUICK_START


def run(*command, folder, **environment):
    return subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=ENVIRONMENT | environment,
        capture_output=True,
        text=True,
    )


def sparkcm_command(*arguments, **options):
    return run(sys.executable, "-m", "sparkcm", *arguments, **options)


def test_a_job_runs_on_other_executors_and_a_new_process_decides_the_same(cli, tmp_path):
    assert cli("generate", "gaussian", "--rows", 2_000, "--out", tmp_path / "rows.csv").status == 0
    spark_home = Path(pyspark.__file__).parent
    submitted = run(
        *(spark_home / "bin" / "spark-submit", "--master", "local-cluster[2,1,1024]"),
        *("--properties-file", ROOT / "conf" / "local.conf", "--driver-memory", "1g"),
        *(ROOT / "jobs" / "train.py", "rows.csv", "--test", "rows.csv", "--features", "x1,x2"),
        *("--metric", "gmean", "--holdout", "0.5", "--out", "model", "--json"),
        folder=tmp_path,
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=str(spark_home),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
    )
    assert submitted.returncode == 0, submitted.stdout + submitted.stderr
    assert "Tuning the rule" in submitted.stderr

    predicted = sparkcm_command("predict", "model", "rows.csv", "--out", "out.csv", folder=tmp_path)
    assert (predicted.returncode, predicted.stdout) == (0, "")
    assert "WARN" not in predicted.stderr
    rows = pd.read_csv(tmp_path / "out.csv")
    counts = pd.crosstab(rows["label"], rows["prediction"]).to_numpy().tolist()
    assert json.loads(submitted.stdout)["test"]["confusion"] == counts


@pytest.mark.parametrize("version", [None, "11.0.2"])
def test_missing_or_old_java_gets_a_one_line_fix(tmp_path, version):
    if version:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "java").write_text(f"#!/bin/sh\necho 'version \"{version}\"' >&2\n")
        (tmp_path / "bin" / "java").chmod(0o755)
    outcome = sparkcm_command("demo", folder=tmp_path, JAVA_HOME=str(tmp_path))
    assert outcome.returncode == 2
    (line,) = outcome.stderr.splitlines()
    assert "needs Java 17" in line
    assert "apt install" in line


def test_the_demo_runs_and_leaves_a_session_that_it_did_not_start(
    cli, spark, tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    test = cli("demo", "--json").report["test"]
    assert test["value"] > 0.44 > test["baseline"]
    assert spark.range(3).count() == 3


def test_executors_need_no_scipy(tmp_path):
    modules = "sparkcm.engine.kernels, sparkcm.core.rule, sparkcm.learners.sparse_rows"
    program = f"import sys, {modules}; sys.exit('scipy' in sys.modules)"
    assert run(sys.executable, "-c", program, folder=tmp_path).returncode == 0
