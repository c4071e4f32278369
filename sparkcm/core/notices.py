"""Things that a user should know about a result that is still sound."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """One of a report's warnings: a code that programs can match, and a message for people."""

    code: str
    message: str


class SparkcmWarning(UserWarning):
    """The category of the warnings that the library raises, for `warnings.filterwarnings`."""


def warn(notices: Iterable[Notice]) -> None:
    for notice in notices:
        warnings.warn(notice.message, SparkcmWarning, stacklevel=3)
