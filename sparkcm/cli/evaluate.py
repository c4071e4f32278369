"""`sparkcm evaluate`: a saved model on new labelled rows."""

from argparse import Namespace

from sparkcm.cli.inputs import open_model, read
from sparkcm.cli.terminal import Terminal
from sparkcm.pipeline.evaluate import evaluate, require_constraints


def run(args: Namespace, terminal: Terminal) -> None:
    with open_model(args, terminal) as (model, engine):
        report = evaluate(read(engine, args.data, args, model.schema.decimal), model)
    if args.require_constraints:
        require_constraints(report)
    terminal.report(report, args.json)
