"""The Spark session of a command: the one that is there, or a local one sized to the machine."""

import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkcm.core.errors import SetupError
from sparkcm.core.runtime import machine
from sparkcm.core.runtime.progress import log
from sparkcm.engines.choice import is_submitted
from sparkcm.engines.spark import compat
from sparkcm.engines.spark.failures import explained

_HEAP_SHARE = 0.4  # the rest is for the Python workers, Arrow and the page cache
# On small data the JVM's optimising compiler takes a third of the time, and never pays it back.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
_GET_JAVA = (
    "Install it with `sudo apt install openjdk-17-jre-headless` or `brew install openjdk@17`, "
    "or point JAVA_HOME at it."
)


def start_session(
    verbose: bool = False, is_small: bool = False, is_text: bool = False
) -> SparkSession:
    """Return the active session, or a new one. It never sets a master."""
    if (active := SparkSession.getActiveSession()) is not None:
        return active
    builder = SparkSession.builder
    if "SPARK_REMOTE" not in os.environ and not compat.has_context():
        if not (is_submitted() or compat.has_jvm()):
            check_java()
            log.info("Starting Spark")
            _launch(verbose, _local_settings(is_small, is_text))
        builder = builder.config("spark.log.level", "INFO" if verbose else "OFF")
        builder = builder.config("spark.sql.variable.substitute", "false")  # for a column ${x}
    return builder.getOrCreate()


@contextmanager
def command_session(
    verbose: bool,
    is_small: bool,
    redirect: Callable[[Callable[[str], None]], None],
    is_text: bool = False,
) -> Iterator[SparkSession]:
    """Open a session, and stop it if it is new. `redirect` gets another way to standard error."""
    is_new = SparkSession.getActiveSession() is None
    is_ours = is_new and not compat.has_context()
    if is_ours and not verbose:  # or Py4J would log a stack trace for Ctrl-C
        logging.getLogger().addHandler(logging.NullHandler())
    spark = start_session(verbose, is_small, is_text)
    if is_ours and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, partial(_interrupt, spark.sparkContext))
    if is_new and is_submitted():  # spark-submit pours Python's standard error into its output
        redirect(compat.jvm(spark).System.err.println)
    try:
        with explained():
            yield spark
    finally:
        if is_ours:
            with suppress(Exception):  # the JVM may be what failed
                spark.stop()


def _interrupt(context: SparkContext, *_: object) -> None:
    """Handle Ctrl-C. PySpark's handler would cancel over the very connection that it broke into."""
    cancelling = threading.Thread(target=context.cancelAllJobs, daemon=True)
    cancelling.start()
    cancelling.join(timeout=5)
    compat.close_own_connection(context)
    raise KeyboardInterrupt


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


def _launch(verbose: bool, settings: dict[str, str]) -> None:
    """Start the JVM. It writes to the terminal before any log level can be set, unless kept off."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    with TemporaryFile("w+") as output:
        streams = {"stdout": sys.stderr} if verbose else {"stdout": output, "stderr": output}
        try:
            compat.launch_jvm(conf, streams)
        except PySparkException as error:
            output.seek(0)
            raise SetupError(f"Spark did not start. {output.read()[-600:].strip()}") from error


def _local_settings(is_small: bool, is_text: bool) -> dict[str, str]:
    """Return settings for one machine, where the user's own configuration makes none."""
    heap = f"{max(int(machine.memory() * _HEAP_SHARE) >> 20, 1024)}m"
    settings = {
        "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", heap),
        "spark.app.name": "sparkcm",
        "spark.driver.maxResultSize": "0",
        "spark.sql.shuffle.partitions": str(2 * machine.cores()),
        "spark.ui.showConsoleProgress": "false",
    }
    if is_small:
        settings["spark.driver.defaultJavaOptions"] = QUICK_START
    if is_text:  # its rows travel as cells, quicker one by one; wide Parquet needs large batches
        settings["spark.sql.execution.arrow.maxBytesPerBatch"] = "4m"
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
