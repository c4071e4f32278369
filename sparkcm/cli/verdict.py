"""`--require-constraints`: a run fails if its test rows miss a constraint."""

from typing import TYPE_CHECKING

from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import OptionError, SparkcmError, listing

if TYPE_CHECKING:
    from sparkcm.core.reports.report import Report


class MissedConstraintError(SparkcmError):
    """The rule met its constraints on the tuning rows, and not on the test rows."""


def require_constraints(
    report: "Report", terminal: Terminal, as_json: bool, outcome: str = ""
) -> None:
    """The report is shown before the error, since it is the evidence."""
    verdicts = report._data["test"]["constraints"]
    if not verdicts:
        raise OptionError("--require-constraints needs a model that was tuned with --constraint.")
    if missed := [each for each in verdicts if not each["met"]]:
        terminal.report(report, as_json)
        shown = listing(
            f"'{each['constraint']}' "
            + ("(they cannot judge it)" if each["met"] is None else f"at {each['value']:.4g}")
            for each in missed
        )
        raise MissedConstraintError(
            f"The test rows miss {shown}.{outcome} Tune with --confidence, or with a tighter bound."
        )
