"""A fitted estimate of the class probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Flags, Floats, Ints, divide
from sparkcm.learners.catalogue import scorer_class
from sparkcm.rows import Mapped
from sparkcm.table.columns import FEATURES, SCORES, with_columns
from sparkcm.table.vectors import are_finite, matrix_lists, widths_of, with_nulls

_BYTES_A_PIECE = 1 << 20


class Scorer(Protocol):
    @property
    def width(self) -> int | None:
        """The length that vectors must have, if any."""

    def score_rows(self, rows: Mapped) -> Mapped:
        """Add `SCORES`, a list of probabilities; null where `FEATURES` are invalid."""


class PlainScorer(ABC):
    """One that is plain data, and so scores a batch anywhere. Its kinds are dataclasses."""

    @property
    @abstractmethod
    def width(self) -> int | None: ...

    @abstractmethod
    def probabilities(self, vectors: pa.StructArray) -> Floats:
        """Return a row for each vector. Those of null vectors mean nothing."""

    @abstractmethod
    def saved(self) -> tuple[dict[str, Any], pa.Table]:
        """Return what is small as plain data, with its `kind`; and what is large as a table."""

    @staticmethod
    @abstractmethod
    def restored(state: Mapping[str, Any], table: pa.Table) -> "PlainScorer":
        """Read what `saved` gave."""

    @property
    def parts(self) -> Sequence["PlainScorer"]:
        """The scorers that it is made of, if any."""
        return ()

    def score_rows(self, rows: Mapped) -> Mapped:
        return rows.map(self.score)

    def score(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        is_invalid = are_invalid(batch[FEATURES], self.width)
        probabilities = self.probabilities(with_nulls(batch[FEATURES], is_invalid))
        return with_columns(batch, {SCORES: matrix_lists(probabilities, is_invalid)})

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what it has cached, which need not travel to executors."""
        return {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]


class TreeScorer(PlainScorer):
    """A scorer that works out by itself what each feature adds, and so can give reasons."""

    kept: NDArray[np.int32]  # the features that it reads
    class_weights: Floats  # that it was fitted with; they are undone

    @property
    @abstractmethod
    def trees(self) -> int: ...

    @abstractmethod
    def contributions(self, vectors: pa.StructArray, is_rough: bool) -> Floats:
        """Return each kept feature's share of the margins, of shape (rows, outputs, features)."""


class LabelsScorer(PlainScorer):
    """A scorer for label sets. Each label has its own probability, so they need not sum to 1."""

    @abstractmethod
    def of_label(self, label: int) -> PlainScorer:
        """Return the scorer of two classes: the label's absence and its presence."""


def saved_together(parts: Sequence[PlainScorer]) -> tuple[list[dict[str, Any]], pa.Table]:
    """Return each scorer's state, and one table in which each row has the number of its `part`."""
    states, tables = zip(*(each.saved() for each in parts), strict=True)
    numbered = [
        x.append_column("part", pa.array(np.full(len(x), at))) for at, x in enumerate(tables)
    ]
    return list(states), pa.concat_tables(numbered, promote_options="default")


def restored_together(states: Sequence[Mapping[str, Any]], table: pa.Table) -> list[PlainScorer]:
    """Read what `saved_together` gave."""
    parts = []
    for at, state in enumerate(states):
        if (kind := scorer_class(state["kind"])) is None:
            raise ValueError(f"a part of it is of an unknown kind, {state['kind']!r}")
        parts.append(kind.restored(state, table.filter(table["part"].to_numpy() == at)))
    return parts


def as_pieces(model: bytes) -> pa.Table:
    """Store a library's own saved form as a table, with a piece in each row."""
    starts = list(range(0, len(model), _BYTES_A_PIECE))
    return pa.table({"start": starts, "piece": [model[x : x + _BYTES_A_PIECE] for x in starts]})


def from_pieces(pieces: pa.Table, size: int) -> bytes:
    model = b"".join(pieces.sort_by("start")["piece"].to_pylist())
    if len(model) != size:
        raise ValueError(f"it has {len(model):,} of its {size:,} bytes")
    return model


def are_invalid(vectors: pa.StructArray, width: int | None) -> Flags:
    valid = are_finite(vectors)
    return ~(valid if width is None else valid & (widths_of(vectors) == width))


def log_losses(log_probabilities: Floats, labels: Ints) -> Floats:
    """Return each row's log loss. The floor keeps a class that a fold never saw from deciding."""
    return -np.maximum(log_probabilities[labels, np.arange(len(labels))], np.log(1e-5))


def unweighted(probabilities: Floats, class_weights: Floats) -> Floats:
    """Return the probabilities of a model that was fitted with these class weights, with them
    undone.
    """
    products = probabilities * divide(1, class_weights)
    return divide(products, np.cumsum(products, axis=1)[:, -1:])  # added in a fixed order
