"""The content of `report.json`, key by key. `docs/saved.md` says what each one means."""

from typing import Any, Literal, TypedDict

from sparkcm.core.labels import Label
from sparkcm.core.notices import WarningEntry
from sparkcm.core.search.findings import Findings

SCHEMA_VERSION = 1

Matrix = list[list[float]]


class _ByClass(TypedDict, total=False):
    by_class: list[dict[str, Any]]


class Verdict(_ByClass):
    constraint: str
    bound: float
    value: float | None
    interval: list[float] | None
    met: bool | None
    verdict: Literal["met", "missed", "close", "unknown"]


class ReviewFigures(TypedDict):
    accuracy: float
    value_without: float
    total_without: float | None
    savings_without: float | None
    break_even_accuracy: float | None
    one_more: float | None


class _OfActions(TypedDict, total=False):
    spend: float
    review: ReviewFigures


class Part(_OfActions):
    """The figures of the tuning rows, or of the test rows."""

    rows: int
    value: float | None
    baseline: float | None
    interval: list[float] | None
    gain_interval: list[float] | None
    roc_auc: float | None
    gini: float | None
    corrected_value: float | None
    threshold_interval: list[float] | None
    confusion: Matrix
    baseline_confusion: Matrix | None
    per_class: list[dict[str, Any]]
    calibration: list[dict[str, float]] | None
    groups: list[dict[str, Any]]
    constraints: list[Verdict]
    total: float | None
    total_interval: list[float] | None
    savings: float | None
    savings_interval: list[float] | None
    best_constant: Label | None
    reviewed: list[float] | None
    review_rate: float | None
    capacity: list[dict[str, float]] | None
    decision_curve: list[dict[str, float | None]] | None
    periods: list[dict[str, Any]] | None


class Diagnostics(TypedDict):
    version: str
    date: str
    data: list[dict[str, Any]]
    engine: str
    passes: int
    seconds: dict[str, float]


class _Occasional(TypedDict, total=False):
    actions: list[Label]
    batches: int
    model: str
    rule_edited: bool
    trained_share: float


class ReportData(Findings, _Occasional):
    """A report that an earlier release saved may lack keys that have been added since."""

    schema_version: int
    metric: str
    greater_is_better: bool
    solver: str | None
    classes: list[Label]
    positive_label: Label | None
    features: list[str] | None
    learner: dict[str, Any] | None
    params: dict[str, Any]
    command: str | None
    rule: dict[str, Any]
    skipped_rows: int
    warnings: list[WarningEntry]
    tuning: Part | None
    test: Part | None
    comparison: dict[str, Any] | None
    thresholds: list[dict[str, Any]] | None
    importance: list[dict[str, Any]] | None
    effects: list[dict[str, Any]] | None
    reference: dict[str, Any] | None
    diagnostics: Diagnostics
