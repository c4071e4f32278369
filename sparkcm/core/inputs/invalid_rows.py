"""What happens to rows that cannot be used."""

from collections.abc import Mapping

from sparkcm.core.errors import DataError, counted
from sparkcm.core.notices import Notice

LABEL_FAULT = "The label is missing or NaN"
WEIGHT_FAULT = "The weight is missing, NaN, infinite or negative"
AMOUNT_FAULT = "An amount is missing, infinite or not a number"
SKIP_ADVICE = (
    "Fix them, or leave them out with handleInvalid='skip' (handle_invalid in `tune`, "
    "--skip-invalid on the command line)."
)


def unknown_label_fault(examples: str, classes: str) -> str:
    return f"The label ({examples}) is not one of the classes ({classes})"


def settle_faults(faults: Mapping[tuple[str, str], int], skip: bool) -> int:
    """Refuse invalid rows, or return how many are skipped. `faults` counts them by kind."""
    found = [
        f"{what} in {counted(n, 'row')} of {where}." for (what, where), n in faults.items() if n
    ]
    if found and not skip:
        raise DataError(" ".join([*found, SKIP_ADVICE]))
    return sum(faults.values())


def skip_notices(skipped: int, part: str) -> list[Notice]:
    """Say how many of the rows in this part of a job were skipped, if any were."""
    message = f"Skipped {counted(skipped, f'invalid {part} row')}."
    return [Notice("skipped_rows", message)] if skipped else []
