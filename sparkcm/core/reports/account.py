"""All that a run found, from which its report is built once."""

from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from sparkcm._version import __version__
from sparkcm.core.notices import Notice
from sparkcm.core.reports.data import SCHEMA_VERSION, Findings, ReportData
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.figures import figures, thresholds
from sparkcm.core.rules import saved_form
from sparkcm.core.rules.policy import Policy

_NO_SEARCH = Findings(mixture_value=None, unconstrained_value=None, trade_off=None, progress=None)


@dataclass(frozen=True, kw_only=True)
class Account:
    """It needs `tuning`, `test` or both."""

    policy: Policy
    engine: str
    params: dict[str, Any]
    tuning: Evaluation | None = None
    test: Evaluation | None = None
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
        classes, evaluation = self.policy.classes, self.tuning or self.test
        assert evaluation is not None
        main = self.test or evaluation
        findings = self.findings or _NO_SEARCH
        return {
            "schema_version": SCHEMA_VERSION,
            "metric": evaluation.metric.name,
            "greater_is_better": evaluation.metric.greater_is_better,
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
            "warnings": [
                {"code": each.code, "message": each.message} for each in dict.fromkeys(self.notices)
            ],
            "tuning": figures(self.tuning) if self.tuning else None,
            "test": figures(self.test) if self.test else None,
            "comparison": main.comparison.figures(classes) if main.comparison else None,
            "thresholds": thresholds(main),
            "importance": self.importance,
            "effects": self.effects,
            "reference": self.reference,
            "diagnostics": {
                "version": __version__,
                "date": now(),
                "data": self._data(),
                "engine": self.engine,
                "passes": self.passes,
                "seconds": {stage: round(time, 3) for stage, time in self.seconds.items()},
            },
        }

    def _data(self) -> list[dict[str, Any]]:
        """The valid rows by their use."""
        uses = []
        if self.training_rows is not None:
            uses.append(("training", self.source, self.training_rows))
        elif self.tuning:
            uses.append(("tuning", self.source, self.tuning.class_counts.valid_rows))
        if self.test:
            source = self.test_source or self.source
            uses.append(("test", source, self.test.class_counts.valid_rows))
        return [{"use": use, "source": source, "rows": rows} for use, source, rows in uses]


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")
