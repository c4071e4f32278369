from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparkcm.core.runtime.hashing import SPLIT
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.pipeline.steps.split import STRATIFIED_ROWS, RowSplitter
from sparkcm.pipeline.steps.times import split_at, timed_for
from sparkcm.table.columns import CLASS, KEY, PLACE
from sparkcm.table.keys import with_keys
from tests.frames import table_of, whole


def placed(engine, frame, key, by_id=False, seed=0):
    rows = engine.rows_of(pa.Table.from_pandas(frame[[key, CLASS]], preserve_index=False))
    rows = rows.map(partial(with_keys, [key], key if by_id else None, "."))
    places = whole(RowSplitter(seed, SPLIT, by_id).place(rows)).to_pandas()
    return places.rename(columns={PLACE: "place"}).sort_values(["place", KEY], ignore_index=True)


def rows(count):
    ids = np.arange(count)
    return pd.DataFrame({"id": ids, "few": ids % 7, CLASS: (ids % 100 == 0).astype(np.int32)})


@pytest.mark.parametrize("key", ["id", "few"])
def test_places_ignore_the_engine_and_the_order_and_follow_the_seed(engine, key):
    first = placed(LocalEngine(), rows(500), key)
    pd.testing.assert_frame_equal(first, placed(engine, rows(500)[::-1], key))
    assert (first[KEY] != placed(LocalEngine(), rows(500), key, seed=1)[KEY]).mean() > 0.9


def test_small_data_is_split_in_proportion_in_each_class(engine):
    held = placed(engine, rows(1_000), "id").query("place < 0.2")
    assert held[CLASS].value_counts().to_dict() == {0: 198, 1: 2}


@pytest.mark.parametrize("count", [7_000, STRATIFIED_ROWS + 1])
def test_common_rows_fall_on_both_sides(engine, count):
    places = placed(engine, rows(count), "few")
    assert (places.place < 0.2).groupby(places.few).mean().tolist() == pytest.approx(
        [0.2] * 7, abs=0.05
    )


def test_rows_with_one_id_share_a_place(engine):
    assert placed(engine, rows(500), "few", by_id=True).place.nunique() == 7


def keys(columns, decimal=".", id_column=None):
    inputs = [name for name in columns if name != id_column]
    return with_keys(inputs, id_column, decimal, pa.record_batch(columns))[KEY].to_pylist()


def test_rows_without_an_id_are_not_taken_for_one():
    assert len({*keys({"x": range(100), "account": [None, ""] * 50}, id_column="account")}) == 100


def test_a_key_ignores_the_order_of_columns_and_how_cells_are_spelt():
    days = pd.to_datetime(["2024-03-09", "2024-12-25"])
    typed = keys({"x": [1234.5, None], "day": days, "ok": [True, False]})
    iso = {"ok": ["true", "false"], "day": ["2024-03-09", "2024-12-25"], "x": ["1234.50", "NA"]}
    german = {"DAY": ["9.3.2024", "25.12.2024"], "x": ["1.234,5", ""], "ok": ["TRUE", "FALSE"]}
    american = iso | {"day": ["3/9/2024", "Dec 25, 2024"], "x": ["1,234.5", None]}
    assert typed == keys(iso) == keys(german, ",") == keys(american)
    assert keys(iso | {"x": ["1234.6", "NA"]})[0] != typed[0]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("kind", [pa.string(), pa.date32(), pa.timestamp("us", "UTC")])
def test_a_row_at_the_very_time_is_not_after_it(engine, kind):
    days = pa.array([f"2025-01-0{day}" for day in range(1, 6)]).cast(pa.date32()).cast(kind)
    table = table_of(engine, {"id": range(1, 6), "day": days}, "table")
    sides = split_at(*timed_for(table, "day", "2025-01-03"), "day", "2025-01-03")
    assert [whole(each)["id"].to_pylist() for each in sides] == [[1, 2, 3], [4, 5]]
