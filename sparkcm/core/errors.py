"""The errors that a user can fix. Each message names the thing, the cause and the way out."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING

from sparkcm.core.wording import clipped, legible

if TYPE_CHECKING:
    from sparkcm.core.reports.data import ReportData


class SparkcmError(Exception):
    """The base of every error that comes from the input, the options or the set-up."""


class OptionError(SparkcmError, ValueError):
    """An option is missing, malformed, or does not go with another."""


class DataError(SparkcmError, ValueError):
    """The rows cannot be used as they are."""


class NoRowsError(DataError):
    """A file is empty, or has nothing but a header."""


class SeveralLabelsError(DataError):
    """A line of LIBSVM has several labels or none, where one was expected."""


class FileError(SparkcmError):
    """A file is missing, damaged or in the way."""


class SetupError(SparkcmError):
    """The machine lacks something that the job needs, such as Java or memory."""


class InfeasibleError(SparkcmError):
    """No rule meets the constraints on the tuning rows.

    `constraints` are those that conflict. `closest` is the best value that the last of them can
    have while the others hold. `mixture_is_feasible` says whether `randomized` would help.
    """

    def __init__(
        self,
        message: str,
        constraints: Iterable[str] = (),
        closest: float | None = None,
        mixture_is_feasible: bool = False,
    ) -> None:
        super().__init__(message)
        self.constraints = list(constraints)
        self.closest = closest
        self.mixture_is_feasible = mixture_is_feasible


class MissedConstraintError(SparkcmError):
    """The rule met its constraints on the tuning rows, and not on the test rows."""

    def __init__(self, message: str, report: "ReportData | None" = None) -> None:
        super().__init__(message)
        self.report = report  # the evidence


def listing(items: Iterable[object], most: int = 8) -> str:
    """Return the first few items, for a message."""
    shown = [clipped(text) for text in legible([str(item) for item in islice(items, most + 1)])]
    return ", ".join(shown[:most]) + (" and more" if len(shown) > most else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, with a leading space; or nothing."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in '1 row' or '1,200 rows'."""
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")
