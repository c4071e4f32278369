"""The kernel that names the input columns, and the words, behind each decision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Ints
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.rules.policy import Policy
from sparkcm.learners.contributions import Contributions, gives_reasons
from sparkcm.learners.scorer import PlainScorer
from sparkcm.learners.word_pushes import shown, word_pushes
from sparkcm.pipeline.steps.model import Model
from sparkcm.table.columns import DECISION, FEATURES, GROUP, OURS, SCORES, column_of, with_columns
from sparkcm.table.encoder import Encoder
from sparkcm.table.kernels import rows_at
from sparkcm.table.labels import indices_among
from sparkcm.table.ngrams import plain_texts
from sparkcm.table.scores import score_matrix
from sparkcm.table.survey import amounts_of
from sparkcm.table.vectors import dense_vectors

_MOST_REASONS = 100
_LEAST_PUSH = 1e-9  # below this it is rounding


@dataclass(frozen=True, eq=False)
class Reasons:
    contributions: Contributions
    policy: Policy
    count: int

    @staticmethod
    def of(model: Model, count: int) -> "Reasons | None":
        """Return the kernel that gives `count` reasons a row; None for a count of 0."""
        if (contributions := contributions_for(model, count)) is None:
            return None
        encoder = contributions.encoder
        saved = ((model.report and model.report.get("reference")) or {}).get("term_means")
        if saved is not None:
            contributions = replace(contributions, term_means=np.array(saved))
        elif not encoder.is_lone_vector:
            means = contributions.means_of(typical_row(encoder), np.ones(1))
            contributions = replace(contributions, term_means=means)
        return Reasons(contributions, model.policy, int(count))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"reason_{at + 1}" for at in range(self.count))

    def add(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Add `names`, as columns of ours. Those that no column is left to fill are null."""
        valid = np.flatnonzero(batch[DECISION].to_numpy() >= 0)
        found = np.full((len(batch), self.count), None)
        if len(valid):
            rows = rows_at(batch, valid)
            towards, away = rows[DECISION].to_numpy(), self._next_best(rows)
            if self.policy.named:
                towards, away = self._classes_behind(rows, towards, away)
            found[valid] = strongest_names(self.contributions, rows, towards, away, self.count)
        texts = (pa.array(each, pa.string()) for each in found.T)
        return with_columns(batch, {OURS + x: y for x, y in zip(self.names, texts, strict=True)})

    def _next_best(self, rows: pa.RecordBatch) -> Ints:
        """Return the decision that the rule would take next.

        A mixture's largest part speaks for it.
        """
        policy, decisions = self.policy, rows[DECISION].to_numpy()
        if len(policy.decisions) == 2:
            return 1 - decisions
        scores = score_matrix(rows[SCORES], len(policy.classes))
        groups = indices_among(rows[GROUP], policy.groups) if policy.groups else None
        gains = policy.preferences(scores, groups, amounts_of(rows))
        gains[np.arange(len(gains)), decisions] = -np.inf
        return gains.argmax(axis=1)

    def _classes_behind(self, rows: pa.RecordBatch, taken: Ints, other: Ints) -> tuple[Ints, Ints]:
        """Return the classes for which the action taken beats the other by most, and by least."""
        pricing, amounts = self.policy.pricing, amounts_of(rows)
        assert pricing is not None
        stakes = pricing.stakes.loss.reshape(1 + len(pricing.columns), pricing.classes, -1)
        sizes = np.ones((len(stakes), 1, len(rows)))
        sizes[1:, 0] = 1 if amounts is None else amounts.T[: len(pricing.columns)]
        lead = (sizes * (stakes[..., other] - stakes[..., taken])).sum(axis=0)
        return lead.argmax(axis=0), lead.argmin(axis=0)


