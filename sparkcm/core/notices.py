"""Things that a user should know about a result that is still sound."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict


class WarningEntry(TypedDict):
    code: str
    message: str


@dataclass(frozen=True)
class Notice:
    """One of a report's warnings: a code that programs can match, and a message for people."""

    code: str
    message: str
    example: str = ""  # a sentence that quotes the data, which may be personal: it is never saved

    @property
    def saved(self) -> WarningEntry:
        """The notice as a report holds it."""
        return {"code": self.code, "message": self.message}

    def __str__(self) -> str:
        return f"{self.message} {self.example}".rstrip()


class SparkcmWarning(UserWarning):
    """The category of the warnings that the library raises, for `warnings.filterwarnings`."""


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        warnings.warn(str(notice), SparkcmWarning, stacklevel=3)
