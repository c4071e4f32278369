"""All that a run found, from which its report is built once."""

from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from sparkcm._version import __version__
from sparkcm.core.notices import Notice
from sparkcm.core.reports.data import SCHEMA_VERSION, Part, ReportData
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.part import part_of, thresholds
from sparkcm.core.reports.set_evaluation import SetEvaluation
from sparkcm.core.rules import saved_form
from sparkcm.core.rules.policy import Policy
from sparkcm.core.search.findings import NO_FINDINGS, Findings


@dataclass(frozen=True, kw_only=True)
class Account:
    """`report` needs `tuning`, `test` or both."""

    policy: Policy
    engine: str
    params: dict[str, Any]
    tuning: Evaluation | SetEvaluation | None = None
    test: Evaluation | SetEvaluation | None = None
    solver: str | None = None
    findings: Findings | None = None
    features: list[str] | None = None
    learner: dict[str, Any] | None = None
    command: str | None = None
    notices: tuple[Notice, ...] = ()
    skipped: int = 0
    passes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    source: str | None = None  # where the rows came from
    test_source: str | None = None  # if the test rows came from elsewhere
    training_rows: int | None = None  # of a learner, with those held out for tuning
    importance: list[dict[str, Any]] | None = None
    effects: list[dict[str, Any]] | None = None
    reference: dict[str, Any] | None = None

    def report(self) -> ReportData:
        """Work out every figure, and return the content of `report.json`."""
        main = self.test or self.tuning
        assert main is not None
        tuning, test = map(_part, (self.tuning, self.test))
        metric, greater_is_better = main.metric.name, main.metric.greater_is_better
        if isinstance(main, SetEvaluation):
            stops, comparison = None, main.comparison
        else:
            stops = thresholds(main)
            comparison = main.comparison.figures(self.policy.decisions) if main.comparison else None
        classes, findings = self.policy.classes, self.findings or NO_FINDINGS
        report: ReportData = {
            "schema_version": SCHEMA_VERSION,
            "metric": metric,
            "greater_is_better": greater_is_better,
            "solver": self.solver,
            "classes": list(classes.shown),
            "positive_label": None if classes.positive is None else classes.shown[classes.positive],
            "features": self.features,
            "learner": self.learner,
            "params": self.params,
            "command": self.command,
            "rule": saved_form.encode(self.policy),
            "mixture_value": findings["mixture_value"],
            "unconstrained_value": findings["unconstrained_value"],
            "trade_off": findings["trade_off"],
            "progress": findings["progress"],
            "skipped_rows": self.skipped,
            "warnings": [each.saved for each in dict.fromkeys(self.notices)],
            "tuning": tuning,
            "test": test,
            "comparison": comparison,
            "thresholds": stops,
            "importance": self.importance,
            "effects": self.effects,
            "reference": self.reference,
            "diagnostics": {
                "version": __version__,
                "date": now(),
                "data": self._data(tuning, test),
                "engine": self.engine,
                "passes": self.passes,
                "seconds": {stage: round(time, 3) for stage, time in self.seconds.items()},
            },
        }
        if named := self.policy.named:
            report["actions"] = list(named.labels)
        return report

    def _data(self, tuning: Part | None, test: Part | None) -> list[dict[str, Any]]:
        """Return the valid rows by their use."""
        uses = []
        if self.training_rows is not None:
            uses.append(("training", self.source, self.training_rows))
        elif tuning:
            uses.append(("tuning", self.source, tuning["rows"]))
        if test:
            source = self.test_source or self.source
            uses.append(("test", source, test["rows"]))
        return [{"use": use, "source": source, "rows": rows} for use, source, rows in uses]


def _part(found: Evaluation | SetEvaluation | None) -> Part | None:
    if found is None:
        return None
    return found.part() if isinstance(found, SetEvaluation) else part_of(found)


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")
