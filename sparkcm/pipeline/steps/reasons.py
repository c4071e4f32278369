"""The kernel that names the input columns behind each decision."""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Ints
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.rules.policy import Policy
from sparkcm.learners.contributions import Contributions, gives_reasons
from sparkcm.learners.scorer import PlainScorer
from sparkcm.pipeline.steps.model import Model
from sparkcm.table.columns import DECISION, FEATURES, GROUP, OURS, SCORES, with_columns
from sparkcm.table.encoder import Encoder
from sparkcm.table.kernels import rows_at
from sparkcm.table.labels import indices_among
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
        columns = np.full((len(batch), self.count), -1)
        if len(valid):
            rows = rows_at(batch, valid)
            decisions = rows[DECISION].to_numpy()
            runs = self.contributions.pushes(rows[FEATURES], decisions, self._next_best(rows))
            columns[valid] = np.concatenate([strongest(each, self.count) for each in runs])
        distinct, places = np.unique(columns, return_inverse=True)
        names = [None if at < 0 else self.contributions.name(at) for at in distinct.tolist()]
        texts, places = pa.array(names, pa.string()), places.reshape(columns.shape)
        added = {OURS + name: texts.take(places[:, at]) for at, name in enumerate(self.names)}
        return with_columns(batch, added)

    def _next_best(self, rows: pa.RecordBatch) -> Ints:
        """Return the decision that the rule would take next.

        A mixture's largest part speaks for it.
        """
        policy, decisions = self.policy, rows[DECISION].to_numpy()
        if len(policy.classes) == 2:
            return 1 - decisions
        scores = score_matrix(rows[SCORES], len(policy.classes))
        groups = indices_among(rows[GROUP], policy.groups) if policy.groups else None
        gains = policy.preferences(scores, groups, amounts_of(rows))
        gains[np.arange(len(gains)), decisions] = -np.inf
        return gains.argmax(axis=1)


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
            "what each column adds. Train with --learner xgboost, additive or linear."
        )
    return Contributions(scorer, encoder)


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
    return dense_vectors(np.array([row], float))
