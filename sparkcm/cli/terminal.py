"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from time import perf_counter
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from sparkcm.core.errors import counted
from sparkcm.core.notices import Notice, SparkcmWarning
from sparkcm.core.runtime.progress import log
from sparkcm.render.escaping import literal_text

if TYPE_CHECKING:
    from sparkcm.core.reports.data import ReportData


class Terminal(logging.Handler):
    """The terminal shows the log as progress: one running line, or plain lines in a pipe."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._errors = Console(stderr=True, soft_wrap=True)
        self._write: Callable[[str], None] | None = None
        self._started = perf_counter()
        columns = (
            SpinnerColumn(finished_text="✓"),
            TimeElapsedColumn(),
            TextColumn("{task.description}{task.fields[update]}", markup=False),
        )
        self._progress = Progress(*columns, console=self._errors, redirect_stdout=False)

    def __enter__(self) -> "Terminal":
        self._log_before = log.level, log.propagate
        log.addHandler(self)
        log.setLevel(logging.INFO)
        log.propagate = False
        return self

    def __exit__(self, *error: object) -> None:
        self._stop_progress()
        log.removeHandler(self)
        log.setLevel(self._log_before[0])
        log.propagate = self._log_before[1]

    def redirect(self, write: Callable[[str], None]) -> None:
        """Send what is meant for standard error through `write`."""
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        text = literal_text(record.getMessage()).plain
        if not self._errors.is_terminal or self._write is not None:
            self.note(f"[{perf_counter() - self._started:4.0f} s] {text}")
        elif getattr(record, "is_update", False) and self._progress.task_ids:
            self._progress.update(self._progress.task_ids[-1], update=text)
        else:
            self._finish_stages()
            self._progress.start()
            self._progress.add_task(text, total=1, update="")

    def show_warnings(self) -> None:
        """Show our warnings as plain lines. Call it within `warnings.catch_warnings`."""
        show_others = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
            if issubclass(category, SparkcmWarning):
                self.note(f"Warning: {message}", "yellow")
            else:
                show_others(message, category, *rest, **more)

        warnings.simplefilter("always", SparkcmWarning)
        # The commands are tested with pandas 3, so PySpark's doubt about it would only alarm.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        warnings.showwarning = show

    def note(self, message: str, style: str = "") -> None:
        self._stop_progress()
        if self._write is None:
            self._errors.print(literal_text(message, style))
        else:
            self._write(literal_text(message).plain)

    def warn(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self.note(f"Warning: {notice}", "yellow")

    def error(self, message: str) -> None:
        self.note(f"Error: {message}", "red")

    def report(self, report: "ReportData", as_json: bool) -> None:
        from sparkcm.render.text import render_text
        from sparkcm.report import notices_of

        self._stop_progress()
        self.warn(notices_of(report))
        if as_json:
            print(json.dumps(report, indent=2))
        else:
            _show(render_text(report, with_warnings=False, styled=Console().is_terminal))

    def monitoring(self, monitored: dict[str, Any], as_json: bool) -> None:
        from sparkcm.render.monitoring import notices_of, render_text

        self._stop_progress()
        self.warn(notices_of(monitored))
        if as_json:
            print(json.dumps(monitored, indent=2))
        else:
            _show(render_text(monitored, with_warnings=False, styled=Console().is_terminal))

    def decisions(self, rows: Mapping[str, int], undecided: int, target: str) -> None:
        """Print how many rows got each class, the commonest first."""
        self._stop_progress()
        total = sum(rows.values()) + undecided
        lines = sorted(rows.items(), key=lambda each: -each[1])
        if undecided:
            lines.append(("(invalid, so none)", undecided))
        _show(literal_text(f"Wrote {counted(total, 'row')} to {target}").plain)
        for label, count in lines:
            share = count / max(total, 1)
            _show(f"{count:>{len(f'{total:,}') + 2},}  {share:6.1%}  {literal_text(label).plain}")

    def _finish_stages(self) -> None:
        for task in self._progress.task_ids:
            self._progress.update(task, completed=1, update="")

    def _stop_progress(self) -> None:
        if self._progress.live.is_started:
            self._finish_stages()
            self._progress.stop()
            for task in self._progress.task_ids:
                self._progress.remove_task(task)


def _show(text: str) -> None:
    """Print the text. A character that the terminal lacks becomes a question mark."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))
