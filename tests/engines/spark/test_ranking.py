"""Ranks within keys, against pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparkcm.engines.spark import ranking
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.table.columns import COPY, KEY


@pytest.mark.focused
@pytest.mark.parametrize("partitions", [1, 5])
def test_ranks_hold_with_a_heavy_key_rare_keys_and_ties(spark, monkeypatch, partitions):
    monkeypatch.setattr(ranking, "_BINS", 40)  # so that the sample lacks most of the rare keys
    random, size = np.random.default_rng(0), 3_000
    keys = np.where(random.random(size) < 0.8, -5, random.integers(-(2**62), 2**62, 200).repeat(15))
    columns = {
        "row": np.arange(size),
        KEY: pa.array(keys, mask=random.random(size) < 0.2),
        "loss": random.choice([-np.inf, -1.5, 0.0, 1e-300, 2.0], size),
        "tie": random.integers(-20, 20, size),
    }
    table = pa.table(columns)

    with SparkEngine(spark, 0) as engine:
        numbers = engine.table_of(spark.range(size, numPartitions=partitions)).rows
        rows = numbers.map(lambda batch: pa.record_batch(table.to_batches()[0].take(batch[0])))
        found = rows.rank(["loss", "tie"]).frame().select("row", f"`{COPY}`").collect()

    ordered = table.to_pandas(types_mapper=pd.ArrowDtype).sort_values(["loss", "tie", "row"])
    expected = (ordered.dropna().groupby(KEY).cumcount() + 1).reindex(range(size), fill_value=0)
    assert list(map(tuple, found)) == list(expected.items())
