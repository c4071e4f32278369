"""How a rule does on some rows, and the report of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import counted, listing
from sparkcm.core.notices import Notice
from sparkcm.core.progress import Clock
from sparkcm.core.reports import account
from sparkcm.core.reports.data import Part, ReportData
from sparkcm.core.reports.figure import Extreme, Figure, measure
from sparkcm.core.reports.resampling import Units
from sparkcm.core.reports.verdicts import judge
from sparkcm.multilabel.atoms import Atom, Thresholds, TopK
from sparkcm.multilabel.blocks import Blocks
from sparkcm.multilabel.counting import Counts, Survey, count_in_bags
from sparkcm.multilabel.goal import Bound, Goal, SetMetric, of_one_label
from sparkcm.multilabel.policy import SetPolicy

Pair = tuple[Counts, Counts]
"""Those of the rule, and those of its baseline."""


def most_probable(labels: int, fill: Ints | None) -> Atom:
    """The baseline: the K most probable labels, or those that are likelier than not."""
    return Thresholds(np.full(labels, 0.5)) if fill is None else TopK.most_probable(labels, fill)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The counts have a first axis of bags."""

    policy: SetPolicy
    metric: SetMetric
    bounds: Sequence[Bound]
    survey: Survey
    counts: Counts
    baseline: Counts
    is_test: bool
    skipped: int = 0
    passes: int = 1
    seed: int = 0

    @staticmethod
    def of_rule(blocks: Blocks, policy: SetPolicy, goal: Goal, skip: bool) -> "Evaluation":
        """One pass."""
        atom, labels = policy.atom, policy.classes.labels
        usual = most_probable(len(labels), atom.fill if isinstance(atom, TopK) else None)
        bounds = goal.bounds(labels)
        survey, (counts, baseline) = count_in_bags(blocks, [atom, usual], len(labels))
        skipped = survey.checked(skip).skipped
        return Evaluation(
            policy, goal.metric, bounds, survey, counts, baseline, True, skipped, seed=goal.seed
        )

    def figures(self) -> Part:
        metric, counts, usual = self.metric, self.counts.total(), self.baseline.total()
        is_mean = metric.over == "labels"
        figures: list[Figure[Pair]] = [
            Figure(value=lambda pair: pair[0].value(metric), is_rate=True, is_curved=is_mean),
            Figure(
                value=lambda pair: pair[0].value(metric) - pair[1].value(metric), is_curved=is_mean
            ),
            *(_figure_of(bound, counts.matrices) for bound in self.bounds),
        ]
        units = self._units()
        own, gain, *bounded = measure([(units, each) for each in figures], self.seed)
        part = dict.fromkeys(Part.__annotations__) | {  # None: for one class a row alone
            "rows": self.survey.rows,
            "value": own.value,
            "baseline": float(usual.value(metric)),
            "interval": own.interval(),
            "gain_interval": gain.interval() if self.is_test else None,
            "confusion": [],  # each label has its own, in `per_class`
            "per_class": self._per_label(counts.matrices, usual.matrices),
            "groups": [],
            "constraints": list(map(judge, (x.constraint for x in self.bounds), bounded)),
        }
        return cast(Part, part)

    @property
    def notices(self) -> Iterator[Notice]:
        part, labels = "test" if self.is_test else "tuning", self.policy.classes
        if self.skipped:
            yield Notice("skipped_rows", f"Skipped {counted(self.skipped, f'invalid {part} row')}.")
        absent = np.flatnonzero(self.survey.positives == 0)
        if len(absent) and self.metric.over == "labels":
            yield Notice(
                "absent_labels",
                f"The {part} rows lack {counted(len(absent), 'label')} "
                f"({listing(map(labels.name, absent))}). Each counts as 0 in {self.metric.name}.",
            )
        is_free = isinstance(self.policy.atom, Thresholds) and not (self.bounds or self.is_test)
        if is_free and self.metric.name in ("macro_recall", "macro_precision"):
            yield Notice(
                "trivial_rule",
                f"By itself {self.metric.name} is best with nearly all labels, or nearly none. Set "
                "top, or add a constraint such as 'precision >= 0.5' or 'recall >= 0.5'.",
            )

    def _units(self) -> Units[Pair]:
        """The bags; and as the prior, a unit for each cell of each label's matrix."""
        bags, labels = self.counts.matrices.shape[:2]
        typical = self.survey.weight / self.survey.rows

        def count(sizes: Floats) -> Pair:
            unseen = typical * sizes[..., bags:].reshape(*sizes.shape[:-1], labels, 2, 2)
            ours, theirs = (x.resized(sizes[..., :bags]) for x in (self.counts, self.baseline))
            return (
                replace(ours, matrices=ours.matrices + unseen),
                replace(theirs, matrices=theirs.matrices + unseen),
            )

        is_bag = np.arange(bags + 4 * labels) < bags
        return Units(1.0 * is_bag, count, 8 * labels, 0.5 * ~is_bag, 1 / labels, bags)

    def _per_label(self, counts: Floats, usual: Floats) -> list[dict[str, Any]]:
        columns: dict[str, list[Any]] = {
            "class": list(self.policy.classes.labels),
            "rows": self.survey.positive_rows.astype(np.int64).tolist(),
            "weight": self.survey.positives.tolist(),
            "confusion": (counts if (counts % 1).any() else counts.astype(np.int64)).tolist(),
        }
        for prefix, matrices in (("", counts), ("baseline_", usual)):
            for name in ("recall", "precision", "f1"):
                columns[prefix + name] = of_one_label(name)(matrices).tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass(frozen=True)
class Account:
    """All that a run found. It needs `tuning`, `test` or both."""

    engine: str
    params: dict[str, Any]
    tuning: Evaluation | None = None
    test: Evaluation | None = None
    solver: str | None = None
    features: list[str] | None = None
    learner: dict[str, Any] | None = None
    command: str | None = None
    source: str | None = None
    test_source: str | None = None
    training_rows: int | None = None
    notices: Sequence[Notice] = field(default_factory=list)

    def report(self, clock: Clock) -> ReportData:
        parts = [each for each in (self.tuning, self.test) if each]
        notices = (*self.notices, *(notice for each in parts for notice in each.notices))
        fields: dict[str, Any] = vars(self) | {"notices": notices, "tuning": None, "test": None}
        tuning, test = (each.figures() if each else None for each in (self.tuning, self.test))
        metric = parts[0].metric
        return account.Account(
            **fields,
            policy=parts[0].policy,
            skipped=sum(each.skipped for each in parts),
            passes=parts[0].passes,
            seconds=clock.seconds,
        ).report_of(metric.name, metric.greater_is_better, tuning, test)


def _figure_of(bound: Bound, seen: Floats) -> Figure[Pair]:
    """A bound on every label is about the label that is worst off."""
    if not bound.is_for_every:

        def matrix(matrices: Floats) -> Floats:
            return matrices.sum(axis=-3) if bound.is_overall else matrices[..., bound.label, :, :]

        return Figure(
            value=lambda pair: bound.ratio(matrix(pair[0].matrices)),
            is_defined=bound.ratio.is_defined(matrix(seen)),
            is_rate=True,
            is_of_one_class=not bound.is_overall,
        )
    applies, worst = bound.applies(seen), np.min if bound.constraint.at_least else np.max

    def rates(pair: Pair) -> Floats:
        return bound.ratio(pair[0].matrices[..., applies, :, :])

    return Extreme(
        value=lambda pair: worst(rates(pair), axis=-1),
        rates=rates,
        is_defined=bool(applies.any()),
        is_least=bound.constraint.at_least,
        is_of_one_class=True,
    )
