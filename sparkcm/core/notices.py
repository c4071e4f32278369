"""Things that a user should know about a result that is still sound."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """One of a report's warnings: a code that programs can match, and a message for people."""

    code: str
    message: str
