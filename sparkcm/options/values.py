"""The types of value that options take: how each is checked, and how a flag spells it."""

import csv
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from numbers import Integral, Real
from typing import Any

from sparkcm.core.errors import OptionError


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class ValueType:
    """What an option's value may be."""

    wanted: str  # ends the sentence "The option must be …"
    accepts: Callable[[Any], bool]
    normalised: Callable[[Any], Any] = _unchanged  # an accepted value in its one plain form
    flag: Mapping[str, Any] = field(default_factory=dict)  # keywords of argparse's `add_argument`
    from_keyword: Callable[[Any], Any] = _unchanged  # takes the looser forms of Python functions

    def checked(self, name: str, value: Any) -> Any:
        """Return the value in its plain form, or raise `OptionError`. None means unset."""
        if value is not None and not self.accepts(value):
            raise OptionError(f"{name} must be {self.wanted}, not {value!r}.")
        return None if value is None else self.normalised(value)


def text(metavar: str, wanted: str = "a name") -> ValueType:
    """Return the type of a text that is not empty."""
    return ValueType(wanted, lambda x: isinstance(x, str) and x != "", flag={"metavar": metavar})


def one_of(*choices: str) -> ValueType:
    """Return the type of a choice among some words."""
    wanted = " or ".join(map(repr, choices))
    return ValueType(
        wanted, lambda x: isinstance(x, str) and x in choices, flag={"choices": choices}
    )


def whole(least: int, metavar: str = "K") -> ValueType:
    """Return the type of a whole number that NumPy and the row hashes can both take."""
    return ValueType(
        f"a whole number of at least {least}",
        lambda x: isinstance(x, Integral) and least <= int(x) < 2**63,
        int,
        {"type": parse_whole, "metavar": metavar},
    )


def number(wanted: str, within: Callable[[float], bool], metavar: str = "S") -> ValueType:
    """Return the type of a real number in some range."""
    flag = {"type": _parse_number, "metavar": metavar}
    return ValueType(wanted, lambda x: isinstance(x, Real) and within(float(x)), float, flag)


def parse_names(written: str) -> list[str]:
    """Split names at commas. A name with a comma in it goes in double quotes."""
    line = re.sub(r"[\r\n]+", " ", written)
    names = [name.strip() for name in next(csv.reader([line], skipinitialspace=True), [])]
    if not names or not all(names):
        raise ArgumentTypeError(f"expected names separated by commas, not {written!r}")
    return names


def parse_whole(written: str) -> int:
    """Read a whole number from 0."""
    if not (written.isdecimal() and len(written) < 19):
        raise ArgumentTypeError(f"expected a whole number from 0, not {written!r}")
    return int(written)


def time_text(moment: object) -> str:
    """Write a moment as a whole number or in ISO 8601. 20250630 may be both, so it stays as is."""
    if digits := re.fullmatch(r"(-?[0-9]{1,18})(\.0*)?", str(moment).strip()):
        return digits[1]
    try:
        return datetime.fromisoformat(re.sub("[Zz]$", "+00:00", str(moment).strip())).isoformat()
    except ValueError:
        raise OptionError(
            "test_after (--test-after) must be a date or time such as 2025-06-30 or "
            f"2025-06-30T18:00, or a whole number such as 2025, not {moment!r}."
        ) from None


def _parse_number(written: str) -> float:
    try:
        return float(written)
    except ValueError:
        raise ArgumentTypeError(f"expected a number, such as 0.2, not {written!r}") from None


def _parse_priors(written: str) -> dict[str, float]:
    priors = {}
    for entry in parse_names(written):
        label, _, share = (each.strip() for each in entry.rpartition("="))
        if not label or label in priors or not re.fullmatch(r"[\d.eE-]*\d%?", share):
            raise ArgumentTypeError(
                f"expected each class once, such as fraud=0.002, not {written!r}"
            )
        priors[label] = float(share.rstrip("%")) / (100 if share.endswith("%") else 1)
    return priors


