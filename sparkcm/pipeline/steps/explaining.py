"""From a sample of the training rows: which columns matter, how, and what they usually hold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints, tally, uniform
from sparkcm.core.labels import Classes
from sparkcm.core.reports.account import Account
from sparkcm.core.runtime.hashing import hashed
from sparkcm.learners.contributions import Contributions, gives_reasons
from sparkcm.learners.scorer import PlainScorer, Scorer
from sparkcm.learners.training import TrainingRows
from sparkcm.table.columns import CLASS, FEATURES, KEY, PLACE, WEIGHT, with_columns
from sparkcm.table.encoder import Encoder, Feature
from sparkcm.table.kernels import first_rows, rows_at
from sparkcm.table.profile import Profile
from sparkcm.table.vectors import sparse_rows_of

_ROWS, _ENTRIES = 5_000, 1_000_000
_FEWEST_ROWS, _WALKS = 200, 500_000  # a walk is one row through one tree
_MOST_RANKED, _MOST_DRAWN, _MOST_LINES = 1_000, 4, 3
_MOST_POINTS, _MOST_CATEGORIES = 20, 12
_TAIL = 0.01  # of the numbers lie beyond each end of the usual range


def explained(
    account: Account,
    training: TrainingRows,
    encoder: Encoder,
    scorer: Scorer,
    profiles: Mapping[str, Profile],
) -> Account:
    """Add `importance`, `effects`, and the inputs' part of `reference`."""
    if encoder.is_lone_vector and not training.is_sorted:
        return account  # so many vectors are not read again just to rank their entries
    sample = _Sample.of(training, encoder)
    if not len(sample.vectors):
        return account
    reference: dict[str, Any] = {"rows": training.count, "sample_rows": len(sample.vectors)}
    reference["inputs"] = list(sample.usual_inputs(profiles))
    if account.policy.has_sets:  # each label's reasons are measured from the mean row
        reference |= {} if encoder.is_lone_vector else {"feature_means": sample.means}
    elif isinstance(scorer, PlainScorer) and gives_reasons(scorer):
        contributions = Contributions(scorer, encoder, is_rough=True)
        if (means := contributions.means_of(sample.vectors, sample.weights)) is not None:
            reference["term_means"] = _rounded(means, 12)
        contributions = replace(contributions, term_means=means)
        if encoder.texts and len(encoder.features) == 1:
            sample = sample.first(_FEWEST_ROWS)  # there is nothing to rank
        sample = sample.first(max(_WALKS // max(contributions.trees, 1), _FEWEST_ROWS))
        columns, sizes = sample.ranking(contributions)
        importance = [
            {"column": contributions.name(column), "importance": size}
            for column, size in zip(columns.tolist(), _rounded(sizes), strict=True)
        ]
        priors = training.class_counts.priors
        effects = list(sample.effects(contributions, columns, account.policy.classes, priors))
        account = replace(account, importance=importance, effects=effects)
    return replace(account, reference=(account.reference or {}) | reference)


@dataclass(frozen=True, eq=False)
class _Sample:
    encoder: Encoder
    vectors: pa.StructArray
    weights: Floats

    @staticmethod
    def of(training: TrainingRows, encoder: Encoder) -> "_Sample":
        wanted = int(np.clip(_ENTRIES / training.entries_a_row, 500, _ROWS))
        drawn = training.rows.map(partial(_drawn, wanted / training.count))
        rows = drawn.reduce(first_rows([PLACE, CLASS, WEIGHT], 2 * wanted))
        return _Sample(encoder, rows[FEATURES].combine_chunks(), rows[WEIGHT].to_numpy())

    def first(self, rows: int) -> "_Sample":
        return _Sample(self.encoder, self.vectors[:rows], self.weights[:rows])

    @property
    def means(self) -> list[float]:
        """The mean of each entry of the vector, but for the texts' n-grams."""
        rows, indices, values = self._by_feature
        sums = tally(indices, values * self.weights[rows], len(self.encoder.layout))
        return _rounded(sums / self.weights.sum(), 12)

    def usual_inputs(self, profiles: Mapping[str, Profile]) -> Iterator[dict[str, Any]]:
        """Yield what each column usually holds.

        Shares are unweighted, as those in `predict` are.
        """
        for feature in self.encoder.features:
            if (profile := profiles.get(feature.column)) is None:
                continue
            usual: dict[str, Any] = {"column": feature.column}
            usual["missing"] = 1 - profile.filled / profile.kinds.total()
            if feature.kind == "category":
                usual["unseen"] = float(np.mean(self._codes(feature) < 0))
            elif feature.kind == "number":
                values = self._numbers(feature.column)
                filled = values[values != feature.fill] if usual["missing"] else values
                if len(filled):
                    low = float(np.quantile(filled, _TAIL, method="lower"))
                    high = float(np.quantile(filled, 1 - _TAIL, method="higher"))
                    outside = float(np.mean((filled < low) | (filled > high)))
                    usual |= {"low": low, "high": high, "outside": outside}
            yield usual

    def ranking(self, contributions: Contributions) -> tuple[Ints, Floats]:
        """Rank columns by the mean size of their push between each row's two likeliest classes."""
        order = np.argsort(-contributions.scorer.probabilities(self.vectors), axis=1, kind="stable")
        rows, columns, amounts = self._pushes(contributions, order[:, 0], order[:, 1])
        every = np.union1d(columns, np.arange(contributions.column_count or 0))
        sizes = np.abs(amounts) * self.weights[rows] / self.weights.sum()
        sizes = tally(every.searchsorted(columns), sizes, len(every))
        first = np.argsort(-sizes, kind="stable")[:_MOST_RANKED]
        return every[first], sizes[first]

    def effects(
        self, contributions: Contributions, ranked: Ints, classes: Classes, priors: Floats
    ) -> Iterator[dict[str, Any]]:
        """Return the mean push by value, for the commonest classes against the first of them."""
        if contributions.column_count is None:
            return
        against, *others = np.argsort(-priors, kind="stable")[: _MOST_LINES + 1].tolist()
        if len(classes) == 2:
            against, others = 1 - classes.scored, [classes.scored]
        kinds = [each.kind for each in self.encoder.features]
        is_lone = self.encoder.is_lone_vector
        drawn = [x for x in ranked.tolist() if is_lone or kinds[x] in ("number", "category")]
        size = len(self.vectors)
        pushes = [
            self._pushes(contributions, np.full(size, each), np.full(size, against))
            for each in (others if drawn else ())
        ]
        for column in drawn[:_MOST_DRAWN]:
            places, values = self._ranges(column)
            sums = partial(tally, size=len(values) + 1)
            totals, lines = sums(places, self.weights)[:-1], []
            for each, (rows, columns, amounts) in zip(others, pushes, strict=True):
                rows, amounts = rows[columns == column], amounts[columns == column]
                means = sums(places[rows], amounts * self.weights[rows])[:-1] / totals
                lines.append({"class": classes.shown[each], "log_odds": _rounded(means)})
            if values:
                name, other = contributions.name(column), classes.shown[against]
                yield {"column": name, "against": other, "values": values, "lines": lines}

    def _ranges(self, column: int) -> tuple[Ints, list[Any]]:
        """Return each row's place among some values of the column; or the place after the last."""
        if self.encoder.is_lone_vector:
            numbers = self._entry(column)
        elif (feature := self.encoder.features[column]).kind == "number":
            numbers = self._numbers(feature.column)
        else:
            codes = self._codes(feature)
            seen, sizes = np.unique(codes[codes >= 0], return_counts=True)
            shown = seen[np.argsort(-sizes, kind="stable")[:_MOST_CATEGORIES]]
            places = np.full(len(feature.categories) + 1, len(shown))
            places[shown] = np.arange(len(shown))
            return places[codes], [feature.categories[code] for code in shown]
        edges = np.unique(numbers)
        if len(edges) > _MOST_POINTS:
            levels = np.arange(_MOST_POINTS) / _MOST_POINTS
            edges = np.unique(np.quantile(numbers, levels, method="lower"))
        places = edges.searchsorted(numbers, side="right") - 1
        middles = [np.median(numbers[places == at]) for at in range(len(edges))]
        return places, _rounded(np.array(middles))

    def _pushes(
        self, contributions: Contributions, towards: Ints, away: Ints
    ) -> tuple[Ints, Ints, Floats]:
        runs = list(contributions.pushes(self.vectors, towards, away))
        lengths = np.concatenate([np.diff(run.offsets) for run in runs])
        return (
            np.repeat(np.arange(len(lengths)), lengths),
            np.concatenate([run.indices for run in runs]),
            np.concatenate([run.values for run in runs]),
        )

    def _numbers(self, name: str) -> Floats:
        return self._entry(self.encoder.starts[name])

    def _entry(self, index: int) -> Floats:
        rows, _, values = self._between(index, index + 1)
        return tally(rows, values, len(self.vectors))

    def _codes(self, feature: Feature) -> Ints:
        start, codes = self.encoder.starts[feature.column], np.full(len(self.vectors), -1)
        rows, indices, _ = self._between(start, start + len(feature.categories))
        codes[rows] = indices - start
        return codes

    def _between(self, start: int, end: int) -> tuple[Ints, Ints, Floats]:
        rows, indices, values = self._by_feature
        span = slice(*indices.searchsorted(np.array([start, end], indices.dtype)))
        return rows[span], indices[span], values[span]

    @cached_property
    def _by_feature(self) -> tuple[Ints, Ints, Floats]:
        entries = sparse_rows_of(self.vectors)
        if self.encoder.texts:
            entries = entries.where(entries.indices < len(self.encoder.layout))
        order = np.argsort(entries.indices, kind="stable")
        return entries.row_numbers()[order], entries.indices[order], entries.values[order]


def _drawn(share: float, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return about this share of the rows, with new places that owe nothing to the splits."""
    draws = uniform(hashed(batch[PLACE].to_numpy(), batch[KEY].to_numpy().view(np.uint64)))
    batch = with_columns(batch.select([FEATURES, CLASS, WEIGHT]), {PLACE: draws})
    return rows_at(batch, np.flatnonzero(draws < share))


def _rounded(values: Floats, digits: int = 6) -> list[float]:
    return [float(f"{value:.{digits}g}") + 0.0 for value in values.tolist()]
