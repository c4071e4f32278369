"""Parse a metric such as `fbeta(beta=2, class='Billing, EU')`. Nothing is evaluated as code."""

import re
from collections.abc import Mapping

from sparkcm.core.errors import OptionError

MAX_LENGTH = 2_000

_ALIASES = {
    alias: name
    for name, aliases in {
        "recall": "sensitivity tpr true_positive_rate hit_rate",
        "specificity": "selectivity tnr true_negative_rate",
        "precision": "ppv positive_predictive_value",
        "npv": "negative_predictive_value",
        "fpr": "false_positive_rate fall_out",
        "fnr": "false_negative_rate miss_rate",
        "f1": "f1_score",
        "macro_f1": "f1_macro",
        "weighted_f1": "f1_weighted",
        "gmean": "g_mean",
        "hmean": "h_mean",
        "qmean": "q_mean",
        "mcc": "matthews_corrcoef",
        "kappa": "cohen_kappa",
        "quadratic_kappa": "qwk",
    }.items()
    for alias in aliases.split()
}

_CALL = re.compile(r"(?P<name>[\w-]+)\s*(?:\((?P<arguments>.*)\))?", re.DOTALL)
_ARGUMENT = re.compile(
    r"""\s*(?P<key>\w+)\s*=\s*
        (?: '(?P<single>(?:[^']|'')*)' \s*
          | "(?P<double>(?:[^"]|"")*)" \s*
          | (?P<bare>[^\s,()'"][^,()'"]*) )
        (?:,|\Z)""",
    re.VERBOSE,
)


def parse_call(text: str) -> tuple[str, dict[str, str]]:
    """Return the usual name, and each argument as text.

    In quotes, a doubled quote stands for itself.
    """
    if len(text) > MAX_LENGTH:
        raise OptionError(f"A metric may be at most {MAX_LENGTH:,} characters long.")
    call = _CALL.fullmatch(text.strip())
    if call is None:
        raise _malformed(text)
    arguments: dict[str, str] = {}
    rest = (call["arguments"] or "").strip()
    while rest:
        argument = _ARGUMENT.match(rest)
        if argument is None or argument["key"] in arguments:
            raise _malformed(text)
        arguments[argument["key"]] = _value(argument)
        rest = rest[argument.end() :]
    name = call["name"].lower().replace("-", "_")
    return _ALIASES.get(name, name), arguments


def as_argument(value: str) -> str:
    """Write a value so that `parse_call` reads it back."""
    return value if re.fullmatch(r"[\w.-]+", value) else "'" + value.replace("'", "''") + "'"


def as_call(name: str, arguments: Mapping[str, str]) -> str:
    """Undo `parse_call`."""
    written = ", ".join(f"{key}={as_argument(value)}" for key, value in arguments.items())
    return f"{name}({written})" if written else name


def _value(argument: re.Match[str]) -> str:
    if argument["single"] is not None:
        return argument["single"].replace("''", "'")
    if argument["double"] is not None:
        return argument["double"].replace('""', '"')
    return argument["bare"].strip()


def _malformed(text: str) -> OptionError:
    return OptionError(
        f"Cannot read the metric {text!r}. Write a name with optional named arguments, each "
        "once, such as gmean, fbeta(beta=2) or recall(class='Billing, EU')."
    )
