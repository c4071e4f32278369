import datetime
import json
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import SparseVector

from sparkcm.core.errors import DataError
from sparkcm.io import cells
from sparkcm.io.features import Encoder
from sparkcm.io.growth import grown
from sparkcm.io.inference import Feature
from sparkcm.io.tables import Table, read_table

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


def matrix(encoder, rows):
    return np.array([r.v.toArray() for r in encoder.transform(rows, "v").select("v").collect()])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("people") / "people.csv"
    PEOPLE.to_csv(path, index=False)
    return str(path)


@pytest.fixture(scope="module")
def table(spark, path):
    return read_table(spark, path)


@pytest.fixture(scope="module")
def encoder(table):
    return Encoder.fit(table, list(PEOPLE))


@pytest.fixture(scope="module")
def expected():
    pay, joined = PEOPLE["pay.`net`"], PEOPLE.joined.dt
    numbers = [pay.fillna(pay.mean()), PEOPLE.member, joined.year]
    categories = pd.get_dummies(PEOPLE[["region", "doors"]])
    calendar = [np.eye(12)[joined.month - 1], np.eye(7)[joined.weekday], np.eye(24)[joined.hour]]
    return np.column_stack([*numbers, categories, *calendar]).astype(float)


def test_the_vectors_equal_those_of_pandas_after_a_trip_through_json(encoder, table, expected):
    loaded = Encoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    assert loaded == encoder
    np.testing.assert_allclose(matrix(loaded, table), expected, atol=1e-6)


def test_other_columns_are_kept_and_no_python_worker_runs(encoder, table, capsys):
    encoded = encoder.transform(table, "v")
    assert_df_equality(encoded.drop("v"), table.frame)
    encoded.explain()
    assert "Python" not in capsys.readouterr().out


def test_useless_columns_are_left_out_with_a_notice(encoder):
    assert {notice.code: notice.message.split(": ")[-1] for notice in encoder.notices} == {
        "id_column": "'user_id', 'remark'.",
        "constant_column": "'same'.",
        "empty_column": "'blank'.",
    }


def test_typed_columns_and_other_partitions_give_the_same_encoder(spark, path, encoder):
    typed = spark.read.csv(path, header=True, inferSchema=True)
    assert Encoder.fit(Table(typed.repartition(3)), list(PEOPLE)) == encoder


def test_typed_columns_in_any_order_give_the_same_vectors(spark, path, encoder, expected):
    typed = spark.read.csv(path, header=True, inferSchema=True).where("doors != '5more'")
    typed = typed.selectExpr("joined", "MEMBER", "int(doors) doors", "region", "`pay.``net```")
    np.testing.assert_allclose(
        matrix(encoder, Table(typed)), expected[PEOPLE.doors != "5more"], atol=1e-6
    )


def test_a_stream_gives_the_same_vectors(spark, path, encoder, table, expected):
    stream = spark.readStream.csv(path + "*", table.frame.schema, header=True)
    writer = encoder.transform(Table(stream), "v").writeStream.format("memory").queryName("encoded")
    writer.trigger(availableNow=True).start().awaitTermination()
    vectors = [row.v.toArray() for row in spark.table("encoded").collect()]
    np.testing.assert_allclose(vectors, expected, atol=1e-6)


def test_a_missing_column_is_named(encoder, table):
    with pytest.raises(DataError, match="no feature column 'region'"):
        encoder.transform(Table(table.frame.drop("region")), "v")


def test_unseen_categories_are_zeros_and_unreadable_numbers_are_filled_and_reported(spark):
    encoder = Encoder((Feature("x", "number", 2.5), Feature("c", "category", 0, ("a", "b"))))
    rows = spark.sql("SELECT * FROM VALUES ('oops', 'z'), ('inf', NULL), ('7', ' b') AS t(x, c)")
    assert matrix(encoder, Table(rows)).tolist() == [[2.5, 0, 0], [2.5, 0, 0], [7, 0, 1]]
    (notice,) = encoder.check(Table(rows.where("x != 'inf'")))
    assert "1 other cell, such as 'oops'" in notice.message
    with pytest.raises(DataError, match="'x' held numbers in training"):
        encoder.check(Table(rows))


def test_stray_words_do_not_turn_numbers_into_categories_and_dates_are_not_guessed(spark):
    rows = spark.range(50).selectExpr(
        "IF(id < 2, '#DIV/0!', string(id / 2)) AS x",
        "concat(id % 28 + 1, '/02/2024') AS british",
        "concat(id % 12 + 1, '/02/2024') AS unclear",
    )
    encoder = Encoder.fit(Table(rows), rows.columns)
    assert encoder.features == (
        Feature("x", "number", np.arange(2, 50).mean() / 2),
        Feature("british", "date", 2024, order="day_first"),
    )
    assert [notice.code for notice in encoder.notices] == ["stray_values", "ambiguous_dates"]
    assert "2 other cells, such as '#DIV/0!'" in encoder.notices[0].message


