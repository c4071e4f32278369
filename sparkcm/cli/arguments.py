"""Every command's flags."""

import re
import shlex
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from typing import Any, NoReturn

from sparkcm._version import __version__
from sparkcm.cli.job_file import read_job_file
from sparkcm.core.errors import OptionError
from sparkcm.options.option import Entry, Option
from sparkcm.options.spec import ALTERNATIVES, OPTIONS, options_of
from sparkcm.options.values import parse_names, parse_whole

_DATA = "a file, folder, glob or table:NAME of CSV, Parquet, ORC, JSON Lines or LIBSVM"
_MODEL = "a folder that train, tune or stream wrote"
_PAGE = "also write the report as a page"

# A flag from one of these sets displaces the job file's choice among the others.
_ALTERNATIVES = [
    *({OPTIONS[x].flag for x in pair} for pair in ALTERNATIVES),
    {"test", "test_fraction", "test_after"},
]
_REQUIRED = {
    "train": ("data", "metric", "out"),
    "tune": ("data", "scores", "metric", "out"),
    "retune": ("data", "out"),
    "stream": ("metric",),
}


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
        if vars(args).get("config"):
            known = sorted(set(vars(args)) - {"command", "config", "model"})
            switches = {name for name in known if isinstance(getattr(args, name), bool)}
            flags = read_job_file(args.config, known, switches)
            start = [args.command, *([args.model] if "model" in args else [])]
            _fill(args, parser.parse_args(_with_signed_amounts([*start, *flags])))
        _complete(args)
    args.line = shlex.join(["sparkcm", *argv])
    return args


def _with_signed_amounts(argv: Sequence[str]) -> list[str]:
    """Put a space before each signed amount.

    A space keeps an amount such as -margin from being taken for a flag.
    """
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
        if name.upper() in Entry.__members__:
            _option_flags(each, options_of(Entry[name.upper()]))
        elif name != "export":
            _option_flags(each, [OPTIONS["engine"]])
        if reports:
            each.add_argument("--json", action="store_true", help="print the report as JSON")
        return each

    command("demo", "run the whole job on generated data", "")

    _fit_flags(
        command(
            "train",
            "learn probabilities, tune a rule, test it and save it",
            "loans.csv --label defaulted --metric f1 --out model",
        )
    )
    _fit_flags(
        command(
            "tune",
            "tune a rule on existing scores, and save it",
            "scored.parquet --scores p_fraud --metric 'fbeta(beta=2)' --out model",
        )
    )

    retune = command(
        "retune",
        "tune a saved model's rule again, and keep its learner",
        "model next-quarter.csv --cost 0 1 '1.2 * margin' --out model-2",
    )
    retune.add_argument("model", metavar="DIR", help=_MODEL)
    _fit_flags(retune)
    retune.add_argument(
        "--threshold", type=float, metavar="T", help="adopt this threshold, with no search"
    )

    predict = command(
        "predict", "add a prediction to each row", "model today.csv --out decided.csv", False
    )
    _apply_flags(predict)
    predict.add_argument(
        "--out", required=True, help="a .csv or .tsv file, .parquet folder or table:NAME"
    )
    predict.add_argument(
        "--mode", choices=("error", "append", "overwrite"), default="error", help="if --out exists"
    )
    predict.add_argument(
        "--probabilities", action="store_true", help="add a column p_LABEL for each class"
    )
    predict.add_argument(
        "--reasons", type=int, default=0, metavar="N", help="name the N columns that weighed most"
    )

    evaluate = command("evaluate", "judge a saved model on labelled rows", "model june.csv")
    _apply_flags(evaluate)
    evaluate.add_argument("--out", metavar="FILE.html", help=_PAGE)
    evaluate.add_argument(
        "--against", metavar="DIR", help="compare with this saved model, row by row"
    )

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
        choices=("prediction", "review", "gain", "decision"),
        help="of the SQL",
    )
    export.add_argument(
        "--scores", type=parse_names, metavar="COL,…", help="default: those tuned on"
    )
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
    generate.add_argument("--seed", type=parse_whole, default=0, metavar="S", help="default: 0")
    generate.add_argument("--overwrite", action="store_true", help="replace --out")
    return parser


def _option_flags(parser: ArgumentParser, options: Sequence[Option]) -> None:
    """Add a flag for each option, under its section's heading. An absent flag is None or False."""
    sections = {
        x: parser.add_argument_group(x) for x in dict.fromkeys(each.section for each in options)
    }
    for each in options:
        text = each.help + (
            f"; default: {each.default}"
            if each.default not in (None, ()) and "action" not in each.type.flag
            else ""
        )
        sections[each.section].add_argument(flag_of(each), help=text, **each.type.flag)
        if each.name == "costs":
            sections[each.section].add_argument(
                "--cost",
                action="append",
                nargs=3,
                metavar=("TRUE", "DECISION", "AMOUNT"),
                help="one entry, such as 1 0 '0.75 * credit_line + 20'; repeatable",
            )


def flag_of(option: Option) -> str:
    """Return an option's flag, as it is typed."""
    return "--" + option.flag.replace("_", "-")


def _fit_flags(parser: ArgumentParser) -> None:
    parser.add_argument("data", nargs="?", metavar="DATA", help=_DATA)
    parser.add_argument("--test", metavar="DATA", help="rows to test on")
    parser.add_argument("--out", metavar="DIR", help="where the model and its report go")
    parser.add_argument("--overwrite", action="store_true", help="replace DIR, after success")
    parser.add_argument("--config", metavar="FILE.toml", help="a job file of flags; flags win")


def _stream_flags(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE_DIR", help="where labelled files arrive")
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the model, and the state to resume from"
    )
    parser.add_argument(
        "--once", action="store_true", help="stop when every file has been taken in"
    )


def _monitor_flags(parser: ArgumentParser) -> None:
    _apply_flags(parser)
    parser.add_argument("--by", metavar="COL", help="a period for each value; default: just one")
    parser.add_argument(
        "--every", choices=("day", "week", "month"), help="if --by names a column of dates or times"
    )
    parser.add_argument("--out", metavar="FILE.html", help=_PAGE)


def _apply_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="DIR", help=_MODEL)
    parser.add_argument("data", metavar="DATA", help=_DATA)
