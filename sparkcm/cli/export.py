"""`sparkcm export`: a saved rule as JSON or as SQL. A local folder needs no Spark."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from sparkcm.cli.terminal import Terminal
from sparkcm.core.rules.rule import Rule
from sparkcm.core.rules.format import check_size
from sparkcm.core.saved import missing_model, parse_json, reading

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def is_local(folder: str) -> bool:
    return Path(folder, "rule.json").is_file()


def run(spark: "SparkSession | None", args: Namespace, terminal: Terminal) -> None:
    rule = Rule.from_json(_content(spark, args.model, "rule.json"))
    if args.format == "json":
        print(rule.to_json())
        return
    what = f"'{args.model}/input.json'"
    with reading(what):
        inputs = parse_json(_content(spark, args.model, "input.json"), what)
        scores, group = (
            args.scores or (not inputs.get("is_packed") and inputs["scores"]),
            (inputs.get("group") or {}).get("column"),
        )
    if not scores:
        scores = [f"p{index}" for index in range(len(rule.classes))]
        terminal.note(
            f"The SQL reads the probabilities from columns p0 to {scores[-1]}, in the order of the "
            "rule's classes. --scores names others."
        )
    print(rule.to_sql(scores, draw=args.draw, group=group, dialect=args.dialect))


def _content(spark: "SparkSession | None", folder: str, name: str) -> bytes:
    if spark is None:
        if (path := Path(folder, name)).is_file():
            check_size(path.stat().st_size)
            return path.read_bytes()
    else:
        from sparkcm.io.files import Location

        if (file := Location.of(spark, folder) / name).exists():
            check_size(file.size())
            return file.read()
    raise missing_model(folder, name)
