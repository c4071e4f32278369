"""The whole job at kdda's or kddb's size: `python -m benchmarks.kdd kdda`.

The data is generated, unless --train and --test name the real files.
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import sparkcm
from benchmarks.harness import (
    DATA,
    machine,
    measure,
    print_table,
    read_libsvm,
    run_process,
    start_spark,
)
from benchmarks.speed import scan
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.writing import Output
from sparkcm.pipeline import synthetic

_FRESH_BLOCKS = 100  # of 10,000 rows
_JOBS = {
    "default": [],
    "spark_online": ["--engine", "spark", "--learner", "online"],
    "spark_mllib": ["--engine", "spark"],
}
_ORACLE_SOLVERS = {"f1": "bisection", "hmean": "frank_wolfe", "qmean": "frank_wolfe"}


def run(module: str, *arguments: object) -> tuple[list[str], Any]:
    """Its seconds and peak gigabytes, and its JSON output."""
    timing = run_process(module, *arguments)
    report = json.loads(timing.result) if timing.result.startswith("{") else None
    return [f"{timing.seconds:.0f}", f"{timing.megabytes / 1e3:.1f}"], report


def generate(args: Namespace) -> None:
    """The training file, and fresh rows from the same law."""
    stem = f"{args.name}-{args.rows or 'full'}"
    args.train, args.test = DATA / f"{stem}.libsvm", DATA / f"{stem}-fresh.libsvm"
    if not args.train.exists():
        size = ["--rows", args.rows] if args.rows else []
        run("sparkcm", "generate", args.name, "--out", args.train, *size)
    if not args.test.exists() and (args.rivals or args.details):
        engine = LocalEngine()
        batches = synthetic.kdd(engine, args.name, args.rows, seed=1).batches()  # type: ignore[attr-defined]
        fresh = engine.rows_of(pa.Table.from_batches(islice(batches, _FRESH_BLOCKS)))
        Output(engine, str(args.test)).write(fresh)


def whole_jobs(args: Namespace, folder: Path) -> Iterator[list[str]]:
    """The last job's model stays in the folder."""
    model = folder / "model"
    command = ["train", args.train, "--metric", "hmean", "--out", model, "--overwrite"]
    for job in args.jobs:
        cost, report = run("sparkcm", *command, "--json", *_JOBS[job])
        stages = ", ".join(f"{k} {v:.0f}" for k, v in report["diagnostics"]["seconds"].items())
        figures = "H-mean {value:.4f} (most probable {baseline:.4f})".format(**report["test"])
        details = report["diagnostics"]["engine"], stages, report["learner"]["summary"], figures
        yield [job, *cost, "; ".join(details)]
    for name in args.rivals:
        cost, rival = run(f"benchmarks.{name}", args.train, args.test)
        yield [name, *cost, ", ".join(f"{k} {v:.4g}" for k, v in rival.items())]
    if args.details:
        cost, _ = run("sparkcm", "predict", model, args.train, "--out", folder / "out.parquet")
        yield ["`sparkcm predict`, all rows", *cost, ""]
        cost, report = run("sparkcm", "evaluate", model, args.train, "--json")
        yield ["`sparkcm evaluate`, all rows", *cost, f"{report['test']['rows']:,} rows"]


def scored(spark: SparkSession, args: Namespace, folder: Path) -> DataFrame:
    """The fresh rows' labels and scores, and which half each is in."""
    model = sparkcm.TunedClassifierModel.load(str(folder / "model" / "spark"))
    rows = model.setFeaturesCol("features").transform(read_libsvm(spark, str(args.test)))
    rows.select(
        (F.col("label") > 0).alias("label"),
        vector_to_array(F.col("probability"))[1].alias("probability"),
        (F.xxhash64("features") % 2 == 0).alias("tunes"),
    ).write.parquet(str(folder / "scores"))
    return spark.read.parquet(str(folder / "scores"))


def solvers(scores: DataFrame) -> Iterator[list[str]]:
    for metric, oracle_solver in _ORACLE_SOLVERS.items():
        for params in ({"solver": "threshold"}, {"solver": oracle_solver, "maxDriverRows": 0}):
            model = sparkcm.DecisionTuner(metric=metric, **params).fit(scores.where("tunes"))
            assert model.report is not None
            fit, test = model.report.metrics(), model.evaluate(scores.where("NOT tunes")).metrics()
            figures = fit["tuning_value"], test["test_value"], test["test_baseline"]
            cost = f"{fit['seconds_total']:.1f}", f"{fit['passes']:.0f}"
            yield [metric, str(params["solver"]), *cost, *(f"{each:.4f}" for each in figures)]


def parsing(spark: SparkSession, path: str) -> str:
    """Spark's reader is told the width, which spares it a pass."""
    ours = measure(lambda: scan(read_libsvm(spark, path)))
    theirs = measure(lambda: scan(spark.read.load(path, "libsvm", numFeatures=2**31 - 2)))
    return (
        f"Parsing the fresh rows: {ours.seconds:.1f} s; with Spark's reader {theirs.seconds:.1f} s"
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=("kdda", "kddb"))
    parser.add_argument("--rows", type=int, help="fewer rows, and features in proportion")
    parser.add_argument("--train", type=Path, help="the real training file")
    parser.add_argument("--test", type=Path, help="the real test file")
    parser.add_argument("--jobs", nargs="+", choices=_JOBS, default=list(_JOBS))
    parser.add_argument("--rivals", nargs="*", default=["liblinear", "vowpal"])
    parser.add_argument("--details", action="store_true", help="predict, the solvers and parsing")
    args = parser.parse_args()
    if (args.train is None) != (args.test is None):
        parser.error("give both --train and --test, or neither")
    print(f"{args.name}, {'generated' if args.train is None else args.train}; {machine()}\n")
    if args.train is None:
        generate(args)
    with TemporaryDirectory() as name:
        print_table(["job", "seconds", "peak GB", "details"], whole_jobs(args, Path(name)))
        if not args.details:
            return
        spark = start_spark()
        scores = scored(spark, args, Path(name))
        (loss,) = scores.selectExpr("avg(-ln(IF(label, probability, 1 - probability)))").head(1)[0]
        print(f"\nsparkcm's log-loss on the fresh rows: {loss:.4f}\n")
        header = ["metric", "solver", "seconds", "passes", "tuning", "test", "most probable"]
        print_table(header, solvers(scores))
        print("\n" + parsing(spark, str(args.test)))


if __name__ == "__main__":
    main()
