import pytest

import sparkcm
from tests.after.loans import OPTIONS, loans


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
