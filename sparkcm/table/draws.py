"""The uniform number that picks a mixture's rule for a row.

Saved mixtures must draw for ever as they did, so this hashes what Spark's `xxhash64` would: the
id as text, else the features as Spark stores them, else the scores as float32.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Floats, uniform
from sparkcm.core.runtime.hashing import DRAW, Hashes, hashed, hashed_lists, salted, start
from sparkcm.table import cells
from sparkcm.table.encoder import Encoder
from sparkcm.table.text_hashing import hashed_texts
from sparkcm.table.vectors import (
    DENSE,
    SPARSE,
    is_sparse,
    offsets_of,
    sparse_rows_of,
    sparse_vectors,
    widths_of,
    with_nulls,
)


def of_scores(seed: int, scores: Floats, ids: pa.Array | None) -> Floats:
    """Draw from rounded scores. They move in their last bits between runs, and a draw must not."""
    with np.errstate(over="ignore"):
        values = scores.astype(np.float32).ravel()
    offsets = np.arange(len(scores) + 1) * scores.shape[1]
    if ids is None:
        return uniform(hashed_lists(offsets, values, salted(seed, DRAW)))
    return _of_ids(seed, ids, hashed_lists(offsets, values, start()))


def of_features(
    seed: int, vectors: pa.StructArray, encoder: Encoder, ids: pa.Array | None
) -> Floats:
    """Draw from features, hashed in the storage that `VectorAssembler` gives each row."""
    if encoder.is_assembled:
        hashes = _assembled_hashes(vectors, encoder.before_spark_4_1)
    else:
        hashes = _stored_hashes(vectors)
    if ids is None:
        return uniform(hashed(hashes, salted(seed, DRAW)))
    return _of_ids(seed, ids, hashed(hashes, start()))


def _of_ids(seed: int, ids: pa.Array, otherwise: Hashes) -> Floats:
    texts = cells.as_text(ids).fill_null("")
    keys = np.where(cells.flags(pc.equal(texts, "")), otherwise, hashed_texts(texts))
    return uniform(hashed(keys, salted(seed, DRAW)))


def _stored_hashes(vectors: pa.StructArray) -> Hashes:
    _, _, indices, values = vectors.flatten()
    hashes = _headers(is_sparse(vectors), widths_of(vectors).astype(np.int32))
    hashes = hashed_lists(offsets_of(indices), indices.flatten().to_numpy(), hashes)
    return hashed_lists(offsets_of(values), cells.doubles(values.flatten()), hashes)


def _assembled_hashes(vectors: pa.StructArray, before_spark_4_1: bool) -> Hashes:
    rows, width = sparse_rows_of(vectors), int(widths_of(vectors).max(initial=0))
    is_dense = 12 * np.diff(rows.offsets) + (12 if before_spark_4_1 else 16) >= 8 * width  # bytes
    hashes = _stored_hashes(with_nulls(sparse_vectors(rows, width), is_dense))
    matrix = sparse_rows_of(vectors.filter(is_dense)).to_matrix(width)
    headers = _headers(np.full(len(matrix), False), np.zeros(len(matrix), np.int32))
    hashes[is_dense] = hashed_lists(np.arange(len(matrix) + 1) * width, matrix.ravel(), headers)
    return hashes


def _headers(sparse: Flags, sizes: np.ndarray) -> Hashes:
    """Hash the fields `type` and `size`. A dense vector's size is null, which Spark passes over."""
    hashes = hashed(np.where(sparse, SPARSE, DENSE).astype(np.int32), start())
    return np.where(sparse, hashed(sizes, hashes), hashes)
