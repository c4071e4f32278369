from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors

from sparkcm.learners.compaction import fit_compaction
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.table.columns import FEATURES
from tests.frames import arrow_vectors, ml_vectors, whole

WIDEST = 2**31 - 1
MIXED = [
    Vectors.sparse(WIDEST, {1: 2.0, 5: 0.0, 2_000_000_000: 3.0}),
    None,
    Vectors.dense(0.0, 4.0, 5.0),
    Vectors.sparse(WIDEST, {}),
    Vectors.sparse(WIDEST, {2: 6.0}),
]


def narrowed(stored, kept):
    return ml_vectors(whole(stored.map(KeptFeatures(np.array(kept, np.int32)).narrow))[FEATURES])


def rows_of(engine, vectors):
    table = pa.table({FEATURES: arrow_vectors(vectors)})
    return engine.rows_of(pa.Table.from_batches(table.to_batches(70), table.schema))


def test_the_most_frequent_features_are_kept_and_ties_go_to_the_lower_index(engine):
    random = np.random.default_rng(0)
    rows = [sorted(set(random.zipf(1.3, 12) % WIDEST)) for _ in range(300)]
    counts = Counter(index for row in rows for index in row)
    best = sorted(counts, key=lambda index: (-counts[index], index))[:150]
    stored = rows_of(engine, [Vectors.sparse(WIDEST, row, [1.0] * len(row)) for row in rows])

    compaction = fit_compaction(stored, limit=150)

    assert compaction.kept.dtype == np.int32
    assert compaction.kept.tolist() == sorted(best)
    assert (compaction.seen, compaction.dropped) == (len(counts), len(counts) - 150)
    assert compaction.cutoff == counts[best[-1]]


def test_all_features_are_kept_if_they_fit_and_a_zero_is_not_a_feature(engine):
    compaction = fit_compaction(rows_of(engine, MIXED), limit=3)
    assert (compaction.kept.tolist(), compaction.dropped) == ([1, 2, 2_000_000_000], 0)


@pytest.mark.parametrize("vectors", [[], [None, Vectors.sparse(4, {})]])
def test_rows_without_features_keep_none(engine, vectors):
    stored = rows_of(engine, vectors)
    kept = fit_compaction(stored, limit=3).kept
    assert len(kept) == 0
    assert len(narrowed(stored, kept)) == len(vectors)


def test_kept_features_are_renumbered_and_others_ignored(engine):
    rows = narrowed(rows_of(engine, MIXED), [2, 7, 2_000_000_000])
    entries = [{2: 3.0}, {}, {0: 5.0}, {}, {0: 6.0}]
    expected = [Vectors.sparse(3, each) for each in entries]
    assert [repr(row) for row in rows] == [repr(vector) for vector in expected]
