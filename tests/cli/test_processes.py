"""What a new process needs, and what it leaves alone."""

import shlex
import sys

import pytest

import sparkcm
from sparkcm.cli.arguments import parse
from tests.conftest import ROOT
from tests.processes import run, sparkcm_command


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


@pytest.mark.slow  # .ci/package runs the demo too
def test_the_demo_runs_and_leaves_a_session_that_it_did_not_start(
    cli, spark, tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    test = cli("demo", "--json").report["test"]
    assert test["value"] > 0.44 > test["baseline"]
    assert spark.range(3).count() == 3


def test_executors_need_no_scipy(tmp_path):
    modules = "sparkcm.engine.kernels, sparkcm.core.rules.rule, sparkcm.learners.sparse_rows"
    program = f"import sys, {modules}; sys.exit('scipy' in sys.modules)"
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
