"""`sparkcm evaluate`: a saved model on new labelled rows."""

from argparse import Namespace
from pathlib import Path

from sparkcm.cli.inputs import open_model, read
from sparkcm.cli.page import Page
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import OptionError
from sparkcm.pipeline import saving
from sparkcm.pipeline.baseline import Baseline
from sparkcm.pipeline.evaluate import evaluate, require_constraints
from sparkcm.report import Report


def run(args: Namespace, terminal: Terminal) -> None:
    if args.against and args.baseline:
        raise OptionError("Give --baseline or --against, not both.")
    other = saving.load(args.against) if args.against and Path(args.against).is_dir() else None
    with open_model(args, terminal, [args.out, args.against], other) as (model, engine):
        page = Page.of(engine, args.out) if args.out else None
        table, baseline = read(engine, args.data, model.spec, model.schema.decimal), None
        if args.against:
            other = other or saving.load(args.against)
            baseline = Baseline.of_model(table, other, f"the model '{args.against}'", model)
        elif args.baseline:
            baseline = Baseline.of_column(table, args.baseline, model.schema, model.spec)
        report = evaluate(table, model, args.data, baseline)
        report["model"] = args.model
        if page:
            page.write(Report(report).to_html())
    if args.require_constraints:
        require_constraints(report)
    terminal.report(report, args.json)
