import datetime
import json
from dataclasses import replace
from decimal import Decimal
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.ml.linalg import SparseVector

from sparkcm.core.errors import DataError
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.reading import read_table
from sparkcm.pipeline.steps.inputs import fit_encoder
from sparkcm.table.dates import read_dates
from sparkcm.table.encoder import Encoder, Feature
from sparkcm.table.labels import LabelType
from sparkcm.table.schema import InputSchema
from tests.frames import arrow_vectors, ml_vectors, table_of, whole

ROWS = 60
RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "user_id": RANDOM.permutation(1000)[:ROWS],
        "pay.`net`": np.where(np.arange(ROWS) % 7, RANDOM.normal(size=ROWS).round(3), np.nan),
        "region": RANDOM.choice(["NA", "EU", "it's"], ROWS),
        "doors": RANDOM.choice(["02", "4", "5more"], ROWS),
        "member": RANDOM.choice([True, False], ROWS),
        "joined": pd.Timestamp("2023-11-20") + pd.to_timedelta(np.arange(ROWS) * 29, "h"),
        "remark": [f"note {n}" for n in range(ROWS)],
        "same": "x",
        "blank": None,
    }
)


def vectors(encoder, table):
    rows = table.rows.map(lambda batch: pa.record_batch({"v": encoder.encode(batch, ".")}))
    return ml_vectors(whole(rows)["v"])


def matrix(encoder, table):
    return np.array([each.toArray() for each in vectors(encoder, table)])


def fitted(table):
    return fit_encoder(table, table.rows.schema.names)


def doubts(encoder, table):
    schema = InputSchema(LabelType("label"), decimal=".", encoder=encoder)
    return schema.judge(table.rows.reduce(schema.cell_counts(labelled=False, grouped=False)))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("people") / "people.csv"
    PEOPLE.to_csv(path, index=False)
    return str(path)


@pytest.fixture(scope="module")
def encoder(path):
    return fitted(read_table(LocalEngine(), path))[0]


@pytest.fixture(scope="module")
def expected():
    pay, joined = PEOPLE["pay.`net`"], PEOPLE.joined.dt
    numbers = [pay.fillna(pay.mean()), PEOPLE.member, joined.year]
    categories = pd.get_dummies(PEOPLE[["region", "doors"]])
    calendar = [np.eye(12)[joined.month - 1], np.eye(7)[joined.weekday], np.eye(24)[joined.hour]]
    return np.column_stack([*numbers, categories, *calendar]).astype(float)


def test_the_vectors_equal_those_of_pandas_and_useless_columns_are_left_out(engine, path, expected):
    encoder, notices = fitted(table := read_table(engine, path))
    loaded = Encoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    assert loaded == encoder
    np.testing.assert_allclose(matrix(loaded, table), expected, atol=1e-6)
    assert {notice.code: notice.message.split(": ")[-1] for notice in notices} == {
        "id_column": "'user_id', 'remark'.",
        "constant_column": "'same'.",
        "empty_column": "'blank'.",
    }


def test_typed_columns_in_other_batches_give_the_same_encoder(engine, encoder):
    typed = pa.Table.from_pandas(PEOPLE[::-1].astype({"joined": "M8[us]"}), preserve_index=False)
    assert fitted(table_of(engine, pa.Table.from_batches(typed.to_batches(7))))[0] == encoder


def test_typed_columns_in_any_order_give_the_same_vectors(engine, encoder, expected):
    rows = PEOPLE.query("doors != '5more'").astype({"doors": int, "joined": "M8[us]"})
    typed = table_of(engine, rows.iloc[:, ::-1].rename(columns=str.upper))
    np.testing.assert_allclose(matrix(encoder, typed), expected[rows.index], atol=1e-6)


def test_a_missing_column_is_named(engine, encoder):
    with pytest.raises(DataError, match="no feature column 'region'"):
        matrix(encoder, table_of(engine, PEOPLE.drop(columns="region")))


def test_unseen_categories_are_zeros_and_unreadable_numbers_are_filled_and_reported(engine):
    encoder = Encoder((Feature("x", "number", 2.5), Feature("c", "category", 0, ("a", "b"))))
    rows = pa.table({"x": ["inf", "oops", "7"], "c": [None, "z", " b"]})
    assert matrix(encoder, table_of(engine, rows)).tolist() == [[2.5, 0, 0], [2.5, 0, 0], [7, 0, 1]]
    (notice,) = doubts(encoder, table_of(engine, rows[1:]))
    assert ("1 other cell." in notice.message, notice.example) == (True, "One such cell is 'oops'.")
    with pytest.raises(DataError, match="'x' held numbers in training"):
        doubts(encoder, table_of(engine, rows))


def test_stray_words_do_not_turn_numbers_into_categories_and_dates_are_not_guessed(engine):
    columns = {
        "x": ["#DIV/0!" if n < 5 else str(n / 2) for n in range(50)],
        "british": [f"{n % 28 + 1}/02/2024" for n in range(50)],
        "unclear": [f"{n % 12 + 1}/02/2024" for n in range(50)],
    }
    encoder, notices = fitted(table_of(engine, columns))
    assert encoder.features == (
        Feature("x", "number", np.arange(5, 50).mean() / 2, is_normalised=True),
        Feature("british", "date", 2024, order="day_first", is_normalised=True),
    )
    assert [notice.code for notice in notices] == ["stray_values", "ambiguous_dates"]
    assert "5 other cells, such as '#DIV/0!'" in notices[0].message


def test_categories_that_look_alike_are_one_and_are_reported(engine):
    plans = ["pro", "pro", "PRO", "é", "basic"] * 5 + ["e\u0301"]
    encoder, (notice,) = fitted(table_of(engine, {"plan": plans}))
    assert encoder.features[0].categories == ("basic", "pro", "é")
    assert "'PRO' counts as a commoner spelling" in notice.message


