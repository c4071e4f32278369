"""SIGKILL at several points, and a restart."""

import numpy as np
import pytest

from tests.online.test_stream import COLOURS, arrive, shoppers, undated
from tests.processes import killed


def state_of(model):
    arrays = dict(np.load(sorted(model.glob("batch-*"))[-1] / "state.npz"))
    return {name: each.tolist() for name, each in arrays.items() if name != "facts"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "point",
    [
        pytest.param("after 2 sparkcm.online.update learn_once", marks=pytest.mark.slow),
        pytest.param("after 2 sparkcm.online.folder write_model", marks=pytest.mark.slow),
        "after 2 sparkcm.online.folder.StreamFolder commit",
    ],
    ids=["while learning", "in the middle of a save", "before Spark's own commit"],
)
def test_after_a_kill_the_state_is_that_of_an_unbroken_run(spark_cli, tmp_path, point):
    for number in range(2):
        arrive(tmp_path / "in", number, shoppers(list(COLOURS), number))
    command = ["stream", tmp_path / "in", "--metric", "gmean", "--once", "--json", "--out"]
    killed(point, *command, tmp_path / "broken")
    assert spark_cli("evaluate", tmp_path / "broken", tmp_path / "in").status == 0

    resumed, unbroken = (
        spark_cli(*command, tmp_path / name).report for name in ("broken", "unbroken")
    )
    assert resumed["test"]["rows"] == 600
    assert undated(resumed) == undated(unbroken)
    assert state_of(tmp_path / "broken") == state_of(tmp_path / "unbroken")
