import json
from dataclasses import dataclass

import pytest

from sparkcm.cli.main import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def report(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(spark, capsys):
    """Runs a command in this process, on the tests' session."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(each) for each in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
