"""`sparkcm generate`: data whose truth is known."""

from argparse import Namespace

from sparkcm.cli.inputs import open_engine
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import OptionError
from sparkcm.core.runtime.progress import log
from sparkcm.engines.writing import Output
from sparkcm.pipeline import synthetic

_GAUSSIAN_ROWS = 100_000


def run(args: Namespace, terminal: Terminal) -> None:
    if args.kind == "gaussian" and args.out.lower().endswith(".libsvm"):
        raise OptionError("LIBSVM has no place for the probabilities. Write .csv or .parquet.")
    with open_engine(args, terminal, [], [args.out]) as engine:
        if args.kind == "gaussian":
            count = _GAUSSIAN_ROWS if args.rows is None else args.rows
            rows = synthetic.gaussian(engine, count, args.seed)
        else:
            rows = synthetic.kdd(engine, args.kind, args.rows, args.seed)
        mode = "overwrite" if args.overwrite else "error"
        log.info("Writing %s", args.out)
        Output(engine, args.out, mode, way_out="--overwrite").write(rows)
