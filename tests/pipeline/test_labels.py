"""Labels and scores, as text and typed."""

import json
import math

import numpy as np
import pyarrow as pa
import pytest

from sparkcm.core.errors import DataError
from sparkcm.pipeline.steps.inputs import checked, fit_labels
from sparkcm.table import cells
from sparkcm.table.labels import LabelType
from sparkcm.table.schema import InputSchema
from tests.frames import table_of


def fitted(engine, values, format="csv"):
    schema, notices = fit_labels(table_of(engine, {"my.y": values}, format), "MY.Y", None, None)
    return schema.label, notices


def read(label, values, decimal="."):
    return label.read(pa.record_batch({"my.y": values}), decimal).to_pylist()


@pytest.mark.parametrize(
    ("texts", "kind", "labels"),
    [
        (["1", "1.0", " 1", "-1e0", "NA", None], "long", [1, 1, 1, -1, None, None]),
        (["1", "1.5"], "double", [1, 1.5]),
        (["TRUE", "true ", "False", ""], "boolean", [True, True, False, None]),
        (["None", " NA", "mild", " "], "string", ["None", "NA", "mild", None]),
        (["007", "7"], "string", ["007", "7"]),
        (["1d", "2d"], "string", ["1d", "2d"]),
        (["(1)", "(2)"], "string", ["(1)", "(2)"]),
    ],
)
def test_labels_take_the_type_that_they_all_have(engine, texts, kind, labels):
    label = LabelType.from_dict(json.loads(json.dumps(fitted(engine, texts)[0].to_dict())))
    assert (label.kind, read(label, texts)) == (kind, labels)


def test_labels_that_a_format_has_typed_stay_as_they_are(engine):
    assert fitted(engine, [0.0, 1.0], "parquet")[0].kind == "double"
    assert fitted(engine, ["0", "1"], "parquet")[0].kind == "string"


def test_a_later_file_is_held_to_the_training_type_and_its_own_decimal_mark(engine):
    label = LabelType("my.y", "long")
    assert (read(label, [1.0]), read(label, ["1,0", "1.000"], ",")) == ([1], [1, 1_000])
    with pytest.raises(DataError, match=r"'1.5', but the training labels are whole"):
        checked(table_of(engine, {"my.y": ["1", "1.5"]}), InputSchema(label, decimal="."))


def test_labels_that_differ_only_in_case_are_reported(engine):
    _, (notice,) = fitted(engine, ["Yes", "yes", "no"])
    assert "'Yes' and 'yes'" in notice.message


def test_a_class_that_may_mean_missing_or_be_another_is_reported(engine):
    _, (alike, doubtful) = fitted(engine, ["1", "1.0", "other", "NA"])
    assert "'1' and '1.0'" in alike.message
    assert "'NA' counts as a real label" in doubtful.message


@pytest.mark.parametrize(
    ("decimal", "numbers"),
    [
        (".", {"1,234.5": 1234.5, " .5": 0.5, "12.3%": 0.123, "-$3": -3, "1E-3": 0.001}),
        (",", {"1.234,5": 1234.5, "1\u00a0234": 1234, "−0,5": -0.5, "5 %": 0.05, "1.234": 1234}),
        (".", {"(0.75)": -0.75, "($1,200)": -1200, "(5%)": -0.05, "3.50-": -3.5, "$-2": -2}),
        (",", {"(1.200,5)": -1200.5, "1.200,50-": -1200.5}),
        (".", {"-inf": -math.inf, "N/A": None, "?": None, "NaN": None, "": None}),
    ],
)
def test_numbers_are_read_as_people_write_them(decimal, numbers):
    expected = np.array(list(numbers.values()), float)
    np.testing.assert_array_equal(cells.numbers(pa.array(list(numbers)), decimal), expected)
    alone = [cells.numbers(pa.array([text]), decimal)[0] for text in numbers]
    np.testing.assert_array_equal(alone, expected)


def test_stray_words_among_scores_are_counted_and_shown(engine):
    table = table_of(engine, {"p": ["0.5", "3d", "0,5", "high", "NA"], "y": [1] * 5})
    with pytest.raises(DataError, match=r"score column 'p' has 3 cells .* such as '0,5'"):
        checked(table, InputSchema(LabelType("y", "long"), decimal=".", scores=("p",)))
