"""Folds for rows in memory that depend on the rows and the seed, and not on the rows' order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from sparkcm.core.arrays import Flags, Ints
from sparkcm.core.errors import DataError
from sparkcm.core.runtime.hashing import SPLIT, hashed, salted, start
from sparkcm.table.repeats import COMMON_SHARE, FEW_COPIES, Repeats


def folds_of(
    X: Any, labels: NDArray[Any], counts: Flags, ids: ArrayLike | None, folds: int, seed: int
) -> list[tuple[Ints, Ints]]:
    """Deal out each class's distinct rows, or else the ids, in the order of their hashes.

    Copies of a row share a fold, as one row with their weight would. Those of a row that is common,
    or repeats by chance, are dealt out too, or the other folds would never see it.
    """
    if labels.ndim == 2:  # sets of labels are too many to keep each in proportion
        labels = np.zeros(len(labels), int)
    elif len(np.unique(labels[counts])) < 2:
        raise DataError("The rows that have weight are all of one class. Tuning needs two classes.")
    if ids is None:
        places = _places_of_rows(X, labels, counts, seed) % folds
    else:
        keys = np.where(pd.isna(ids := np.asarray(ids, dtype=object).ravel()), _keys(X), _keys(ids))
        places = np.unique(hashed(keys, salted(seed, SPLIT)), return_inverse=True)[1] % folds
    splits: list[tuple[Ints, Ints]] = []
    for fold in np.unique(places):
        training = places != fold
        for label in np.setdiff1d(labels, labels[training & counts]):
            training |= labels == label  # a class of one row cannot be both learned and held out
        splits.append((np.flatnonzero(training), np.flatnonzero(places == fold)))
    return splits


def _places_of_rows(X: Any, labels: NDArray[Any], counts: Flags, seed: int) -> Ints:
    rows = pd.DataFrame({"label": labels, "key": hashed(_keys(X), salted(seed, SPLIT))})[counts]
    copies = rows.groupby(["label", "key"])
    repeats = Repeats.of(rows["key"].to_numpy(), pd.factorize(rows["label"])[0])
    most = FEW_COPIES if repeats.are_by_chance(None) else max(FEW_COPIES, COMMON_SHARE * len(rows))
    is_common = copies["key"].transform("size") > most
    rows["copy"] = copies.cumcount().where(is_common, 0)
    places = np.zeros(len(labels), int)
    places[counts] = rows.groupby(["label", "key", "copy"]).ngroup()
    return places


def _keys(X: Any) -> NDArray[np.uint64]:
    """Hash each row, whatever its form."""
    if sparse.issparse(X):
        rows = sparse.csr_matrix(X)
        terms = hashed(rows.indices.astype(np.int64), hashed(rows.data.astype(float), start()))
        return np.diff(np.r_[np.uint64(0), np.cumsum(terms * (rows.data != 0))][rows.indptr])
    if not isinstance(X, pd.DataFrame):
        cells = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
        X = pd.DataFrame(cells.reshape(len(cells), -1)).infer_objects()
    texts = {name: str for name, kind in X.dtypes.items() if kind == "object"}
    return pd.util.hash_pandas_object(X.astype(texts), index=False).to_numpy()
