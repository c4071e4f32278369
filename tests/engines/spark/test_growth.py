"""What tasks and the driver receive, by Spark's event log, as the partitions multiply."""

import sys

import pytest

from tests.conftest import ROOT
from tests.processes import run


def lines_of(*arguments):
    outcome = run(sys.executable, "-m", "benchmarks.partitions", *arguments, folder=ROOT)
    assert outcome.returncode == 0, outcome.stderr
    return [line.strip("| ").split(" | ") for line in outcome.stdout.splitlines()[4:]]


@pytest.mark.slow
def test_ten_times_the_partitions_at_most_double_what_a_task_or_the_driver_gets():
    works = ["tune-100", "limit"]
    lines = lines_of(*works, "--partitions", 8, 80, "--rows", 60_000)
    assert [line[0] for line in lines] == works * 2
    for few, many in zip(lines[: len(works)], lines[len(works) :], strict=True):
        tasks, largest_input, _, to_driver = (
            float(after.replace(",", "")) / float(before.replace(",", ""))
            for before, after in zip(few[3:], many[3:], strict=True)
        )
        assert tasks > 3
        assert max(largest_input, to_driver) <= 2, (few, many)
