"""A saved scorer: some plain data, and Parquet files. Opening one needs no JVM."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.runtime.versioning import reading
from sparkcm.learners.catalogue import scorer_class
from sparkcm.learners.linear import LinearScorer, without_class_weights
from sparkcm.learners.scorer import PlainScorer
from sparkcm.table.vectors import sparse_rows_of

_MLLIB_LOGISTIC = "org.apache.spark.ml.classification.LogisticRegressionModel"


def saved_scorer(scorer: PlainScorer) -> tuple[dict[str, Any], pa.Table]:
    state, table = scorer.saved()
    return state | {"sha256": _checksum(scorer)}, table


def restored_scorer(state: Mapping[str, Any], files: Mapping[str, bytes]) -> PlainScorer | None:
    """Open a scorer from its files, by their paths. Return None if only the JVM can run it."""
    if kind := scorer_class(state["kind"]):
        table = _table(files)
        with reading(f"'{min(files)}'"):
            scorer = kind.restored(state, table)
            if "sha256" in state and state["sha256"] != _checksum(scorer):
                raise ValueError("it does not match its checksum")
        return scorer
    described = {name: file for name, file in files.items() if "/scorer/metadata/" in name}
    if state["kind"] != "spark" or not described:
        return None
    with reading(f"'{min(described)}'"):
        if json.loads(b"".join(described.values()))["class"] != _MLLIB_LOGISTIC:
            return None
    data = {name: file for name, file in files.items() if name not in described}
    with reading(f"'{min(data or described)}'"):
        model = _table(data)
        coefficients = _matrix(model["coefficientMatrix"][0].as_py())
        rows = sparse_rows_of(model["interceptVector"].combine_chunks())
        intercepts = rows.to_matrix(len(coefficients))[0]
        if weights := state["class_weights"]:
            intercepts = without_class_weights(intercepts, np.array(weights))
        return LinearScorer.of_dense(coefficients, intercepts)


def _table(files: Mapping[str, bytes]) -> pa.Table:
    tables = []
    for name, content in sorted(files.items()):
        with reading(f"'{name}'"):
            try:
                tables.append(parquet.ParquetFile(pa.BufferReader(content)).read(use_threads=False))
            except (OSError, pa.ArrowException) as error:
                raise ValueError("it is not a whole Parquet file") from error
    return pa.concat_tables(tables)


def _matrix(saved: Mapping[str, Any]) -> Floats:
    """Read a matrix. MLlib stores it by columns unless it is transposed, and dense or sparse."""
    lines, length = saved["numCols"], saved["numRows"]
    if saved["isTransposed"]:
        lines, length = length, lines
    values = np.array(saved["values"], float)
    if saved["colPtrs"] is not None:
        indices = np.array(saved["rowIndices"], np.int32)
        values = SparseRows(np.array(saved["colPtrs"]), indices, values).to_matrix(length)
    matrix = values.reshape(lines, length)
    return matrix if saved["isTransposed"] else matrix.T.copy()


def _checksum(scorer: PlainScorer) -> str:
    """Hash what the scorer holds, since the bytes of its files depend on who wrote them."""
    digest = sha256()
    for value in scorer.__getstate__().values():
        parts = value if isinstance(value, tuple) else (value,)
        if parts and isinstance(parts[0], PlainScorer):
            digest.update("".join(map(_checksum, parts)).encode())
            continue
        is_array = isinstance(value, np.ndarray | bytes)
        digest.update(
            np.ascontiguousarray(memoryview(value)).data if is_array else json.dumps(value).encode()
        )
    return digest.hexdigest()
