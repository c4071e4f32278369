"""`sparkcm train` and `sparkcm tune`: fit a model, test it, save it and report."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

from sparkcm.cli.inputs import open_engine, read
from sparkcm.cli.terminal import Terminal
from sparkcm.core.progress import log
from sparkcm.engines.rows import Engine
from sparkcm.files.locations import TABLE_PREFIX
from sparkcm.files.model_folder import check_target
from sparkcm.multilabel.dispatch import train
from sparkcm.pipeline import saving
from sparkcm.pipeline.costs import read_costs, with_entries
from sparkcm.pipeline.spec import Job, Spec


def run(args: Namespace, terminal: Terminal) -> None:
    job, data = job_of(args), [args.data, args.test]
    with open_engine(args, terminal, data, [args.out, args.costs], job.spark_only) as engine:
        run_job(job, engine, args, terminal)


def run_job(job: Job, engine: Engine, args: Namespace, terminal: Terminal) -> None:
    target = engine.location(args.out)
    sources = filter(None, (args.data, args.test, args.costs, args.config))
    files = [engine.location(each) for each in sources if not each.startswith(TABLE_PREFIX)]
    check_target(target, args.overwrite, files)
    job = replace(job, spec=with_costs(job.spec, engine, args))
    test = partial(read, engine, args.test, args) if args.test else None
    model = train(job, partial(read, engine, args.data, args), test, terminal.warn)
    log.info("Saving to %s", args.out)
    saving.save(model, target, args.overwrite)
    assert model.report is not None
    terminal.report(model.report, args.json)


def job_of(args: Namespace) -> Job:
    """It is checked as it is built, before any engine starts."""
    flags = vars(args)  # each command lacks some of the other's
    spec = replace(
        spec_of(args),
        constraints=args.constraint or (),
        confidence=args.confidence,
        group_rule=args.group_rule,
        review_cost=args.review_cost,
        review_accuracy=args.review_accuracy,
        priors=args.priors,
        solver=args.solver,
        top=args.top,
        label_cols=args.labels,
        randomized=args.randomized or None,
        group_col=args.group,
        id_col=args.id,
        time_col=args.time,
        learner=flags.get("learner"),
        holdout=flags.get("holdout"),
        folds=flags.get("folds"),
    )
    return Job(
        spec=spec,
        features=flags.get("features"),
        ignore=flags.get("ignore"),
        categorical=flags.get("categorical"),
        has_test_table=bool(args.test),
        test_fraction=args.test_fraction,
        test_after=args.test_after,
        require_constraints=args.require_constraints,
        baseline=args.baseline,
        command=args.line,
        source=args.data,
        test_source=args.test,
    )


def spec_of(args: Namespace) -> Spec:
    """From the flags that `stream` has too. The costs are not whole until their file is read."""
    scores, entries = vars(args).get("scores"), vars(args).get("cost") or ()
    return Spec(
        learns=not scores,
        metric=args.metric,
        costs=with_entries({}, entries) if args.costs or entries else None,
        classes=vars(args).get("classes"),
        positive_label=args.positive,
        label_col=args.label,
        weight_col=args.weight,
        probability_cols=scores,
        handle_invalid="skip" if args.skip_invalid else "error",
        seed=args.seed,
    )


def with_costs(spec: Spec, engine: Engine, args: Namespace) -> Spec:
    if not args.costs:
        return spec
    from_file = read_costs(engine, args.costs, args.decimal)
    return replace(spec, costs=with_entries(from_file, vars(args).get("cost") or ()))
