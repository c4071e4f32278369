"""Servers in processes of their own, on this machine's loopback, where no Java is to be found."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pandas as pd
import pytest

import sparkcm
from tests.conftest import ROOT
from tests.loans import loans
from tests.processes import ENVIRONMENT, run
from tests.test_saved import FROM_SPARK_4_1, SAVED

ROWS = loans(30, seed=1).drop(columns=["label", "old"])


@contextmanager
def serving(folder, *command, **environment):
    """Yields a function that posts JSON, and gives the status and the answer."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tools := folder / "bin").mkdir()
    (tools / "bash").symlink_to(shutil.which("bash"))
    path = os.pathsep.join([str(Path(sys.executable).parent), str(tools)])
    environment |= {"PATH": path, "JAVA_HOME": str(tools), "PYTHONPATH": str(ROOT)}
    command = sys.executable, "-m", *command, "--host", "127.0.0.1", "--port", str(port)
    server = subprocess.Popen(
        command, cwd=folder, env=ENVIRONMENT | environment, start_new_session=True
    )

    def post(route, body):
        for _ in range(600):
            assert server.poll() is None
            with (
                suppress(ConnectionRefusedError),
                closing(HTTPConnection("127.0.0.1", port)) as link,
            ):
                link.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
                answer = link.getresponse()
                return answer.status, json.load(answer)
            time.sleep(0.2)
        pytest.fail("the server did not start")

    try:
        yield post
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_the_manuals_endpoint_is_ten_lines_and_serves(lender, tmp_path):
    pytest.importorskip("fastapi")
    (program,) = re.findall(
        r"```py\n(import fastapi.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL
    )
    assert len(list(filter(None, program.splitlines()))) <= 10
    (tmp_path / "serve.py").write_text(program)
    (tmp_path / "served").symlink_to(lender)
    expected = sparkcm.load(lender).decide(ROWS, reasons=2).to_dict("records")
    with serving(tmp_path, "uvicorn", "serve:app") as post:
        assert post("/decide", ROWS.to_dict("records")) == (200, expected)
        assert post("/decide", []) == (200, [])
        status, answer = post("/decide", [{"age": 30}])
    assert (status, "no feature column 'debt'" in answer["detail"]) == (422, True)


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    module = pytest.importorskip("mlflow", "3")
    module.set_tracking_uri((tmp_path / "runs").as_uri())
    return module


def test_mlflow_logs_loads_and_serves_a_model_without_java_or_pickles(mlflow, lender, tmp_path):
    from sparkcm.mlflow import log_model

    with mlflow.start_run(experiment_id=mlflow.create_experiment("loans")):
        uri = log_model(lender, reasons=2).model_uri
    expected = sparkcm.load(lender).decide(ROWS, reasons=2)
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(uri).predict(ROWS), expected)
    other = mlflow.pyfunc.load_model(uri, model_config={"reasons": 0, "probabilities": True})
    assert list(other.predict(ROWS)) == ["prediction", "p_bad", "p_good"]
    assert not list(tmp_path.rglob("*.pkl"))
    command = "mlflow", "models", "serve", "--model-uri", uri, "--env-manager", "local"
    settings = {key: value for key, value in os.environ.items() if key.startswith("MLFLOW_")}
    with serving(tmp_path, *command, **settings) as post:
        answer = post("/invocations", {"dataframe_records": ROWS.to_dict("records")})
    assert answer == (200, {"predictions": expected.to_dict("records")})


@pytest.mark.parametrize(
    "name",
    ["dense-4", "text-4", "other-4", "sparse-2", "groups-1", "actions-5/model", "labels-2/model"],
)
def test_a_logged_model_has_a_signature_and_decides_its_own_example(mlflow, name):
    from sparkcm.mlflow import log_model

    with mlflow.start_run(experiment_id=mlflow.create_experiment("samples")):
        logged = log_model(SAVED / name, probabilities=True)
    loaded = mlflow.pyfunc.load_model(logged.model_uri)
    assert list(loaded.input_example) == logged.signature.inputs.input_names()
    assert list(loaded.predict(loaded.input_example)) == logged.signature.outputs.input_names()


def test_the_requirements_of_a_logged_model_install_this_build(mlflow, lender, tmp_path):
    from sparkcm.mlflow import log_model

    with mlflow.start_run(experiment_id=mlflow.create_experiment("loans")):
        folder = mlflow.artifacts.download_artifacts(log_model(lender).model_uri)
    lines = (Path(folder) / "requirements.txt").read_text().splitlines()
    (ours,) = (each for each in lines if "sparkcm" in each)
    flags = "--no-deps", "--no-index", "--no-compile", "--target", tmp_path / "installed"
    outcome = run(sys.executable, "-m", "pip", "install", *flags, ours, folder=folder)
    assert outcome.returncode == 0, outcome.stderr
    for name in ("api.py", "render/report.html"):
        installed = tmp_path / "installed" / "sparkcm" / name
        assert installed.read_bytes() == (ROOT / "sparkcm" / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "words"),
    [pytest.param("gbt-1", "needs Spark", marks=FROM_SPARK_4_1), ("scores-2", "cannot give")],
)
def test_what_could_not_be_served_is_not_logged(mlflow, name, words):
    from sparkcm.mlflow import log_model

    with pytest.raises(sparkcm.SparkcmError, match=words):
        log_model(SAVED / name, reasons=1)