def test_categories_that_look_alike_are_reported(spark):
    rows = spark.sql("SELECT explode(array('pro', 'PRO', 'é', 'e\u0301', 'basic')) AS plan")
    (notice,) = Encoder.fit(Table(rows), ["plan"]).notices
    assert "'PRO' and 'pro', 'e\u0301' and 'é'" in notice.message


@pytest.mark.parametrize(("trained", "later"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_category_is_known_however_its_accents_are_composed(spark, trained, later):
    def towns(form):
        names = cells.literals(normalize(form, name) for name in ("Bern", " Zürich", "서울"))
        return Table(spark.sql(f"SELECT explode(array({names})) AS town"))

    encoder = Encoder.fit(towns(trained), ["town"])
    np.testing.assert_array_equal(matrix(encoder, towns(later)), np.eye(3))
    assert encoder.check(towns(later)) == []
    assert grown(encoder, towns(later), [], chosen=False) == encoder


def test_dates_are_read_in_their_usual_spellings(spark):
    texts = ["2024/3/9 15:00", "09.03.2024 3:00 PM", "9 March 2024 15:00", "Mar 9, 2024, 15:00"]
    texts += ["3/9/2024 15:00", "2024-03-09T15:00:00+09:00"]
    rows = spark.sql(f"SELECT explode(array({cells.literals(texts)})) AS t")
    read = rows.selectExpr(cells.date("t", "month_first"), cells.hour("t")).collect()
    assert {tuple(row) for row in read} == {(datetime.date(2024, 3, 9), 15)}


def test_a_lone_vector_passes_through_without_being_read(spark):
    rows = spark.createDataFrame([(SparseVector(2_000_000_000, {5: 1.0}),)], ["f"])
    encoder = Encoder.fit(Table(rows.where("raise_error('read') IS NULL")), ["f"])
    assert encoder.transform(Table(rows), "v").first().v.indices.tolist() == [5]


def test_vectors_and_arrays_join_other_features_and_stay_sparse(spark):
    data = [(SparseVector(99, {n: 1.0}), [n, 7], float(n)) for n in (1, 2)]
    rows = spark.createDataFrame(data, ["f", "a", "x"])
    vector = Encoder.fit(Table(rows), rows.columns).transform(Table(rows), "v").first().v
    assert (vector.size, vector.indices.tolist()) == (102, [0, 2, 100, 101])
    assert vector.values.tolist() == [1, 1, 1, 7]


def test_a_column_of_unseen_categories_or_without_values_is_reported(spark):
    encoder = Encoder((Feature("x", "number", 2.5), Feature("c", "category", 0, ("north", "b"))))
    rows = spark.sql("SELECT '' AS x, explode(array('NORTH', 'NORTH', 'north')) AS c")
    empty, unseen = encoder.check(Table(rows))
    assert "No row has a value in 'x'" in empty.message
    assert "In 67% of the rows, column 'c'" in unseen.message


def test_doubtful_columns_are_reported_and_odd_numbers_are_taken(spark):
    rows = spark.range(200).selectExpr(
        "id AS _c0",
        "id % 50 AS customer_id",
        "concat(id % 12 + 1, '/', id % 5 + 13, '/24') AS day",
        "CAST(id % 3 / 2 AS DECIMAL(4, 2)) AS `größe`",
        "IF(id = 0, double('-inf'), id % 2) AS ratio",
    )
    encoder = Encoder.fit(Table(rows, "parquet"), rows.columns)
    assert encoder.columns == ["customer_id", "größe", "ratio"]
    assert matrix(encoder, Table(rows))[:2].round(2).tolist() == [[0, 0, 0.5], [1, 0.5, 1]]
    said = " ".join(notice.message for notice in encoder.notices)
    for words in ("'customer_id' is named like an id", "two digits", "'_c0'", "1 other cell"):
        assert words in said


def test_past_the_limit_on_categories_the_commonest_are_kept(spark):
    rows = spark.range(5_000).selectExpr("concat('c', IF(id < 2400, id % 1200, 1199)) AS c")
    encoder = Encoder.fit(Table(rows), ["c"])
    assert len(encoder.features[0].categories) == 1_000
    assert "c1199" in encoder.features[0].categories
    assert [notice.code for notice in encoder.notices] == ["many_categories"]