def contributions_for(model: Model, count: int) -> Contributions | None:
    """Refuse a model that cannot give `count` reasons. Return None if none is asked for."""
    if not (isinstance(count, Integral) and 0 <= count <= _MOST_REASONS):
        raise OptionError(
            f"reasons must be a whole number from 0 to {_MOST_REASONS}, not {count!r}."
        )
    if not count:
        return None
    scorer, encoder = model.scorer, model.schema.encoder
    if scorer is None or encoder is None:
        raise OptionError(
            "This model cannot give reasons: it was tuned on scores, and never saw the columns "
            "behind them. Ask the model that made the scores, or use `sparkcm train`."
        )
    if not (isinstance(scorer, PlainScorer) and gives_reasons(scorer)):
        raise OptionError(
            "This model cannot give reasons, since its learner, like MLlib's trees, does not tell "
            "what each column adds. Train with another learner, such as the default."
        )
    return Contributions(scorer, encoder)


def strongest_names(
    contributions: Contributions, rows: pa.RecordBatch, towards: Ints, away: Ints, count: int
) -> NDArray[np.object_]:
    """Name what pushed each row most, and then None. A word is named as "column: word"."""
    texts = [
        (name, terms, start, plain_texts(column_of(rows, name, "feature")))
        for name, terms, start in contributions.encoder.texts
    ]
    found = np.full((len(rows), count), None)
    for run in contributions.runs(len(rows)):
        entries = contributions.entries(rows[FEATURES][run], towards[run], away[run])
        pushes = contributions.by_column(entries, towards[run], away[run])
        places = [contributions.encoder.columns.index(name) for name, *_ in texts]
        parts, starts = [pushes.where(~np.isin(pushes.indices, places))], [0]
        words: list[tuple[str, str]] = []
        for name, terms, start, column in texts:
            by_word, spelt = word_pushes(column[run], terms, start, entries)
            starts.append(len(contributions.encoder.columns) + len(words))
            parts.append(by_word)
            words += [(name, word) for word in spelt.to_pylist()]
        chosen = strongest(SparseRows.side_by_side(parts, starts) if texts else pushes, count)
        distinct, at = np.unique(chosen, return_inverse=True)
        names = [_name(contributions, words, each) for each in distinct.tolist()]
        found[run] = np.array(names, object)[at.reshape(chosen.shape)]
    return found


def _name(contributions: Contributions, words: list[tuple[str, str]], at: int) -> str | None:
    if words and at >= (columns := len(contributions.encoder.columns)):
        column, word = words[at - columns]
        return f"{column}: {shown(word)}"
    return None if at < 0 else contributions.name(at)


def strongest(pushes: SparseRows, count: int) -> Ints:
    """Return each row's columns of the greatest pushes above 0, and then −1.

    Ties go to the first.
    """
    columns = np.full((len(pushes), count), -1)
    pushes = pushes.where(pushes.values > _LEAST_PUSH)
    for rank in range(count):
        lengths = np.diff(pushes.offsets)
        if not len(rows := np.flatnonzero(lengths)):
            break
        starts = pushes.offsets[rows]
        tops = np.repeat(np.maximum.reduceat(pushes.values, starts), lengths[rows])
        at_top = np.flatnonzero(pushes.values == tops)
        chosen = at_top[np.searchsorted(at_top, starts)]
        columns[rows, rank] = pushes.indices[chosen]
        is_left = np.full(len(tops), True)
        is_left[chosen] = False
        pushes = pushes.where(is_left)
    return columns


def typical_row(encoder: Encoder) -> pa.StructArray:
    """Guess a mean row for a model that saved none: numbers at their means, categories alike."""
    features = {each.column: each for each in encoder.features}
    row = [
        features[name].fill
        if part is None
        else (1 / len(features[name].categories) if isinstance(part, str) else 0)
        for name, part in encoder.layout
    ]
    return mean_vector(encoder, row)


def mean_vector(encoder: Encoder, means: Sequence[float]) -> pa.StructArray:
    """Return the vector with these entries, and none of any text's n-grams."""
    ngrams = sum(len(terms) for _, terms, _ in encoder.texts)
    return dense_vectors(np.r_[means, np.zeros(ngrams)][None])