def _as_label(value: object) -> Any:
    from sparkcm.core.labels import as_label  # it needs NumPy, which `--help` does not wait for

    return as_label(value)


def _as_name(value: object) -> str:
    from sparkcm.core.labels import spelt

    return spelt(_as_label(value))


class _Pairs(Action):
    """Each use of the flag adds a key and its value to a dict."""

    def __call__(
        self, parser: ArgumentParser, args: Namespace, pair: Any, flag: Any = None
    ) -> None:
        if pair[0] in (known := getattr(args, self.dest) or {}):
            parser.error(f"{flag} {pair[0]} is given twice")
        setattr(args, self.dest, known | {pair[0]: pair[1].strip()})


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | set | Mapping)


def _as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _as_priors(priors: Mapping[Any, Any]) -> dict[Any, Any]:
    for label, share in priors.items():
        if not (isinstance(share, Real) and 0 < float(share) < 1):
            raise OptionError(f"The prior of {label!r} must be between 0 and 1, not {share!r}.")
    return dict(priors)


COLUMN = replace(
    text("COL", "the name of one column"), from_keyword=lambda x: x if _is_list(x) else str(x)
)
COLUMNS = ValueType(
    "a list",
    _is_list,
    lambda x: list(map(str, x)),
    {"type": parse_names, "metavar": "COL,…"},
    _as_list,
)
GROUP_COLUMNS = replace(text("COL,…"), from_keyword=lambda x: ",".join(map(str, _as_list(x))))
ONE_LABEL = ValueType("a label", lambda x: True, _as_label, {"metavar": "LABEL"})
LABEL_LIST = ValueType(
    "a list", _is_list, lambda x: list(map(_as_label, x)), {"type": parse_names, "metavar": "A,B,…"}
)
SWITCH = ValueType("True or False", lambda x: x in (True, False), bool, {"action": "store_true"})
MOMENT = ValueType("a time", lambda x: True, time_text, {"metavar": "T"})
METRIC = ValueType(
    "a name such as 'f1', or sparkcm.metrics.custom(fn)",
    lambda x: isinstance(x, str) or hasattr(x, "greater_is_better"),
    flag={"metavar": "M"},
)
CONSTRAINTS = ValueType(
    "a list of strings, such as ['precision >= 0.9']",
    lambda x: isinstance(x, list | tuple) and all(isinstance(each, str) for each in x),
    list,
    {"action": "append", "metavar": "EXPR"},
    _as_list,
)
COSTS = ValueType(
    "of the form {true label: {predicted label: amount}}",
    lambda x: isinstance(x, Mapping) and all(isinstance(row, Mapping) for row in x.values()),
    lambda costs: {true: dict(row) for true, row in costs.items()},
    {"metavar": "FILE.csv"},  # which the command reads once it has an engine
)
NAMES = ValueType(
    "a list of names",
    _is_list,
    lambda x: list(map(_as_name, x)),
    {"type": parse_names, "metavar": "A,B,…"},
)
SPEND = ValueType(
    "of the form {action: amount}",
    lambda x: (
        isinstance(x, Mapping) and bool(x) and all(isinstance(y, Real | str) for y in x.values())
    ),
    dict,
    {"action": _Pairs, "nargs": 2, "metavar": ("ACTION", "AMOUNT")},
)
AMOUNT = ValueType(
    "a number, or text such as '0.01 * amount + 2'",
    lambda x: isinstance(x, Real | str),
    lambda x: x if isinstance(x, str) else float(x),
    {"metavar": "AMOUNT"},
)
PRIORS = ValueType(
    "of the form {label: share}",
    lambda x: isinstance(x, Mapping) and bool(x),
    _as_priors,
    {"type": _parse_priors, "metavar": "LABEL=S,…"},
)
ERROR_OR_SKIP = replace(one_of("error", "skip"), flag={"action": "store_true"})
SPARK_CLASSIFIER = ValueType(
    "a Spark classifier that has a probabilityCol",
    lambda x: hasattr(x, "fit") and hasattr(x, "hasParam") and x.hasParam("probabilityCol"),
)
