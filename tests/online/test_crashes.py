"""SIGKILL at several points, and a restart."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.cli.test_processes import ENVIRONMENT
from tests.online.test_stream import COLOURS, arrive, shoppers

# Kills its own process group, JVM and all, at the second call of a function: before it or after.
PROGRAM = """
import os, signal, sys
from importlib import import_module
from sparkcm.cli.main import main

module, owner, name, when = sys.argv[1].split()
owner = getattr(import_module(module), owner)
function, calls = getattr(owner, name), []

def fatal(*arguments):
    calls.append(when)
    if calls == ["before"] * 2:
        os.killpg(0, signal.SIGKILL)
    result = function(*arguments)
    if calls == ["after"] * 2:
        os.killpg(0, signal.SIGKILL)
    return result

setattr(owner, name, fatal)
main(sys.argv[2:])
"""


def state_of(model):
    arrays = dict(np.load(sorted(model.glob("batch-*"))[-1] / "state.npz"))
    return {name: each.tolist() for name, each in arrays.items() if name != "facts"}


@pytest.mark.parametrize(
    "point",
    [
        pytest.param("sparkcm.learners.adagrad Coefficients plus after", marks=pytest.mark.slow),
        pytest.param("sparkcm.io.model_folder SavedModel _write after", marks=pytest.mark.slow),
        "sparkcm.online.folder StreamFolder commit after",
    ],
    ids=["while learning", "in the middle of a save", "before Spark's own commit"],
)
def test_after_a_kill_the_state_is_that_of_an_unbroken_run(cli, tmp_path, point):
    for number in range(2):
        arrive(tmp_path / "in", number, shoppers(list(COLOURS), number))
    command = ["stream", tmp_path / "in", "--metric", "gmean", "--once", "--json", "--out"]
    arguments = [
        sys.executable,
        "-c",
        PROGRAM,
        point,
        *map(os.fspath, command),
        tmp_path / "broken",
    ]
    environment = ENVIRONMENT | {"SPARK_DRIVER_MEMORY": "1g", "SPARK_LOCAL_IP": "127.0.0.1"}
    killed = subprocess.run(arguments, env=environment, start_new_session=True, capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert cli("evaluate", tmp_path / "broken", tmp_path / "in").status == 0

    resumed, unbroken = (cli(*command, tmp_path / name).report for name in ("broken", "unbroken"))
    assert resumed["test"]["rows"] == 600
    assert resumed == unbroken
    assert state_of(tmp_path / "broken") == state_of(tmp_path / "unbroken")
