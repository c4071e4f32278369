"""What each input column adds to the log-odds of one class against another, row by row."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.learners.additive import AdditiveScorer
from sparkcm.learners.average import AverageScorer
from sparkcm.learners.linear import LinearScorer
from sparkcm.learners.scorer import PlainScorer, Scorer, TreeScorer
from sparkcm.table.encoder import Encoder

_CELLS_AT_ONCE = 2**22

WithTerms = LinearScorer | AdditiveScorer
Entries = tuple[Ints, Ints, Floats]
"""The row, the feature and the amount of each."""


@dataclass(frozen=True, eq=False)
class Contributions:
    """Those of linear and additive models are exact, and measured from the mean training row.

    A lone vector has no columns but its entries. If it is sparse, they are measured from 0, as
    those of texts are.
    """

    scorer: PlainScorer
    encoder: Encoder
    term_means: Floats | None = None  # of the linear or additive part
    is_rough: bool = False  # for trees

    @property
    def column_count(self) -> int | None:
        """The number of input columns; None for a lone sparse vector."""
        return self.scorer.width if self.encoder.is_lone_vector else len(self.encoder.features)

    def name(self, column: int) -> str:
        features = self.encoder.features
        if self.encoder.is_lone_vector:
            return f"{features[0].column}[{column}]"
        return features[column].column

    def means_of(self, vectors: pa.StructArray, weights: Floats) -> Floats | None:
        """Return the `term_means` of these rows, if there is any use for them."""
        for part, _ in self._parts:
            if isinstance(part, WithTerms) and self.column_count is not None:
                terms, _ = part.terms(vectors)
                amounts = terms.values * weights[terms.row_numbers()] / weights.sum()
                means = tally(terms.indices, amounts, len(part.term_features))
                if self.encoder.texts:
                    return means[part.term_features < len(self.encoder.layout)]
                return means
        return None

    def pushes(self, vectors: pa.StructArray, towards: Ints, away: Ints) -> Iterator[SparseRows]:
        """Return, for one run of the rows after another, an entry for each column, in
        their order.
        """
        for run in self.runs(len(vectors)):
            entries = self.entries(vectors[run], towards[run], away[run])
            yield self.by_column(entries, towards[run], away[run])

    def runs(self, rows: int) -> Iterator[slice]:
        """Yield runs of so many rows, for each of which `entries` fits in memory."""
        widths = (self._cells_a_row(part) for part, _ in self._parts)
        step = max(_CELLS_AT_ONCE // max(*widths, self.column_count or 1), 1)
        return (slice(start, start + step) for start in range(0, rows, step))

    @property
    def trees(self) -> int:
        """How many trees a row goes through."""
        return sum(part.trees for part, _ in self._parts if isinstance(part, TreeScorer))

    def entries(self, vectors: pa.StructArray, towards: Ints, away: Ints) -> Entries:
        """Return what each feature adds. One may have several entries in a row."""
        parts = [self._entries(*part, vectors, towards, away) for part in self._parts]
        rows, features, amounts = map(np.concatenate, zip(*parts, strict=True))
        return rows, features, amounts

    def by_column(self, entries: Entries, towards: Ints, away: Ints) -> SparseRows:
        """Add up the entries of each column."""
        rows, features, amounts = entries
        if (count := self.column_count) is None:
            cells, places = np.unique(rows.astype(np.int64) << 32 | features, return_inverse=True)
            offsets = np.searchsorted(cells >> 32, np.arange(len(away) + 1))
            return SparseRows(offsets, cells.astype(np.int32), tally(places, amounts))
        cells = rows * count + self._owners[features]
        matrix = tally(cells, amounts, len(away) * count).reshape(-1, count)
        if (centres := self._centres) is not None:
            matrix -= centres[towards] - centres[away]
        return SparseRows.of_slots(np.broadcast_to(np.arange(count), matrix.shape), matrix)

    def _entries(
        self, part: PlainScorer, share: float, vectors: pa.StructArray, towards: Ints, away: Ints
    ) -> Entries:
        if isinstance(part, WithTerms):
            terms, features = part.terms(vectors)
            rows, slopes = terms.row_numbers(), self._slopes
            gaps = slopes[towards[rows], terms.indices] - slopes[away[rows], terms.indices]
            return rows, features, share * gaps * terms.values
        assert isinstance(part, TreeScorer)
        by_class, each = _by_class(part.contributions(vectors, self.is_rough)), np.arange(len(away))
        gaps = by_class[each, towards] - by_class[each, away]
        rows, kept = np.nonzero(gaps)
        return rows, part.kept[kept], share * gaps[rows, kept]

    @staticmethod
    def _cells_a_row(part: PlainScorer) -> int:
        if isinstance(part, TreeScorer):
            return len(part.kept) * len(part.class_weights)
        return len(part.term_features) if isinstance(part, WithTerms) and part.width else 1

    @property
    def _parts(self) -> list[tuple[PlainScorer, float]]:
        """An average is of log-odds, so its parts' contributions add up by their shares."""
        if isinstance(scorer := self.scorer, AverageScorer):
            return [(scorer.first, 1 - scorer.share), (scorer.second, scorer.share)]
        return [(scorer, 1.0)]

    @cached_property
    def _slopes(self) -> Floats:
        (part,) = (part for part, _ in self._parts if isinstance(part, WithTerms))
        return _by_class(part.coefficients)

    @cached_property
    def _owners(self) -> Ints:
        """The column of each feature."""
        if self.encoder.is_lone_vector:
            return np.arange(self.column_count or 0)
        places = {name: at for at, name in enumerate(self.encoder.columns)}
        owners = np.array([places[name] for name, _ in self.encoder.layout], int)
        texts = (np.full(len(terms), places[name]) for name, terms, _ in self.encoder.texts)
        return np.concatenate([owners, *texts])

    @cached_property
    def _centres(self) -> Floats | None:
        """What the mean row gets, by class and column."""
        for part, share in self._parts:
            if isinstance(part, WithTerms) and self.term_means is not None:
                terms, count = slice(len(self.term_means)), self.column_count or 0
                owners = self._owners[part.term_features[terms]]
                sums = [tally(owners, x[terms] * self.term_means, count) for x in self._slopes]
                return share * np.array(sums)
        return None


def gives_reasons(scorer: Scorer | None) -> bool:
    """Tell whether `Contributions` can be worked out for the scorer."""
    if isinstance(scorer, PlainScorer) and scorer.parts:
        return all(map(gives_reasons, scorer.parts))
    return isinstance(scorer, WithTerms | TreeScorer)


def _by_class(outputs: Floats) -> Floats:
    """Give outputs of shape (..., outputs, features) a line for each class, with 0 for a first."""
    if outputs.shape[-2] > 1:
        return outputs
    return np.concatenate([np.zeros_like(outputs), outputs], axis=-2)
