"""`spark-submit --py-files` on a standalone master with two workers, all on loopback."""

import json
import socket
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tests.conftest import ROOT
from tests.processes import ENVIRONMENT, run, sparkcm_command
from tests.sessions import FOR_EXECUTORS, SPARK_HOME
from tests.test_saved import SAVED

pytestmark = [pytest.mark.slow, pytest.mark.sessions("classic")]

_EXECUTORS_NEED = ("numpy*", "pandas*", "pyarrow*", "dateutil", "pytz", "tzdata", "six.py")
_LIBSVM_NEEDS = ("numba*", "llvmlite*")


@pytest.fixture
def bare_python(tmp_path):
    """Has NumPy, pandas, PyArrow and Numba, and neither sparkcm nor SciPy."""
    venv.create(tmp_path / "bare", symlinks=True)
    (packages,) = tmp_path.glob("bare/lib/*/site-packages")
    for pattern in (*_EXECUTORS_NEED, *_LIBSVM_NEEDS):
        for package in Path(sysconfig.get_path("purelib")).glob(pattern):
            (packages / package.name).symlink_to(package)
    return tmp_path / "bare" / "bin" / "python"


@pytest.fixture
def master(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, on_loopback = f"spark://127.0.0.1:{port}", ["--host", "127.0.0.1", "--webui-port", 0]
    environment = ENVIRONMENT | FOR_EXECUTORS | {"PYTHONPATH": "", "SPARK_DAEMON_MEMORY": "300m"}

    def stop(daemon):
        for process in [*daemon.children(recursive=True), daemon]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        daemon.wait()

    with ExitStack() as stack:
        for kind, *arguments in [
            ("master.Master", "--port", port),
            *(("worker.Worker", "-c", 1, "-m", "1g", "-d", tmp_path / n, url) for n in "ab"),
        ]:
            command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind}"]
            command += map(str, [*on_loopback, *arguments])
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            stack.callback(stop, psutil.Popen(command, env=environment, cwd=tmp_path, **quiet))
        yield url


def test_a_job_runs_from_a_zip_and_a_new_process_decides_the_same(master, bare_python, tmp_path):
    assert run(bare_python, "-c", "import sparkcm", folder=tmp_path, PYTHONPATH="").returncode
    run(sys.executable, "-m", "zipfile", "-c", tmp_path / "sparkcm.zip", "sparkcm", folder=ROOT)
    rows = (SAVED / "rows.libsvm").as_uri()
    submitted = run(
        *(SPARK_HOME / "bin/spark-submit", "--master", master, "--py-files", "sparkcm.zip"),
        *("--properties-file", ROOT / "conf/cluster.conf", "--driver-memory", "1g"),
        *("--executor-cores", 1, "--executor-memory", "1g", "-c", "spark.sql.shuffle.partitions=4"),
        *(ROOT / "jobs/train.py", rows, "--test", rows, "--metric", "gmean", "--holdout", 0.5),
        *("--out", (tmp_path / "model").as_uri(), "--json"),
        folder=tmp_path,
        **FOR_EXECUTORS | {"PYSPARK_PYTHON": str(bare_python), "PYTHONPATH": ""},
        PYSPARK_DRIVER_PYTHON=sys.executable,
    )
    assert submitted.returncode == 0, submitted.stdout + submitted.stderr
    assert "Tuning the rule" in submitted.stderr
    assert {path.parts[-4] for path in tmp_path.glob("?/app-*/*/sparkcm.zip")} == {"a", "b"}

    predicted = sparkcm_command("predict", "model", rows, "--out", "out.csv", folder=tmp_path)
    assert predicted.returncode == 0
    assert "WARN" not in predicted.stderr
    assert "Traceback" not in predicted.stderr
    decided = pd.read_csv(tmp_path / "out.csv")
    counts = pd.crosstab(decided["label"], decided["prediction"]).to_numpy().tolist()
    assert json.loads(submitted.stdout)["test"]["confusion"] == counts