@pytest.mark.parametrize(("trained", "later"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_category_is_known_however_its_accents_are_composed(engine, trained, later):
    def towns(form):
        return table_of(
            engine, {"town": [normalize(form, x) for x in ("Bern", " Zürich", "서울")] * 5}
        )

    encoder, _ = fitted(towns(trained))
    np.testing.assert_array_equal(matrix(encoder, towns(later))[:3], np.eye(3))
    assert doubts(encoder, towns(later)) == []


def test_dates_are_read_in_their_usual_spellings():
    texts = ["2024/3/9 15:00", "09.03.2024 3:00 PM", "9 March 2024 15:00", "Mar 9, 2024, 15:00"]
    dates = read_dates(pa.array([*texts, "3/9/2024 15:00", "2024-03-10T00:00:00+09:00"]))
    assert set(dates.under("month_first").tolist()) == {datetime.date(2024, 3, 9)}
    assert set(dates.hours) == {15}


def test_a_lone_vector_passes_through_without_being_read(engine):
    table = table_of(engine, {"f": arrow_vectors([SparseVector(2_000_000_000, {5: 1.0})])})
    encoder, _ = fitted(replace(table, rows=table.rows.map(lambda x: 1 / 0 if len(x) else x)))
    assert vectors(encoder, table)[0].indices.tolist() == [5]


def test_vectors_and_arrays_join_other_features_and_stay_sparse(engine):
    sparse = arrow_vectors(SparseVector(99, {n: 1.0}) for n in (1, 2))
    table = table_of(engine, {"f": sparse, "a": [[1, 7], [2, 7]], "x": [1.0, 2.0]})
    vector, _ = vectors(fitted(table)[0], table)
    assert (vector.size, vector.indices.tolist()) == (102, [0, 2, 100, 101])
    assert vector.values.tolist() == [1, 1, 1, 7]


def test_a_column_of_unseen_categories_or_without_values_is_reported(engine):
    encoder = Encoder((Feature("x", "number", 2.5), Feature("c", "category", 0, ("north", "b"))))
    rows = table_of(engine, {"x": [""] * 3, "c": ["south", "south", "north"]})
    unseen, empty = doubts(encoder, rows)
    assert "No row has a value in 'x'" in empty.message
    assert "In 67% of the rows, column 'c'" in unseen.message


@pytest.mark.parametrize("spelling", ["PARIS", "Paris.", "Ｐａｒｉｓ", "ZU\u0308RICH"])
def test_a_model_from_before_folder_4_reports_another_spelling_however_rare(engine, spelling):
    encoder = Encoder((Feature("town", "category", 0, (".", "Paris", "Zürich")),))
    rows = table_of(engine, {"town": ["Paris"] * 50 + [spelling, "Bern", "", None]})
    (notice,) = doubts(encoder, rows)
    assert "1 cell with a known category in another spelling" in notice.message
    assert notice.example == f"One such cell is {spelling!r}."


def test_rows_without_any_feature_are_reported(engine):
    town, plan = Feature("town", "category", 0, ("Bern",)), Feature("plan", "category", 0, ("NA",))
    day = Feature("day", "date", 2024)
    columns = {
        "town": ["-", "Bern", "", "", "Bern", "Bern"],
        "x": ["-", "", "n/a", "3", "4", "5"],
        "day": [None, None, None, None, *[datetime.date(2024, 3, 9)] * 2],
        "plan": ["NA"] * 6,
    }
    rows = table_of(engine, columns)
    (notice,) = doubts(Encoder((town, Feature("x", "number", 2.5), day)), rows)
    assert (notice.code, "missing in 2 rows" in notice.message) == ("empty_rows", True)
    assert doubts(Encoder((town, plan)), rows) == doubts(Encoder((day,)), rows) == []


def test_doubtful_columns_are_reported_and_odd_numbers_are_taken(engine):
    ids = np.arange(200)
    columns = {
        "_c0": ids,
        "customer_id": ids % 50,
        "day": [f"{n % 12 + 1}/{n % 5 + 13}/24" for n in ids],
        "größe": [Decimal(int(n % 3)) / 2 for n in ids],
        "ratio": np.where(ids == 0, -np.inf, ids % 2),
    }
    encoder, notices = fitted(table := table_of(engine, columns, "parquet"))
    assert encoder.columns == ["customer_id", "größe", "ratio"]
    assert matrix(encoder, table)[:2].round(2).tolist() == [[0, 0, 0.5], [1, 0.5, 1]]
    said = " ".join(notice.message for notice in notices)
    for words in ("'customer_id' is named like an id", "two digits", "'_c0'", "1 other cell"):
        assert words in said


@pytest.mark.parametrize("most_texts", [100, 10_000])
def test_past_the_limit_on_categories_the_commonest_are_kept(engine, monkeypatch, most_texts):
    monkeypatch.setattr("sparkcm.table.vocabulary._MOST_TEXTS", most_texts)
    monkeypatch.setattr("sparkcm.table.inference._MOST_CATEGORIES", 1_000)
    texts = [f"c{n % 1_500 if n < 7_500 else 1_499}" for n in range(12_000)]
    encoder, notices = fitted(table_of(engine, {"c": texts}))
    assert len(encoder.features[0].categories) == 1_000
    assert "c1499" in encoder.features[0].categories
    assert [notice.code for notice in notices] == ["many_categories"]


def test_a_column_without_a_name_is_not_called_an_id(engine):
    ages = [str(20 + n % 40) for n in range(80)]
    _, notices = fit_encoder(table_of(engine, {"_c0": ages, "user_id": ages}), ["_c0", "user_id"])
    assert ["user_id" in notice.message for notice in notices] == [True]
