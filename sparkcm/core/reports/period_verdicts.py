"""What a monitored period knows of a figure, and the verdicts that follow from that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sparkcm.core.notices import Notice
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.reports.figure import Measured
from sparkcm.core.reports.verdicts import judge, judge_together


@dataclass(frozen=True, eq=False)
class Known:
    """A figure's estimate from the scores, and its value from what has been seen."""

    estimate: Measured
    value: Measured
    source: str  # of the value: decisions or labels
    labelled_share: float  # of the rows that the figure is about

    def figures(self, labelled_rows: int) -> dict[str, Any]:
        """Return the keys of a period's entry that are about its metric."""
        return {
            "estimate": self.estimate.value,
            "estimate_interval": self.estimate.interval(),
            "labelled_rows": labelled_rows,
            "value": self.value.value,
            "interval": self.value.interval(),
        }

    def notices(self) -> Iterator[Notice]:
        """Warn if the labels contradict the estimate."""
        estimated, seen = self.estimate.interval(), self.value.interval()
        if estimated and seen and (estimated[1] < seen[0] or seen[1] < estimated[0]):
            yield Notice(
                "estimate_off",
                f"The labels give {self.value.value:.4g}, far from the estimate of "
                f"{self.estimate.value:.4g}. The scores no longer mean what they did, so tune "
                "again on recent rows.",
            )


def period_verdicts(
    constraints: Sequence[Constraint], known: Sequence[Known], has_labels: bool
) -> Iterator[dict[str, Any]]:
    """Judge each constraint: by labels if all have come or they are clear, and else by estimate."""
    are_measured = [
        each.labelled_share == 1 or judge(constraint, each.value)["verdict"] in ("met", "missed")
        for constraint, each in zip(constraints, known, strict=True)
    ]
    used = [x.value if flag else x.estimate for x, flag in zip(known, are_measured, strict=True)]
    verdicts = judge_together(constraints, used)
    for each, is_measured, verdict in zip(known, are_measured, verdicts, strict=True):
        entry = dict(verdict) | {
            "estimate": each.estimate.value,
            "estimate_interval": each.estimate.interval() if is_measured else verdict["interval"],
            "value": each.value.value,
            "interval": verdict["interval"] if is_measured else each.value.interval(),
            "clearly_missed": verdict["verdict"] == "missed",
            "judged_by": each.source if is_measured else "estimate",
        }
        # Where other decisions get labels and these get none, nothing can check the estimate.
        is_unchecked = has_labels and each.labelled_share == 0
        yield entry | {"met": None, "verdict": "unknown"} if is_unchecked else entry
