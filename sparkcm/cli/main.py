"""`sparkcm COMMAND`, and the same under `spark-submit jobs/COMMAND.py`."""

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from sparkcm.cli.arguments import parse
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import SparkcmError
from sparkcm.core.notices import SparkcmWarning

USER_ERROR, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    with Terminal() as terminal, warnings.catch_warnings():
        warnings.simplefilter("ignore", SparkcmWarning)  # they are shown with the report
        try:
            args = parse(sys.argv[1:] if argv is None else argv)
            # Spark is imported only now, so that help and mistakes in flags come back at once.
            from sparkcm.cli.session import session

            with session(terminal, args.verbose) as spark:
                import_module(f"sparkcm.cli.{args.command}").run(spark, args, terminal)
        except SparkcmError as error:
            terminal.error(str(error))
            return USER_ERROR
        except KeyboardInterrupt:
            terminal.error("Interrupted.")
            return INTERRUPTED
    return 0
