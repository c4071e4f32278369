import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sparkcm
from sparkcm.table import cells

SHOPS = np.arange(400) % 20
ROWS = pd.DataFrame({"shop": SHOPS, "size": np.arange(400) % 7 / 2, "label": SHOPS % 2})


def test_codes_are_learned_one_by_one_and_match_in_any_type(cli, tmp_path):
    ROWS.to_csv(path := tmp_path / "rows.csv", index=False)
    (job := tmp_path / "job.toml").write_text('metric = "f1"\ncategorical = ["SHOP"]')
    report = cli("train", path, "--config", job, "--out", tmp_path / "m", "--json").report
    assert report["test"]["value"] == 1
    saved = json.loads((tmp_path / "m" / "input.json").read_text())["encoder"]["features"]
    assert sorted(map(int, saved[0]["categories"])) == list(range(20))
    model = sparkcm.load(tmp_path / "m")
    for shops in (SHOPS * 1.0, [f"{each:03}" for each in SHOPS], [f"{x}.0" for x in SHOPS]):
        assert (model.predict(ROWS.assign(shop=shops)) == ROWS["label"]).all()


@pytest.mark.parametrize(
    ("column", "spelt"),
    [
        ([7.0, -0.0, 2.5, 12345678.0, None, np.nan], ["7", "0", "2.5", "12345678", "", ""]),
        (
            [" 007", "2.50", "NA", None, "x9", str(2**60 + 1)],
            ["7", "2.5", "", "", "x9", str(2**60 + 1)],
        ),
        ([2**60 + 1, None], [str(2**60 + 1), ""]),
        ([True, None], ["true", ""]),
    ],
)
def test_a_code_has_one_spelling(column, spelt):
    assert cells.codes(pa.array(column), ".").to_pylist() == spelt


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": "shops"}, "no categorical column 'shops'. Did you mean 'shop'"),
        ({"categorical": ["label"]}, "is not a feature"),
        ({"categorical": ["shop"], "ignore": ["shop"]}, "is not a feature"),
        ({"categorical": ["pair"]}, "one value in each row"),
    ],
)
def test_a_categorical_column_must_be_a_plain_feature(options, message):
    with pytest.raises(sparkcm.SparkcmError, match=message):
        sparkcm.train(ROWS.assign(pair=[[1.0, 2.0]] * 400), "f1", **options)
