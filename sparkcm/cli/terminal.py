"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import logging
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from sparkcm.core.notices import Notice
from sparkcm.core.progress import log
from sparkcm.render.escaping import literal_text

if TYPE_CHECKING:
    from sparkcm.core.reports.report import Report


class Terminal(logging.Handler):
    """Shows the library's log as progress: a running line on a terminal, plain lines elsewhere."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._errors = Console(stderr=True, soft_wrap=True)
        self._write: Callable[[str], None] | None = None
        self._started = perf_counter()
        columns = (
            SpinnerColumn(finished_text="✓"),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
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
        if self._errors.is_terminal and self._write is None:
            self._finish_stages()
            self._progress.start()
            self._progress.add_task(literal_text(record.getMessage()).plain, total=1)
        else:
            self.note(f"[{perf_counter() - self._started:4.0f} s] {record.getMessage()}")

    def note(self, message: str, style: str = "") -> None:
        self._stop_progress()
        if self._write is None:
            self._errors.print(literal_text(message, style))
        else:
            self._write(literal_text(message).plain)

    def warn(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self.note(f"Warning: {notice.message}", "yellow")

    def error(self, message: str) -> None:
        self.note(f"Error: {message}", "red")

    def report(self, report: "Report", as_json: bool) -> None:
        from sparkcm.render.text import render_text

        self._stop_progress()
        self.warn(report._notices)
        if as_json:
            print(json.dumps(report.to_dict(), indent=2))
        else:
            print(render_text(report._data, with_warnings=False, styled=Console().is_terminal))

    def _finish_stages(self) -> None:
        for task in self._progress.task_ids:
            self._progress.update(task, completed=1)

    def _stop_progress(self) -> None:
        if self._progress.live.is_started:
            self._finish_stages()
            self._progress.stop()
            for task in self._progress.task_ids:
                self._progress.remove_task(task)
