"""The Spark session of a command: the one that is there, or a local one sized to the machine."""

import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import psutil
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import SetupError
from sparkcm.core.progress import log
from sparkcm.io.failures import explained

_HEAP_SHARE = 0.4  # the rest is for the Python workers, Arrow and the page cache
# On small data the JVM's optimising compiler takes a third of the time, and never pays it back.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
_GET_JAVA = (
    "Install it with `sudo apt install openjdk-17-jre-headless` or `brew install openjdk@17`, "
    "or point JAVA_HOME at it."
)


@contextmanager
def session(terminal: Terminal, verbose: bool, is_small: bool = False) -> Iterator[SparkSession]:
    """Never sets a master, and stops only a session that it started."""
    if (active := SparkSession.getActiveSession()) is not None:
        with _explained():
            yield active
        return
    is_ours = SparkContext._active_spark_context is None
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if is_ours and not submitted and SparkContext._gateway is None:
        check_java()
        log.info("Starting Spark")
        _launch(verbose, is_small)
    builder = SparkSession.builder
    if is_ours and not verbose:  # or Py4J would log a stack trace for Ctrl-C
        logging.getLogger().addHandler(logging.NullHandler())
    if is_ours:
        builder = builder.config("spark.log.level", "INFO" if verbose else "OFF")
        builder = builder.config("spark.sql.variable.substitute", "false")  # for a column ${x}
    spark = builder.getOrCreate()
    if is_ours and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, partial(_interrupt, spark.sparkContext))
    if submitted:  # spark-submit pours Python's standard error into standard output
        jvm: Any = spark._jvm
        terminal.redirect(jvm.System.err.println)
    try:
        with _explained():
            yield spark
    finally:
        if is_ours:
            with suppress(Exception):  # the JVM may be what failed
                spark.stop()


def _interrupt(context: SparkContext, *_: object) -> None:
    """PySpark's own handler cancels over the very connection that Ctrl-C broke into."""
    cancelling = threading.Thread(target=context.cancelAllJobs, daemon=True)
    cancelling.start()
    cancelling.join(timeout=5)
    # If Py4J finds it open, it has the JVM close the others too, even the one that cleans up.
    gateway: Any = context._gateway
    with suppress(AttributeError):  # this thread has no connection of its own
        gateway._gateway_client.get_thread_connection().close()
    raise KeyboardInterrupt


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with explained():
            yield
    except (PySparkException, Py4JError) as error:
        if "OutOfMemoryError" not in str(error):
            raise
        raise SetupError(
            "Spark ran out of memory. Give it more: SPARK_DRIVER_MEMORY=16g for a local run, or "
            "--driver-memory and --executor-memory for spark-submit."
        ) from error


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise SetupError(f"Spark needs Java 17 or newer, and there is none {where}. {_GET_JAVA}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    version = re.search(r'version "(?:1\.)?(\d+)', answer.stderr)
    if answer.returncode or (version and int(version[1]) < 17):
        found = f"is version {version[1]}" if version else "does not run"
        raise SetupError(f"Spark needs Java 17 or newer, and {java} {found}. {_GET_JAVA}")


def _launch(verbose: bool, is_small: bool) -> None:
    """Start the JVM. It writes to the terminal before any log level can be set, unless kept off."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    conf = SparkConf(loadDefaults=False).setAll(list(_local_settings(is_small).items()))
    with TemporaryFile("w+") as output:
        streams = {"stdout": sys.stderr} if verbose else {"stdout": output, "stderr": output}
        try:
            gateway = launch_gateway(conf, streams)
        except PySparkException as error:
            output.seek(0)
            raise SetupError(f"Spark did not start. {output.read()[-600:].strip()}") from error
    SparkContext._ensure_initialized(gateway=gateway)


def _local_settings(is_small: bool) -> dict[str, str]:
    """Settings for one machine, where the user's own configuration makes none."""
    heap = f"{max(int(_machine_memory() * _HEAP_SHARE) >> 20, 1024)}m"
    settings = {
        "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", heap),
        "spark.app.name": "sparkcm",
        "spark.driver.maxResultSize": "0",
        "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
        "spark.ui.showConsoleProgress": "false",
    }
    if is_small:
        settings["spark.driver.defaultJavaOptions"] = QUICK_START
    if sys.platform == "linux":
        # Over TCP, a worker that reads and writes gigabytes at once can stall for good.
        settings["spark.python.unix.domain.socket.enabled"] = "true"
    own = os.environ.get("PYSPARK_SUBMIT_ARGS", "").replace("--driver-", "spark.driver.")
    folder = os.environ.get("SPARK_CONF_DIR") or Path(os.environ.get("SPARK_HOME", ""), "conf")
    with suppress(OSError):
        own += re.sub("#.*", "", Path(folder, "spark-defaults.conf").read_text())
    if "master" in own:  # a cluster, for which none of this is meant
        return {}
    return {key: value for key, value in settings.items() if key not in own}


def _machine_memory() -> int:
    """Bytes, within a container's limit."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)
