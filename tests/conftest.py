import json
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import sparkcm
from sparkcm.cli.main import main
from sparkcm.engines import choice
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.spark.engine import SparkEngine
from tests import databases, sessions
from tests.loans import OPTIONS, loans

# Two workers and their JVMs fill the cores, and threads that spin for one only slow them down.
threadpool_limits(1)
os.environ["OMP_NUM_THREADS"] = "1"

ROOT = Path(__file__).parent.parent

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--session", choices=sessions.KINDS, default="classic")
    parser.addoption("--ansi", choices=("on", "off"), default="on")
    parser.addoption("--update-golden", action="store_true")


def mark_slow_cases(items):
    """Of a test with `quick_cases(n)`, n cases at even steps stay in the default run."""
    cases = defaultdict(list)
    for item in items:
        if item.get_closest_marker("quick_cases") and not item.get_closest_marker("slow"):
            cases[item.function].append(item)
    for each in cases.values():
        (count,) = each[0].get_closest_marker("quick_cases").args
        quick = {step * len(each) // count for step in range(count)}
        for place, item in enumerate(each):
            if place not in quick:
                item.add_marker("slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    mark_slow_cases(items)
    kind = config.getoption("session")

    def belongs(item):
        if only := item.get_closest_marker("sessions"):
            return kind in only.args
        if kind == "classic":
            return True
        # The commands and streams reach files through the JVM, which Connect does not offer.
        needs_jvm = {"spark_cli", "engine_name"} & {*item.fixturenames}
        needs_jvm = needs_jvm or item.path.parent.name in ("online", "cli")
        return "spark" in item.fixturenames and (kind == "cluster" or not needs_jvm)

    items[:] = filter(belongs, items)


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    kind, ansi = map(request.config.getoption, ("session", "ansi"))
    session = sessions.start(kind, tmp_path_factory.mktemp("tables"), ansi == "on")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def postgresql():
    yield from databases.server()


@pytest.fixture
def in_sql(request):
    """Runs an expression over a pandas frame, in the database that is named."""
    return partial(databases.select, request.getfixturevalue)


@pytest.fixture(autouse=True)
def without_another_tests_session(request, monkeypatch):
    """A running session draws every job to Spark, so the order of the tests would choose."""
    if not {"spark", "engine_name"} & {*request.fixturenames}:
        monkeypatch.setattr(choice, "is_on_spark", choice.is_submitted)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    folder = Path(os.environ.get("SPARKCM_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; point SPARKCM_DATA at them")
    return folder


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def report(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(params=["local", "spark"])
def engine_name(request):
    """A test that asks for this, or for `engine` or `cli`, runs once on each engine."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    return request.param


@pytest.fixture
def engine(request, engine_name):
    """On Spark, no row comes to the driver, so all the work is done in tasks."""
    if engine_name == "local":
        yield LocalEngine()
        return
    with SparkEngine(request.getfixturevalue("spark"), driver_rows=0) as engine:
        yield engine


def runner(capsys, engine_name):
    """Runs a command in this process, on the tests' session if it is to be on Spark."""

    def run(command, *arguments):
        capsys.readouterr()
        flags = [] if command == "export" else ["--engine", engine_name]
        return Outcome(main([command, *flags, *map(str, arguments)]), *capsys.readouterr())

    return run


@pytest.fixture
def cli(engine_name, capsys):
    return runner(capsys, engine_name)


@pytest.fixture
def local_cli(capsys):
    return runner(capsys, "local")


@pytest.fixture
def spark_cli(spark, capsys):
    return runner(capsys, "spark")


@pytest.fixture(scope="session")
def lender(tmp_path_factory):
    """The folder of a linear model with a constraint."""
    folder = tmp_path_factory.mktemp("lender") / "model"
    options = OPTIONS | {"constraints": ["precision >= 0.5"], "learner": "linear"}
    sparkcm.train(loans(8_000), "f1", **options).save(folder)
    return folder


@pytest.fixture
def as_csv(tmp_path):
    def write(frame, name="rows.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write
