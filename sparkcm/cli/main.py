"""`sparkcm COMMAND`, and the same under `spark-submit jobs/COMMAND.py`."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from sparkcm.cli.arguments import parse
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import InfeasibleError, MissedConstraintError, SparkcmError
from sparkcm.core.runtime import machine

USER_ERROR, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
_STATUSES = {InfeasibleError: 3, MissedConstraintError: 4}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    gc.set_threshold(50_000)  # or searching the imports for cycles takes a tenth of a short run
    with Terminal() as terminal, warnings.catch_warnings():
        terminal.show_warnings()
        try:
            _limit_threads()
            args = parse(sys.argv[1:] if argv is None else argv)
            # Imported only now, so that help and mistakes in flags come back at once.
            module = "train" if args.command == "tune" else args.command
            import_module(f"sparkcm.cli.{module}").run(args, terminal)
        except SparkcmError as error:
            if isinstance(error, MissedConstraintError) and error.report:
                terminal.report(error.report, args.json)
            terminal.error(str(error))
            return _STATUSES.get(type(error), USER_ERROR)
        except KeyboardInterrupt:
            terminal.error("Interrupted.")
            return INTERRUPTED
        except BrokenPipeError:  # as after `| head`. Python would flush again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return PIPE_CLOSED
    return 0


def _limit_threads() -> None:
    """Tell BLAS, OpenMP and Arrow of a container's quota. They would count the host's cores."""
    if (cores := machine.cores()) < (os.cpu_count() or 1):
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))
