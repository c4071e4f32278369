"""A fitted model: plain data, unless its scorer is one of MLlib's."""

from dataclasses import dataclass, replace

from sparkcm.core.notices import Notice
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports.data import ReportData
from sparkcm.core.rules.policy import Policy
from sparkcm.learners.scorer import PlainScorer, Scorer
from sparkcm.options.spec import Spec
from sparkcm.rows import Table
from sparkcm.table.encoder import Encoder, Feature
from sparkcm.table.label_sets import SetLabelType
from sparkcm.table.labels import LabelType
from sparkcm.table.schema import InputSchema
from sparkcm.table.scores import ScoreReading

_DRAWS_FROM_SCORES = Notice(
    "draws_from_scores",
    "The rule is a mixture and there is no idCol, so its draws hash the rounded scores, and rows "
    "with equal scores get one decision. Set idCol (--id) to a column that tells rows apart.",
)


@dataclass(frozen=True, eq=False)
class Model:
    schema: InputSchema
    spec: Spec
    policy: Policy
    scorer: Scorer | None = None  # None: it is given scores
    label_type: str | None = None  # as Spark names it; predictions are of this type
    report: ReportData | None = None
    trained_on: bytes | None = None  # the saved sketches of its training rows

    def __post_init__(self) -> None:
        """Take from the rule whether rows have sets of labels, and how their scores are read."""
        form = self.policy.form
        if self.schema.scores and (self.schema.score_labels or not form.is_plain):
            reading = ScoreReading(form, self.policy.classes)
            object.__setattr__(self, "schema", replace(self.schema, reading=reading))
        if self.spec.has_sets != self.policy.has_sets:
            object.__setattr__(self, "spec", replace(self.spec, has_sets=self.policy.has_sets))
        if self.policy.has_sets:
            label = SetLabelType.of(self.spec.label_columns, self.policy.classes.labels)
            object.__setattr__(self, "schema", replace(self.schema, label=label))

    def schema_for(self, table: Table | None) -> InputSchema:
        """Return the schema for the way that this table writes numbers and dates."""
        return self.schema.for_file(table.decimal, table.date_orders) if table else self.schema

    @property
    def spark_only(self) -> str | None:
        """The part of it that the local engine lacks, if any."""
        is_plain = self.scorer is None or isinstance(self.scorer, PlainScorer)
        return None if is_plain else "A model of the learner gbt"

    @property
    def goal(self) -> Goal:
        """What it is judged by."""
        return self.spec.judging_rule(self.policy)

    @property
    def amount_columns(self) -> tuple[str, ...]:
        """The rule's columns of amounts; and under a budget, all others after them."""
        own = self.policy.columns
        return own if self.spec.budget is None else self.goal.columns(own)

    @property
    def input_columns(self) -> list[str]:
        """The columns that deciding a row reads."""
        group = self.schema.group if self.policy.groups else None
        ids = [self.spec.id_col] if self.policy.randomized and self.spec.id_col else []
        return [*self.schema.inputs, *(group.columns if group else ()), *ids, *self.policy.columns]

    @property
    def draw_notices(self) -> list[Notice]:
        is_blind = self.policy.randomized and self.scorer is None and not self.spec.id_col
        return [_DRAWS_FROM_SCORES] if is_blind else []


def typed_schema(spec: Spec) -> InputSchema:
    """Return the stages' schema: their columns are taken as they are."""
    return InputSchema(
        LabelType(spec.label_col),
        spec.weight_col,
        encoder=Encoder((Feature(spec.features_col, "vector"),)) if spec.learns else None,
        scores=() if spec.learns else spec.score_cols,
        group=LabelType(spec.group_col, role="group") if spec.group_col else None,
        score_labels=spec.score_labels,
    )
