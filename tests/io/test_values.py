import json
import math

import pytest
from chispa import assert_df_equality

from sparkcm.core.errors import DataError
from sparkcm.io import cells
from sparkcm.io.failures import explained
from sparkcm.io.tables import Table
from sparkcm.io.values import LabelType, with_numbers


@pytest.fixture
def column(spark):
    def column(values, kind="string"):
        texts = ", ".join("NULL" if v is None else cells.literal(str(v)) for v in values)
        rows = spark.sql(f"SELECT CAST(col AS {kind}) AS `my.y` FROM explode(array({texts}))")
        return Table(rows)

    return column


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
def test_labels_take_the_type_that_they_all_have(column, texts, kind, labels):
    saved = json.dumps(LabelType.fit(column(texts), "MY.Y").to_dict())
    typed = LabelType.from_dict(json.loads(saved)).apply(column(texts))
    assert_df_equality(typed, column(labels, kind).frame, ignore_nullable=True)


def test_labels_that_a_format_has_typed_stay_as_they_are(column):
    floats = column([0, 1], "float")
    assert LabelType.fit(floats, "my.y").apply(floats) is floats.frame
    assert LabelType.fit(Table(column([0, 1]).frame, "parquet"), "my.y").kind == "string"


def test_a_later_file_is_held_to_the_training_type(column):
    label = LabelType("my.y", "long")
    assert label.apply(column([1], "double")).first()[0] == 1
    with pytest.raises(DataError, match=r"'1.5', but the training labels are whole"), explained():
        label.apply(column([1, 1.5])).collect()


def test_a_later_files_labels_are_read_with_its_own_decimal_mark(column):
    later = Table(column(["1,0", "1.000"]).frame, decimal=",")
    assert [row[0] for row in LabelType("my.y", "long").apply(later).collect()] == [1, 1_000]


def test_labels_that_differ_only_in_case_are_reported(column):
    (notice,) = LabelType.fit(column(["Yes", "yes", "no"]), "my.y").notices
    assert "'Yes' and 'yes'" in notice.message


def test_a_class_that_may_mean_missing_or_be_another_is_reported(column):
    alike, doubtful = LabelType.fit(column(["1", "1.0", "other", "NA"]), "my.y").notices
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
def test_numbers_are_read_as_people_write_them(column, decimal, numbers):
    parsed = with_numbers(Table(column(numbers).frame, decimal=decimal), ["my.y"], "score")
    assert_df_equality(parsed, column(numbers.values(), "double").frame, ignore_nullable=True)


def test_stray_words_among_scores_are_counted_and_shown(column):
    with pytest.raises(DataError, match=r"score column 'my.y' has 3 cells .* such as '0,5'"):
        with_numbers(column(["0.5", "3d", "0,5", "high", "NA"]), ["my.y"], "score")


def test_any_text_survives_as_a_literal(spark):
    text = "it's \\' \\u0041 ${env:HOME} \n 😀"
    assert spark.sql(f"SELECT {cells.literal(text)}").first()[0] == text
