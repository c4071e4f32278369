"""Frames of Polars, DuckDB and Arrow give what those of pandas give."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sparkcm
from tests.priced_loans import COSTS, loans

polars = pytest.importorskip("polars")

ROWS = loans(1_000, 0).assign(day=lambda rows: pd.to_datetime(rows["day"]).astype("datetime64[us]"))
FRAMES = pytest.mark.parametrize(
    "frame",
    [
        polars.from_pandas,
        lambda rows: polars.from_pandas(rows).cast({polars.String: polars.Categorical}),
        duckdb.from_df,
        lambda rows: pa.Table.from_pandas(rows).to_reader(300),  # which can be read only once
    ],
    ids=["polars", "polars categories", "duckdb", "arrow reader"],
)


@FRAMES
def test_train_and_predict(frame):
    options = {"costs": COSTS, "ignore": ["score"], "id": "id", "learner": "linear"}
    expected, model = (sparkcm.train(x, "cost", **options) for x in (ROWS, frame(ROWS)))
    assert model.rule == expected.rule
    np.testing.assert_array_equal(model.predict(frame(ROWS)), expected.predict(ROWS))
    assert model.evaluate(frame(ROWS)).metrics()["test_rows"] == len(ROWS)


@FRAMES
def test_tune_and_a_rule(frame):
    scores, labels = pd.DataFrame({"p_0": 1 - ROWS["score"], "p_1": ROWS["score"]}), ROWS[["label"]]
    expected = sparkcm.tune(scores, labels, "cost", costs=COSTS, columns=ROWS)
    rule = sparkcm.tune(frame(scores), frame(labels), "cost", costs=COSTS, columns=frame(ROWS))
    assert rule == expected
    decided = rule.decide(frame(scores), columns=frame(ROWS))
    pd.testing.assert_frame_equal(decided, expected.decide(scores, columns=ROWS))


def test_columns_of_polars():
    def tuned(rows):
        options = {"weights": rows["line"], "groups": rows["region"], "ids": rows["id"]}
        return sparkcm.tune(rows["score"], rows["label"], "f1", group_rule="per_group", **options)

    assert tuned(polars.from_pandas(ROWS)) == tuned(ROWS)


@FRAMES
def test_weights_groups_and_ids_as_frames(frame):
    def given(kind):
        names = {"weights": ["line"], "groups": ["region", "label"], "ids": ["id"]}
        return {key: kind(ROWS[each]) for key, each in names.items()}

    def figures(kind):
        pair = ROWS["score"], ROWS["label"]
        rule = sparkcm.tune(*pair, "f1", **given(kind))
        return rule, rule.evaluate(*pair, "f1", **given(kind)).to_dict()["test"]

    assert figures(frame) == figures(pd.DataFrame)
