"""A search has a name, says which problems it applies to, and solves them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sparkcm.core.errors import OptionError, listing, suggestion

P = TypeVar("P")
S = TypeVar("S")


def always(problem: object) -> bool:
    """Accept any problem."""
    return True


@dataclass(frozen=True)
class Search(Generic[P, S]):
    """One row of the catalogue."""

    name: str  # as the `solver` option and the report have it
    solve: Callable[[P], S]
    applies: Callable[[P], bool] = always
    needs: str = ""  # what `applies` asks for, in words
    is_default: Callable[[P], bool] = always  # where it applies, whether `auto` may choose it


def choose_search(
    searches: Sequence[Search[P, S]], problem: P, name: str, about: str
) -> Search[P, S]:
    """Return the search with this name; or for `auto`, the first that applies by default.

    `about` says what the problem is, for the error if the named search does not apply to it.
    """
    for each in searches:
        if each.name == name and each.applies(problem):
            return each
    default = next(x for x in searches if x.applies(problem) and x.is_default(problem))
    if name == "auto":
        return default
    needs = next((f"needs {x.needs}, so it " for x in searches if x.name == name and x.needs), "")
    raise OptionError(
        f"The solver {name} {needs}does not fit {about}. Use '{default.name}' or 'auto'."
    )


def check_solver_name(name: str, searches: Sequence[Search[Any, Any]], task: str = "") -> None:
    """Refuse a name that none of the searches for this `task` has."""
    if name not in (names := ["auto", *(each.name for each in searches)]):
        raise OptionError(
            f"There is no solver '{name}'{task}.{suggestion(name, names)} "
            f"The solvers are: {listing(names, most=len(names))}."
        )
