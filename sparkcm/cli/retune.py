"""`sparkcm retune`: a new rule for a saved model, in a new folder."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from sparkcm.cli.inputs import open_engine, options_in, read
from sparkcm.cli.terminal import Terminal
from sparkcm.cli.train import model_target, save_and_report
from sparkcm.core.errors import FileError
from sparkcm.pipeline import saving
from sparkcm.pipeline.costs import read_costs, with_entries
from sparkcm.pipeline.retune import retune, retuning
from sparkcm.pipeline.steps.job import Job


def run(args: Namespace, terminal: Terminal) -> None:
    model = saving.load(args.model) if Path(args.model).is_dir() else None
    data, others = [args.data, args.test], [args.model, args.out, args.costs]
    with open_engine(args, terminal, data, others, model.spark_only if model else None) as engine:
        if engine.location(args.model).resolved().holds(engine.location(args.out).resolved()):
            raise FileError("retune leaves the earlier model as it is. Choose another --out.")
        model, target = model or saving.load(args.model), model_target(engine, args)
        costs = read_costs(engine, args.costs, args.decimal) if args.costs else None
        if args.cost:  # each replaces one entry
            keeps = costs is None and args.actions in (None, model.spec.actions)
            costs = with_entries((model.spec.costs if keeps else costs) or {}, args.cost)
        spec = retuning(model, options_in(args) | {"costs": costs}, args.threshold, bool(args.test))
        job = Job(spec, bool(args.test), args.line, args.data, args.test)
        test = partial(read, engine, args.test, spec) if args.test else None
        new = retune(job, model, partial(read, engine, args.data, spec), test, terminal.warn)
        save_and_report(new, target, args, terminal)
