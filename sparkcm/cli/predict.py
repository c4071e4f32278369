"""`sparkcm predict`: every row as it came, with a prediction."""

from argparse import Namespace
from dataclasses import replace

from sparkcm.cli.inputs import open_model, read
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import OptionError
from sparkcm.core.runtime.progress import log
from sparkcm.engines.writing import Output
from sparkcm.pipeline.predict import predict


def run(args: Namespace, terminal: Terminal) -> None:
    if args.out.lower().endswith(".libsvm"):
        raise OptionError("LIBSVM has no place for a prediction. End --out in .csv or .parquet.")
    with open_model(args, terminal, [args.out]) as (model, engine):
        output = Output(engine, args.out, args.mode, [args.data, args.model])
        output.check()
        log.info("Deciding the rows of %s", args.data)
        table = read(engine, args.data, model.spec, model.schema.decimal)
        terminal.warn([*table.notices, *output.notices])
        output = replace(output, own_columns=len(table.rows.schema))
        outcome = predict(table, model, output, args.probabilities, args.reasons)
    terminal.warn(outcome.notices)
    terminal.decisions(outcome.decisions, outcome.undecided, args.out)
