"""What every saved format shares: a version, and a clear error for a damaged or newer file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sparkcm.core.errors import FileError


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Report whatever a wrong shape of data raises as damage to `what`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as e:
        causes = {KeyError: f"it lacks {e}", RecursionError: "it is nested too deep"}
        cause = causes.get(type(e), str(e).rstrip("."))
        raise FileError(f"{what} is damaged: {cause}. Restore it, or save it again.") from e


def missing_model(folder: object, name: str) -> FileError:
    return FileError(
        f"There is no model at '{folder}': it has no {name}. Name the folder that "
        "`sparkcm train` or `sparkcm tune` wrote with --out."
    )


def parse_json(text: str | bytes, what: str) -> Any:
    with reading(what):
        return json.loads(text)


def check_version(found: object, newest: int, what: str) -> None:
    if type(found) is not int or found < 1:
        raise ValueError(f"its version is {found!r}")
    if found > newest:
        raise FileError(
            f"{what} has format version {found}, and this sparkcm reads up to version {newest}. "
            "Upgrade sparkcm."
        )
