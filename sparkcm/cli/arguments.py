"""Every command's flags."""

import csv
import re
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from sparkcm._version import __version__
from sparkcm.cli.job_file import read_job_file
from sparkcm.core.errors import OptionError

_DATA = "a file, folder, glob or table:NAME of CSV, Parquet, ORC, JSON Lines or LIBSVM"
_MODEL = "a folder that train, tune or stream wrote"
_ENGINE = "default: auto, which is local for files that fit on this machine"
_BASELINE = "compare with the decisions in this column, not with the most probable class"
_PAGE = "also write the report as a page"
_REQUIRE = "exit with status 4 if the test rows miss a constraint"

# A flag from one of these sets displaces the job file's choice among the others.
_ALTERNATIVES = (
    ("holdout", "folds"),
    ("label", "labels"),
    ("features", "ignore"),
    ("test", "test_fraction", "test_after"),
)
_DEFAULTS = {"label": "label", "seed": 0, "solver": "auto"}
_REQUIRED = {"train": ("data", "metric", "out"), "tune": ("data", "scores", "metric", "out")}


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Without abbreviations, a later flag can never change what an old command line means.
        super().__init__(formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> Namespace:
    parser = _parser()
    args, unknown = parser.parse_known_args(_with_signed_amounts(argv))
    if unknown:
        name = f"sparkcm {args.command}"
        raise OptionError(f"`{name}` does not take {shlex.join(unknown)}. See `{name} --help`.")
    if args.command in _REQUIRED:
        if args.config:
            known = sorted(set(vars(args)) - {"command", "config"})
            switches = {name for name in known if isinstance(getattr(args, name), bool)}
            flags = read_job_file(args.config, known, switches)
            _fill(args, parser.parse_args(_with_signed_amounts([args.command, *flags])))
        _complete(args)
    args.line = shlex.join(["sparkcm", *argv])
    return args


def _with_signed_amounts(argv: Sequence[str]) -> list[str]:
    """A space keeps an amount such as -margin from being taken for a flag."""
    before = [""] * 3 + list(argv)
    is_signed = re.compile("-[^-]").match
    return [
        f" {x}" if flag == "--cost" and is_signed(x) else x
        for flag, x in zip(before, argv, strict=False)
    ]


def _fill(args: Namespace, from_file: Namespace) -> None:
    given = {name for name, value in vars(args).items() if value is not None and value is not False}
    for names in _ALTERNATIVES:
        given.update(names if given.intersection(names) else ())
    if args.test or args.test_fraction is not None:
        given.add("time")
    vars(args).update({name: value for name, value in vars(from_file).items() if name not in given})


def _complete(args: Namespace) -> None:
    for name in _REQUIRED[args.command]:
        if not getattr(args, name):
            wanted = "the data to read" if name == "data" else f"--{name}"
            raise OptionError(
                f"{args.command} needs {wanted}. See `sparkcm {args.command} --help`."
            )
    vars(args).update({k: v for k, v in _DEFAULTS.items() if getattr(args, k) is None})


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="sparkcm",
        description="Find the decision rule that is best for a function of the confusion matrix.",
        epilog="example:\n  sparkcm demo",
    )
    parser.add_argument("--version", action="version", version=f"sparkcm {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, purpose: str, example: str, reports: bool = True) -> ArgumentParser:
        epilog = f"example:\n  sparkcm {name} {example}".rstrip()
        each = commands.add_parser(name, help=purpose, description=purpose, epilog=epilog)
        each.add_argument("--verbose", action="store_true", help="show Spark's own log")
        if name != "export":
            each.add_argument("--engine", choices=("auto", "local", "spark"), help=_ENGINE)
        if reports:
            each.add_argument("--json", action="store_true", help="print the report as JSON")
        return each

    command("demo", "run the whole job on generated data", "")

    train = command(
        "train",
        "learn probabilities, tune a rule, test it and save it",
        "loans.csv --label defaulted --metric f1 --out model",
    )
    _fit_flags(train, default_test="0.2").add_argument(
        "--classes", type=_names, metavar="A,B,…", help="all the labels, if some are very rare"
    )
    _learner_flags(train)

    tune = command(
        "tune",
        "tune a rule on existing scores, and save it",
        "scored.parquet --scores p_fraud --metric 'fbeta(beta=2)' --out model",
    )
    flags = _fit_flags(tune, default_test="none")
    flags.add_argument(
        "--scores", type=_names, metavar="COL,…", help="one score, or a probability for each class"
    )
    flags.add_argument(
        "--classes", type=_names, metavar="A,B,…", help="the labels, in the order of the scores"
    )

    predict = command(
        "predict", "add a prediction to each row", "model today.csv --out decided.csv", False
    )
    _apply_flags(predict)
    _limit_flags(predict)
    predict.add_argument(
        "--out", required=True, help="a .csv or .tsv file, .parquet folder or table:NAME"
    )
    predict.add_argument(
        "--mode", choices=("error", "append", "overwrite"), default="error", help="if --out exists"
    )
    predict.add_argument(
        "--prediction-col", metavar="COL", default="prediction", help="default: prediction"
    )
    predict.add_argument(
        "--probabilities", action="store_true", help="add a column p_LABEL for each class"
    )
    predict.add_argument(
        "--reasons", type=int, default=0, metavar="N", help="name the N columns that weighed most"
    )

    evaluate = command("evaluate", "judge a saved model on labelled rows", "model june.csv")
    _apply_flags(evaluate)
    _limit_flags(evaluate)
    evaluate.add_argument("--require-constraints", action="store_true", help=_REQUIRE)
    evaluate.add_argument("--out", metavar="FILE.html", help=_PAGE)
    other = evaluate.add_mutually_exclusive_group()
    other.add_argument("--baseline", metavar="COL", help=_BASELINE)
    other.add_argument("--against", metavar="DIR", help="compare with this saved model, row by row")

    _monitor_flags(
        command(
            "monitor",
            "follow a saved model over time, with or without labels",
            "model 2025.parquet --by applied_at --every month --out monitor.html",
        )
    )

    _stream_flags(
        command(
            "stream",
            "learn and tune from files as they arrive",
            "incoming --metric f1 --out model --once",
        )
    )

    export = command("export", "print a saved rule", "model --format sql --dialect duckdb", False)
    export.add_argument("model", metavar="DIR", help=_MODEL)
    export.add_argument("--format", choices=("json", "sql"), default="json", help="default: json")
    export.add_argument(
        "--dialect",
        default="standard",
        metavar="D",
        help="standard (the default), spark, duckdb or sqlite",
    )
    export.add_argument(
        "--output",
        default="prediction",
        choices=("prediction", "review", "gain"),
        help="of the SQL",
    )
    export.add_argument("--scores", type=_names, metavar="COL,…", help="default: those tuned on")
    export.add_argument("--draw", metavar="COL", help="for a mixture: a uniform number in [0, 1)")

    generate = command(
        "generate", "write data whose best rule is known", "gaussian --out points.csv", False
    )
    generate.add_argument(
        "kind", choices=("gaussian", "kdda", "kddb"), help="three Gaussian classes, or sparse rows"
    )
    generate.add_argument("--out", required=True, help="a .csv, .parquet or .libsvm path")
    generate.add_argument(
        "--rows", type=int, metavar="N", help="default: 100,000; or as many as kdda or kddb has"
    )
    generate.add_argument("--seed", type=_whole, default=0, metavar="S", help="default: 0")
    generate.add_argument("--overwrite", action="store_true", help="replace --out")
    return parser


def _fit_flags(parser: ArgumentParser, default_test: str) -> Any:
    parser.add_argument("data", nargs="?", metavar="DATA", help=_DATA)
    parser.add_argument("--out", metavar="DIR", help="where the model and its report go")
    parser.add_argument("--overwrite", action="store_true", help="replace DIR, after success")
    parser.add_argument("--config", metavar="FILE.toml", help="a job file of flags; flags win")

    goal = parser.add_argument_group("the goal")
    goal.add_argument("--metric", metavar="M", help="such as gmean, macro_f1 or 'fbeta(beta=2)'")
    goal.add_argument(
        "--constraint",
        action="append",
        metavar="EXPR",
        help="such as 'precision >= 0.9'; repeatable",
    )
    goal.add_argument(
        "--confidence", type=_share, metavar="C", help="that the constraints hold on new rows"
    )
    goal.add_argument("--top", type=int, metavar="K", help="give each row exactly K labels")
    goal.add_argument("--group-rule", choices=("shared", "per_group"), help="for group constraints")
    goal.add_argument("--positive", metavar="LABEL", help="default: 1, true or yes")
    _cost_flags(goal.add_argument)
    goal.add_argument("--review-cost", metavar="AMOUNT", help="of sending a row to a person")
    goal.add_argument(
        "--review-accuracy", type=float, metavar="S", help="how often they are right; default: 1"
    )
    goal.add_argument(
        "--priors", type=_priors, metavar="LABEL=S,…", help="the classes' shares in production"
    )
    goal.add_argument("--solver", help="default: auto, which chooses by the metric")
    goal.add_argument("--randomized", action="store_true", help="allow a mixture of rules")

    testing = parser.add_argument_group("the test")
    test = testing.add_mutually_exclusive_group()
    test.add_argument("--test", metavar="DATA", help="rows to test on")
    test.add_argument(
        "--test-fraction", type=_share, metavar="S", help=f"of DATA; default: {default_test}"
    )
    test.add_argument(
        "--test-after", type=_time, metavar="T", help="rows later than this: ISO 8601, or a number"
    )
    testing.add_argument("--time", metavar="COL", help="each row's time, for --test-after")
    testing.add_argument("--baseline", metavar="COL", help=_BASELINE)
    testing.add_argument("--require-constraints", action="store_true", help=_REQUIRE)

    rows = parser.add_argument_group("the rows")
    rows.add_argument("--label", metavar="COL", help="the true class; default: label")
    rows.add_argument(
        "--labels", type=_names, metavar="COL,…", help="0/1 columns, or one of sets such as a,b"
    )
    rows.add_argument("--weight", metavar="COL", help="how many rows each row stands for")
    rows.add_argument("--id", metavar="COL", help="rows with one id are not independent")
    rows.add_argument("--group", metavar="COL,…", help="adds figures for each group or combination")
    rows.add_argument("--seed", type=_whole, metavar="S", help="of splits and draws; default: 0")
    _reading_flags(parser)
    return rows


def _learner_flags(parser: ArgumentParser) -> None:
    learner = parser.add_argument_group("the learner")
    learner.add_argument(
        "--learner",
        metavar="L",
        help="linear, additive, gbt, xgboost, online or auto; default: the better of the first two",
    )
    learner.add_argument(
        "--categorical", type=_names, metavar="COL,…", help="these columns' numbers are codes"
    )
    plan = learner.add_mutually_exclusive_group()
    plan.add_argument("--holdout", type=_share, metavar="S", help="the share kept for tuning")
    plan.add_argument("--folds", type=int, metavar="K", help="cross-fit, then refit on all rows")
    columns = learner.add_mutually_exclusive_group()
    columns.add_argument("--features", type=_names, metavar="COL,…", help="use only these")
    columns.add_argument("--ignore", type=_names, metavar="COL,…", help="use all but these")


def _stream_flags(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE_DIR", help="where labelled files arrive")
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the model, and the state to resume from"
    )
    parser.add_argument("--metric", required=True, metavar="M", help="such as f1 or gmean")
    parser.add_argument(
        "--once", action="store_true", help="stop when every file has been taken in"
    )
    parser.add_argument(
        "--half-life", type=float, metavar="ROWS", help="forget old rows at this pace"
    )
    parser.add_argument("--label", default="label", metavar="COL", help="the true class")
    parser.add_argument("--positive", metavar="LABEL", help="default: 1, true or yes")
    parser.add_argument(
        "--classes", type=_names, metavar="A,B,…", help="all of them, in the order of any scores"
    )
    _cost_flags(parser.add_argument)
    parser.add_argument("--weight", metavar="COL", help="how many rows each row stands for")
    parser.add_argument("--seed", type=_whole, default=0, metavar="S", help="default: 0")
    columns = parser.add_mutually_exclusive_group()
    columns.add_argument("--features", type=_names, metavar="COL,…", help="learn from only these")
    columns.add_argument("--ignore", type=_names, metavar="COL,…", help="learn from all but these")
    columns.add_argument(
        "--scores", type=_names, metavar="COL,…", help="only tune, on these scores"
    )
    _reading_flags(parser)


def _cost_flags(add: Callable[..., object]) -> None:
    add("--costs", metavar="FILE.csv", help="with columns true,predicted,cost")
    add(
        "--cost",
        action="append",
        nargs=3,
        metavar=("TRUE", "PREDICTED", "AMOUNT"),
        help="one entry, such as 1 0 '0.75 * credit_line + 20'; repeatable",
    )


def _monitor_flags(parser: ArgumentParser) -> None:
    _apply_flags(parser)
    parser.add_argument("--by", metavar="COL", help="a period for each value; default: just one")
    parser.add_argument(
        "--every", choices=("day", "week", "month"), help="if --by names a column of dates or times"
    )
    parser.add_argument("--out", metavar="FILE.html", help=_PAGE)
    parser.add_argument(
        "--require-constraints",
        action="store_true",
        help="exit with status 4 if the latest period clearly misses a constraint",
    )


def _limit_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        type=_whole,
        metavar="K",
        help="review, or call positive, only the K of most gain",
    )
    parser.add_argument(
        "--per", metavar="COL", help="K for each value, or each day if it is a time"
    )


