"""What happens to rows that cannot be used."""

from collections.abc import Mapping

from sparkcm.core.errors import DataError, OptionError, counted

LABEL_FAULT = "The label is missing or NaN"
WEIGHT_FAULT = "The weight is missing, NaN, infinite or negative"
AMOUNT_FAULT = "An amount is missing, infinite or not a number"
SKIP_ADVICE = (
    "Fix them, or leave them out with handleInvalid='skip' (handle_invalid in `tune`, "
    "--skip-invalid on the command line)."
)


def unknown_label_fault(examples: str, classes: str) -> str:
    return f"The label ({examples}) is not one of the classes ({classes})"


def skips(handle_invalid: object) -> bool:
    if handle_invalid not in ("error", "skip"):
        raise OptionError(f"handleInvalid must be 'error' or 'skip', not {handle_invalid!r}.")
    return handle_invalid == "skip"


def settle_faults(faults: Mapping[tuple[str, str], int], skip: bool) -> int:
    """How many rows are skipped. `faults` counts rows by what is wrong, and where."""
    found = [
        f"{what} in {counted(n, 'row')} of {where}." for (what, where), n in faults.items() if n
    ]
    if found and not skip:
        raise DataError(" ".join([*found, SKIP_ADVICE]))
    return sum(faults.values())
