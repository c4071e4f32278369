"""`sparkcm train` and `sparkcm tune`: fit a model, test it, save it and report."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

from sparkcm.cli.inputs import open_engine, options_in, read
from sparkcm.cli.terminal import Terminal
from sparkcm.core.runtime.progress import log
from sparkcm.files.locations import TABLE_PREFIX, Location
from sparkcm.files.model_folder import check_target
from sparkcm.options.spec import Spec
from sparkcm.pipeline import saving
from sparkcm.pipeline.costs import read_costs, with_entries
from sparkcm.pipeline.steps.job import Job
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.train import train
from sparkcm.rows import Engine


def run(args: Namespace, terminal: Terminal) -> None:
    job, data = job_of(args), [args.data, args.test]
    with open_engine(args, terminal, data, [args.out, args.costs], job.spark_only) as engine:
        run_job(job, engine, args, terminal)


def run_job(job: Job, engine: Engine, args: Namespace, terminal: Terminal) -> None:
    target = model_target(engine, args)
    job = replace(job, spec=with_costs(job.spec, engine, args))
    test = partial(read, engine, args.test, job.spec) if args.test else None
    model = train(job, partial(read, engine, args.data, job.spec), test, terminal.warn)
    save_and_report(model, target, args, terminal)


def model_target(engine: Engine, args: Namespace) -> Location:
    """Return where the model goes, if nothing is in the way and no input is there."""
    target = engine.location(args.out)
    sources = filter(None, (args.data, args.test, args.costs, args.config, vars(args).get("model")))
    files = [engine.location(each) for each in sources if not each.startswith(TABLE_PREFIX)]
    check_target(target, args.overwrite, files)
    return target


def save_and_report(model: Model, target: Location, args: Namespace, terminal: Terminal) -> None:
    log.info("Saving to %s", args.out)
    saving.save(model, target, args.overwrite)
    assert model.report is not None
    terminal.report(model.report, args.json)


def job_of(args: Namespace) -> Job:
    """Return the job that the flags ask for. It is checked before any engine starts."""
    return Job(spec_of_flags(args), bool(args.test), args.line, args.data, args.test)


def spec_of_flags(args: Namespace) -> Spec:
    """Return the options that the flags give. The costs are not whole until their file is read."""
    costs = with_entries({}, args.cost or ()) if args.costs or args.cost else None
    options: dict[str, Any] = options_in(args) | {"costs": costs}
    return Spec(learns=not vars(args).get("scores"), **options)


def with_costs(spec: Spec, engine: Engine, args: Namespace) -> Spec:
    """Add the costs in the file that `--costs` names."""
    if not args.costs:
        return spec
    from_file = read_costs(engine, args.costs, args.decimal)
    return replace(spec, costs=with_entries(from_file, args.cost or ()))