def _apply_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="DIR", help=_MODEL)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _reading_flags(parser)


def _reading_flags(parser: ArgumentParser) -> None:
    reading = parser.add_argument_group("reading DATA (by default, told from its name and content)")
    reading.add_argument(
        "--input-format", metavar="F", help="csv, tsv, parquet, orc, json, jsonl or libsvm"
    )
    reading.add_argument("--delimiter", metavar="D", help="one character, or tab")
    reading.add_argument("--decimal", metavar="D", help="the decimal mark: . or ,")
    reading.add_argument("--encoding", metavar="E", help="such as utf-8 or cp1252")
    reading.add_argument("--no-header", action="store_true", help="the first line is a row")
    reading.add_argument("--skip-invalid", action="store_true", help="pass over invalid rows")


def _names(text: str) -> list[str]:
    """Separated by commas; a name with a comma in it goes in double quotes."""
    line = re.sub(r"[\r\n]+", " ", text)
    names = [name.strip() for name in next(csv.reader([line], skipinitialspace=True), [])]
    if not names or not all(names):
        raise ArgumentTypeError(f"expected names separated by commas, not {text!r}")
    return names


def _priors(text: str) -> dict[str, float]:
    priors = {}
    for entry in _names(text):
        label, _, share = (each.strip() for each in entry.rpartition("="))
        if not label or label in priors or not re.fullmatch(r"[\d.eE-]*\d%?", share):
            raise ArgumentTypeError(f"expected each class once, such as fraud=0.002, not {text!r}")
        priors[label] = float(share.rstrip("%")) / (100 if share.endswith("%") else 1)
    return priors


def _share(text: str) -> float:
    try:
        if 0 <= float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a share from 0 to below 1, such as 0.2, not {text!r}")


def _time(text: str) -> str:
    from sparkcm.pipeline.spec import time_text

    try:
        return time_text(text)
    except OptionError as error:
        raise ArgumentTypeError(str(error)) from None


def _whole(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19):
        raise ArgumentTypeError(f"expected a whole number from 0, not {text!r}")
    return int(text)
