"""`sparkcm COMMAND`, and the same under `spark-submit jobs/COMMAND.py`."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from sparkcm.cli.arguments import parse
from sparkcm.cli.terminal import Terminal
from sparkcm.cli.verdict import MissedConstraintError
from sparkcm.core.errors import InfeasibleError, SparkcmError
from sparkcm.core.notices import SparkcmWarning

USER_ERROR, INTERRUPTED = 2, 130
_SMALL_BYTES = 1_000_000
_STATUSES = {InfeasibleError: 3, MissedConstraintError: 4}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    with Terminal() as terminal, warnings.catch_warnings():
        warnings.simplefilter("ignore", SparkcmWarning)  # they are shown with the report
        try:
            args = parse(sys.argv[1:] if argv is None else argv)
            _run(args, terminal)
        except SparkcmError as error:
            terminal.error(str(error))
            return _STATUSES.get(type(error), USER_ERROR)
        except KeyboardInterrupt:
            terminal.error("Interrupted.")
            return INTERRUPTED
    return 0


def _run(args: Namespace, terminal: Terminal) -> None:
    """Spark is imported only now, so that help and mistakes in flags come back at once."""
    command = import_module(f"sparkcm.cli.{args.command}")
    if args.command == "export" and command.is_local(args.model):
        command.run(None, args, terminal)
        return
    from sparkcm.cli.session import session

    with session(terminal, args.verbose, _is_small(args)) as spark:
        command.run(spark, args, terminal)


def _is_small(args: Namespace) -> bool:
    files = [Path(name) for key in ("data", "test") if (name := getattr(args, key, None))]
    with suppress(OSError):  # not a local path
        if files and all(file.is_file() and file.stat().st_size < _SMALL_BYTES for file in files):
            return True
    return args.command == "demo"
