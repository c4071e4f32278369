"""All that a run found, from which its report is built once."""

from dataclasses import dataclass, field
from typing import Any

from sparkcm._version import __version__
from sparkcm.core.notices import Notice
from sparkcm.core.reports.data import SCHEMA_VERSION, Findings, ReportData
from sparkcm.core.reports.evaluation import Evaluation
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

    def report(self) -> ReportData:
        classes, evaluation = self.policy.classes, self.tuning or self.test
        assert evaluation is not None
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
            "tuning": self.tuning.figures() if self.tuning else None,
            "test": self.test.figures() if self.test else None,
            "diagnostics": {
                "version": __version__,
                "engine": self.engine,
                "passes": self.passes,
                "seconds": {stage: round(time, 3) for stage, time in self.seconds.items()},
            },
        }
