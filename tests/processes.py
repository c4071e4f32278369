"""The product in processes of its own."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from sparkcm.engines.spark.session import QUICK_START

# What the tests' own session put in the environment must not reach a new one.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK")}
ENVIRONMENT |= {
    "JAVA_TOOL_OPTIONS": QUICK_START,
    "SPARK_DRIVER_MEMORY": "1g",
    "SPARK_LOCAL_IP": "127.0.0.1",
}

# Kills its own process group, JVM and all, before or after the nth call of a function.
_DOOMED = """
import os, pkgutil, signal, sys
from sparkcm.cli.main import main

when, nth, owner, name = sys.argv[1].split()
owner = pkgutil.resolve_name(owner)
function, calls = getattr(owner, name), []

def fatal(*arguments, **options):
    calls.append(when)
    if calls == ["before"] * int(nth):
        os.killpg(0, signal.SIGKILL)
    result = function(*arguments, **options)
    if calls == ["after"] * int(nth):
        os.killpg(0, signal.SIGKILL)
    return result

setattr(owner, name, fatal)
main(sys.argv[2:])
"""


def run(*command, folder=None, **environment):
    return subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=ENVIRONMENT | environment,
        capture_output=True,
        text=True,
        start_new_session=True,
    )


def sparkcm_command(*arguments, **options):
    return run(sys.executable, "-m", "sparkcm", *arguments, **options)


def killed(point, *arguments):
    """Run a command up to a point such as 'after 2 package.module.Class method'."""
    outcome = run(sys.executable, "-c", _DOOMED, point, *arguments)
    assert outcome.returncode == -signal.SIGKILL, outcome.stderr


def running(processes):
    """The command lines of those that have not ended. Spark's workers may end at any moment."""
    commands = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            command = " ".join(process.cmdline())
            if process.status() != psutil.STATUS_ZOMBIE:  # older psutil does not raise for one
                commands[process] = command
    return commands
